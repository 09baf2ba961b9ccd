//! Reports what the provisioning stages have recorded, and tests the network for the operator.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use labyard_protocol::{
    CANARY_GREETING, Dial, DialOutcome, GuestState, Joined, Network, Stage, StageState, VERSION, capability,
    printable_line,
};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::root::{self, Root};

/// The state as the files have it now, without `idle_seconds`.
pub fn state(root: &Root, setup: Option<Stage>, joined: Option<Joined>) -> GuestState {
    let network = match (root.sealed().exists(), root.released().exists()) {
        (true, _) => Network::Sealed,
        (false, true) => Network::Released,
        (false, false) => Network::Needed,
    };
    let mut state = GuestState {
        protocol: VERSION,
        capabilities: capability::ALL.map(String::from).into(),
        revision: 0,
        stages: root.stages().iter().map(|name| stage(root, name)).collect(),
        network,
        setup,
        inventory: root::read_text(&root.inventory()).ok().and_then(|json| serde_json::from_str(&json).ok()),
        idle_seconds: None,
        joined,
    };
    // A hash needs no memory, so it stays right across a restart. It is never 0, and fits a JSON number.
    let mut hasher = DefaultHasher::new();
    serde_json::to_vec(&state).unwrap_or_default().hash(&mut hasher);
    state.revision = (hasher.finish() >> 12) + 1;
    state
}

pub fn is_done(root: &Root) -> bool {
    root.stages().iter().all(|name| stage(root, name).state == StageState::Succeeded)
}

pub fn has_failed(root: &Root) -> bool {
    root.stages().iter().any(|name| stage(root, name).state == StageState::Failed)
}

pub fn stage(root: &Root, name: &str) -> Stage {
    parse(name, &root::read_text(&root.stage(name, "state")).unwrap_or_default())
}

/// Reads `running`, `succeeded MILLIS` or `failed MILLIS CAUSE`.
fn parse(name: &str, record: &str) -> Stage {
    let mut words = record.trim().splitn(3, ' ');
    let (word, millis, cause) = (words.next(), words.next(), words.next());
    let (state, error) = match word.unwrap_or_default() {
        "" => (StageState::Pending, None),
        "running" => (StageState::Running, None),
        "succeeded" => (StageState::Succeeded, None),
        "failed" => (StageState::Failed, cause),
        _ => (StageState::Failed, Some("its record cannot be read")),
    };
    Stage {
        name: name.into(),
        state,
        millis: millis.and_then(|millis| millis.parse().ok()),
        error: error.map(|error| printable_line(error, 500)),
    }
}

pub async fn dial(dial: &Dial) -> DialOutcome {
    let greeted = async {
        let mut greeting = [0; CANARY_GREETING.len()];
        TcpStream::connect(dial.address).await?.read_exact(&mut greeting).await?;
        std::io::Result::Ok(greeting == CANARY_GREETING)
    };
    let outcome = tokio::time::timeout(Duration::from_millis(dial.timeout_millis), greeted).await;
    DialOutcome { reached: matches!(outcome, Ok(Ok(true))) }
}
