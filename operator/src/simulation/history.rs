//! One random history: users, faults and time take turns with the operator, KubeVirt and the guests.

use std::sync::LazyLock;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use labyard_api::Lab;
use labyard_machine::resolve::resolve;

use super::cluster::Cluster;
use super::guest::{Character, Guest, Loss};
use super::operator::{Failure, Item, Operator};
use super::promises::{Coverage, Promises};
use super::world::{Regression, SESSIONS, Setting, World};
use crate::runtime::lease::outage_since;

const EVENTS: usize = 12;
const CACHES: usize = 4;
/// Far more turns than any start needs. Past this, the operator is taken to be in a loop.
const MOST_TURNS_A_MACHINE: usize = 500;
/// One history in this many has sessions of several machines.
pub const ONE_OF_SEVERAL_IN: u64 = 6;

/// With ephemeral and with persistent disks: first for one machine, then for several.
static SETTINGS: LazyLock<[Setting; 4]> = LazyLock::new(|| {
    let [two, three] = ["{name: b, setup: x}", "{name: b, setup: x}, {name: c}"].map(Some);
    [("Ephemeral", None), ("Persistent", None), ("Ephemeral", three), ("Persistent", two)].map(|(disk, others)| {
        let yaml = format!(
            "{{startDeadline: 60s, expiryWarning: 10s, retention: 2m, machine: {{disk: {{type: {disk}}}}}}}"
        );
        let config = serde_yaml::from_str(&yaml).unwrap();
        let spec = |others| serde_yaml::from_str(&format!("{{setup: x, machines: [{{name: a}}, {others}]}}")).unwrap();
        let lab = others.map(|others| Lab::new("several", spec(others)));
        Setting { machine: resolve(&config, lab.as_ref(), None).unwrap(), config, lab }
    })
});

/// What the history covered, or the first promise that it broke.
pub fn run(seed: u64, regression: Option<Regression>, is_traced: bool) -> Result<Coverage, String> {
    let mut random = Rng::with_seed(seed);
    let settings = &SETTINGS[if seed.is_multiple_of(ONE_OF_SEVERAL_IN) { 2 } else { 0 }..];
    let (setting, enforces_policies) = (&settings[random.usize(..2)], random.u8(..4) > 0);
    let mut world = World {
        setting,
        regression,
        cluster: Cluster::default(),
        operator: Operator::default(),
        promises: Promises::new(&setting.config, enforces_policies),
        pool_size: usize::from(random.u8(..3) == 0),
        enforces_policies,
        loss: Loss::None,
        odds: random.u32(6..30),
        random,
        is_traced,
    };
    world.cluster.now = Timestamp::from_millisecond(1_000_000_000 + world.random.i64(0..1000)).unwrap();
    world.restart(Duration::ZERO);
    world.user_acts(SESSIONS[0]);
    for _ in 0..EVENTS {
        world.event();
        world.promises.check(&world.cluster)?;
    }

    (world.odds, world.loss) = (0, Loss::None);
    world.work(usize::MAX);
    world.promises.check_at_rest(&world.cluster, world.pool_size * setting.machines());
    world.promises.check(&world.cluster)?;
    Ok(world.promises.coverage)
}

impl World<'_> {
    fn event(&mut self) {
        let (session, vm) = (SESSIONS[usize::from(self.random.u8(..4) == 0)], self.any_vm());
        match self.random.u8(..16) {
            0..3 => self.user_acts(session),
            3..8 => {
                let turns = self.random.usize(..60) * self.setting.machines();
                self.work(turns);
            }
            8..12 => {
                let time = Duration::from_millis(self.random.u64(..40_000));
                self.pass(time);
            }
            12 => {
                let away = Duration::from_millis(self.random.u64(..120_000));
                self.restart(away);
            }
            13 => {
                self.loss = [Loss::None, Loss::Canary, Loss::All][self.random.usize(..3)];
                self.trace(format_args!("packet loss: {:?}", self.loss));
            }
            14 => {
                self.trace(format_args!("the instance of {vm} is lost"));
                self.cluster.lose_instance(&vm);
            }
            _ if self.setting.lab.is_some() && self.random.bool() => {
                self.trace(format_args!("the guest of {vm} reboots"));
                self.cluster.guests.get_mut(&vm).into_iter().for_each(Guest::reboot);
            }
            _ if self.setting.lab.is_some() && self.random.bool() => {
                self.trace(format_args!("the Service of {vm} is deleted"));
                self.cluster.objects.children.get_mut(&vm).into_iter().for_each(|it| it.address = None);
            }
            _ => self
                .cluster
                .guests
                .get_mut(&vm)
                .into_iter()
                .for_each(|guest| guest.last_input = self.cluster.now),
        }
    }

    fn any_vm(&mut self) -> String {
        self.random.choice(self.cluster.objects.vms.keys()).cloned().unwrap_or_default()
    }

    /// The operator dies, and another process takes over after a while. Guests and KubeVirt carry on meanwhile.
    fn restart(&mut self, away: Duration) {
        self.trace(format_args!("the operator is away for {away:?}"));
        let (died, earlier) = (self.cluster.now, self.operator.outage);
        self.cluster.now += away;
        for _ in 0..away.as_secs().min(4) {
            let vm = self.any_vm();
            self.vm_works(&vm);
        }
        let now = self.cluster.now;
        self.operator = Operator::new(now, outage_since(died, earlier, now).or(earlier));
        self.operator.queue.insert(Item::Pool, now);
        for kind in 0..CACHES {
            self.operator.sync(&self.cluster.objects, kind, now);
        }
    }

    /// Lets time pass, with the operator at work.
    fn pass(&mut self, time: Duration) {
        let end = self.cluster.now + time;
        while self.cluster.now < end {
            self.work(usize::MAX);
            let timers = self.operator.queue.values().copied();
            let next_dial =
                (!self.operator.watchers.is_empty()).then(|| self.cluster.now + Duration::from_secs(8));
            self.cluster.now = timers.chain(next_dial).fold(end, Timestamp::min).max(self.cluster.now);
            if self.promises.is_broken() {
                return;
            }
        }
    }

    /// Gives turns, in a random order, to whoever has something to do. Stops when nobody has.
    fn work(&mut self, turns: usize) {
        for turn in 0..turns {
            if turn == MOST_TURNS_A_MACHINE * self.setting.machines() {
                return self.promises.fail("the operator never comes to rest".into());
            }
            let first = self.random.usize(..3 + CACHES);
            if !(0..3 + CACHES).any(|offset| self.take_turn((first + offset) % (3 + CACHES))) {
                return;
            }
        }
    }

    /// False if this actor has nothing to do.
    fn take_turn(&mut self, actor: usize) -> bool {
        let vms = |world: &Self| world.cluster.objects.vms.keys().cloned().collect::<Vec<_>>();
        match actor.checked_sub(CACHES) {
            None => self.operator.sync(&self.cluster.objects, actor, self.cluster.now),
            Some(0) => vms(self).iter().any(|vm| self.vm_works(vm)),
            Some(1) => vms(self).iter().any(|vm| self.call_guest(vm)),
            Some(_) => self.reconcile_what_is_due(),
        }
    }

    fn vm_works(&mut self, name: &str) -> bool {
        let liars = [Character::Boastful, Character::Greedy, Character::Stuck, Character::Broken];
        let character = if self.goes_wrong() { liars[self.random.usize(..4)] } else { Character::Honest };
        let silent = self.cluster.silent_peers(name);
        let has_worked = self.cluster.tend(name, || Guest::new(character))
            || self
                .cluster
                .guests
                .get_mut(name)
                .is_some_and(|guest| guest.work() || guest.call_peers(silent));
        if self.regression == Some(Regression::PolicyAdmitsAnyInstance) {
            let objects = &mut self.cluster.objects;
            let policy = objects.children.get_mut(name).filter(|it| !it.admitted.is_empty());
            if let Some((policy, instance)) = policy.zip(objects.instances.get(name)) {
                policy.admitted[0].clone_from(&instance.uid);
            }
        }
        has_worked
    }

    fn reconcile_what_is_due(&mut self) -> bool {
        let now = self.cluster.now;
        let due: Vec<_> =
            self.operator.queue.iter().filter(|(_, time)| **time <= now).map(|(item, _)| item).collect();
        let Some(item) = self.random.choice(due).cloned() else { return false };
        self.operator.queue.remove(&item);
        let next = self.reconcile(&item);
        if let (Item::Session(name), true) = (&item, self.is_traced) {
            let session = self.cluster.objects.sessions.get(name);
            let status = session.and_then(|session| session.status.as_ref());
            let shown = status.map(|status| {
                (&status.vm_name, &status.ready_guest, &status.expires_at, &status.private_network)
            });
            let summary = session.map(|session| session.summary());
            self.trace(format_args!("{name} is reconciled: {next:?} {summary:?} {shown:?}"));
        }
        match next {
            Ok(None) => {}
            Ok(Some(time)) => drop(self.operator.queue.entry(item).or_insert(time)),
            Err(Failure::Stale | Failure::Unanswered) => drop(self.operator.queue.insert(item, now)),
            Err(Failure::Crash) => self.restart(Duration::from_secs(1)),
        }
        true
    }
}
