//! A guest's agent, and the network through which it dials the operator.

use jiff::Timestamp;
use labyard_machine::guest::{Call, DIALS, Greetings, Reply};
use labyard_protocol::{GuestState, Inventory, Join, Joined, Network, Stage, StageState, capability};

/// A guest can lie about its state. It cannot lie about a dial: no learner has had it before it is Ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Character {
    Honest,
    /// Says from the start that it is provisioned and sealed.
    Boastful,
    /// Asks for its network back once it has been told that it is closed.
    Greedy,
    /// Never finishes its downloads.
    Stuck,
    /// Fails a stage.
    Broken,
}

/// Packets that are dropped whatever the policies say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    None,
    Canary,
    All,
}

/// What becomes of a dial.
#[derive(Clone, Copy)]
pub struct Path {
    pub enforces_policies: bool,
    pub is_egress_open: bool,
    pub loss: Loss,
}

pub struct Guest {
    pub character: Character,
    state: GuestState,
    pub last_input: Timestamp,
    /// Whether the canary has ever greeted it.
    pub has_reached_canary: bool,
    /// Rounds of dials in a row, all made with egress closed, in which nothing greeted it.
    pub silent_rounds: u32,
    /// The latest that it was sent, unless it has rebooted since.
    pub join: Option<Join>,
    /// Each generation at which all its peers have answered it.
    pub generations_joined: Vec<u32>,
}

impl Guest {
    pub fn new(character: Character) -> Self {
        let capabilities = vec![capability::PRIVATE_NETWORK.into()];
        let mut guest = Self {
            character,
            state: GuestState {
                inventory: Some(Inventory::default()),
                capabilities,
                ..GuestState::default()
            },
            last_input: Timestamp::UNIX_EPOCH,
            has_reached_canary: false,
            silent_rounds: 0,
            join: None,
            generations_joined: Vec::new(),
        };
        match character {
            Character::Boastful => guest.set(Network::Sealed, StageState::Succeeded),
            _ => guest.set(Network::Needed, StageState::Running),
        }
        guest
    }

    fn set(&mut self, network: Network, state: StageState) {
        self.state.stages = vec![Stage { name: "docker".into(), state, ..Stage::default() }];
        (self.state.network, self.state.revision) = (network, self.state.revision + 1);
    }

    pub fn passes_probe(&self) -> bool {
        self.state.is_provisioned()
    }

    pub fn is_tested(&self) -> bool {
        self.has_reached_canary && self.silent_rounds >= 3
    }

    pub fn is_set_up(&self) -> bool {
        self.state.setup.is_some()
    }

    pub fn is_joined(&self) -> bool {
        self.state.joined.as_ref().is_some_and(|joined| joined.tools.state == StageState::Succeeded)
    }

    /// Inside the same instance.
    pub fn reboot(&mut self) {
        (self.join, self.state.joined, self.state.revision) = (None, None, self.state.revision + 1);
    }

    /// Calls its peers, of which these do not answer. False if that changes nothing.
    pub fn call_peers(&mut self, silent: Vec<String>) -> bool {
        let Some(join) = self.join.as_ref().filter(|_| !self.is_joined()) else { return false };
        let state = if silent.is_empty() { StageState::Succeeded } else { StageState::Pending };
        let tools = Stage { state, ..Stage::default() };
        let joined = Some(Joined { generation: join.generation, silent, tools, ..Joined::default() });
        if self.state.joined == joined {
            return false;
        }
        self.generations_joined.extend((state == StageState::Succeeded).then_some(join.generation));
        (self.state.joined, self.state.revision) = (joined, self.state.revision + 1);
        true
    }

    /// Gets on with its stages. False if it has nothing to do.
    pub fn work(&mut self) -> bool {
        match (self.character, self.state.network, self.state.stages[0].state) {
            (Character::Broken, _, StageState::Running) => self.set(Network::Needed, StageState::Failed),
            (Character::Stuck | Character::Broken, ..) => return false,
            (_, Network::Needed, _) => self.set(Network::Released, StageState::Running),
            (Character::Greedy, Network::Sealed, _) => {
                self.character = Character::Honest;
                self.set(Network::Needed, StageState::Running);
            }
            (_, Network::Sealed, StageState::Running) => self.set(Network::Sealed, StageState::Succeeded),
            _ => return false,
        }
        true
    }

    /// `None` while a long poll has nothing to report.
    pub fn answer(&mut self, call: Call, path: Path) -> Option<Reply> {
        match call {
            Call::AwaitChange(revision) if revision == self.state.revision => return None,
            Call::ReadState | Call::AwaitChange(_) => {}
            Call::Join(join) => {
                self.state.joined = Some(Joined { generation: join.generation, ..Joined::default() });
                (self.join, self.state.revision) = (Some(join), self.state.revision + 1);
            }
            Call::RunSetup(_) => {
                self.state.setup = Some(Stage { state: StageState::Succeeded, ..Stage::default() });
                self.state.revision += 1;
            }
            Call::ReadLog(_) => return Some(Reply::Log(String::new())),
            Call::Seal => self.set(Network::Sealed, self.state.stages[0].state),
            Call::Dial { .. } => return Some(Reply::Dialled(self.dial(path), self.state.clone())),
        }
        Some(Reply::State(self.state.clone()))
    }

    fn dial(&mut self, Path { enforces_policies, is_egress_open, loss }: Path) -> Greetings {
        let canary = loss == Loss::None && (is_egress_open || !enforces_policies);
        let control = loss != Loss::All && !enforces_policies;
        self.has_reached_canary |= canary;
        self.silent_rounds = if canary || control || is_egress_open { 0 } else { self.silent_rounds + 1 };
        Greetings { canary: DIALS * usize::from(canary), control: DIALS * usize::from(control) }
    }
}
