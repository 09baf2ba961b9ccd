use super::Priority::{Background, Normal, Urgent};
use super::*;

/// Two lanes of one queue, with time in milliseconds.
struct Lanes {
    sessions: Arc<Lane>,
    pools: Arc<Lane>,
    began: Instant,
}

fn key(name: &str) -> Key {
    Key::new("labs", name)
}

impl Lanes {
    fn new() -> Self {
        let queue = Queue::new(|_, _, _| {});
        Self { sessions: queue.lane("sessions", 1), pools: queue.lane("pools", 1), began: Instant::now() }
    }

    fn at(&self, millis: u64) -> Instant {
        self.began + Duration::from_millis(millis)
    }

    fn add(&self, name: &str, priority: Priority, millis: u64) {
        self.pools.state.lock().add(key(name), priority, self.at(millis));
    }

    fn take(&self, millis: u64) -> Option<(String, bool)> {
        self.pools.take(self.at(millis)).map(|(key, turn)| (key.name, turn.allows_background))
    }

    fn order(&self, millis: u64) -> Vec<String> {
        std::iter::from_fn(|| self.take(millis)).map(|(name, _)| name).collect()
    }

    fn finish(&self, name: &str, outcome: Result<Next, Error>, millis: u64) {
        self.pools.finish(key(name), outcome, self.at(millis));
    }

    fn rush(&self, millis: u64) {
        for _ in 0..RUSH {
            self.sessions.add(key("learner"), Urgent);
            self.sessions.take(self.at(millis)).unwrap();
            self.sessions.finish(key("learner"), Ok(Next::NEVER), self.at(millis));
        }
    }
}

#[test]
fn a_key_that_changes_while_it_runs_goes_to_the_back_once() {
    let lanes = Lanes::new();
    ["b", "b", "a"].into_iter().for_each(|name| lanes.add(name, Normal, 0));
    assert_eq!(lanes.take(0).unwrap().0, "b");
    ["b", "b"].into_iter().for_each(|name| lanes.add(name, Normal, 0));
    assert_eq!(lanes.order(0), ["a"]);
    lanes.finish("b", Ok(Next::NEVER), 0);
    assert_eq!(lanes.order(0), ["b"]);
}

#[test]
fn urgent_work_goes_first_but_starves_nothing() {
    let lanes = Lanes::new();
    for (name, priority, millis) in
        [("later", Background, 0), ("old", Normal, 0), ("a", Urgent, 900), ("b", Urgent, 1100)]
    {
        lanes.add(name, priority, millis);
    }
    assert_eq!(lanes.order(1100), ["a", "old", "b", "later"]);
}

#[test]
fn deferred_work_waits_for_a_rush_in_another_lane_to_end() {
    let lanes = Lanes::new();
    lanes.rush(0);
    lanes.add("pool", Normal, 0);
    assert_eq!(lanes.take(0), Some(("pool".into(), false)));
    lanes.finish("pool", Ok(Next::NEVER.defer(true)), 0);
    assert_eq!((lanes.take(499), lanes.pools.next_wake(lanes.at(499))), (None, lanes.at(500)));
    assert_eq!(lanes.take(500), Some(("pool".into(), true)));
}

#[test]
fn a_rush_lasts_for_as_long_as_its_reconciles_wait_for_the_api_server() {
    let lanes = Lanes::new();
    for number in 0..RUSH {
        lanes.sessions.add(key(&number.to_string()), Urgent);
        lanes.sessions.take(lanes.at(0)).unwrap();
    }
    lanes.add("pool", Background, 0);
    assert_eq!((lanes.take(3000), lanes.pools.next_wake(lanes.at(3000))), (None, lanes.at(3500)));
    lanes.sessions.finish(key("0"), Ok(Next::NEVER), lanes.at(3100));
    assert_eq!(lanes.take(3500), Some(("pool".into(), true)));
}

#[test]
fn in_an_endless_rush_deferred_work_runs_when_it_is_overdue_however_often_its_key_is_woken() {
    let lanes = Lanes::new();
    let turns = [0, 5000, 9999, 10_000, 10_001].map(|millis| {
        lanes.rush(millis);
        lanes.add("pool", Normal, millis);
        let (_, allows_background) = lanes.take(millis).unwrap();
        lanes.finish("pool", Ok(Next::NEVER.defer(!allows_background)), millis);
        allows_background
    });
    assert_eq!(turns, [false, false, false, true, false]);
}

#[test]
fn only_errors_that_go_on_count_as_lasting() {
    let lanes = Lanes::new();
    let outcomes = [(0, Err(Error::Stale)), (5000, Err(Error::Panicked)), (7999, Err(Error::Panicked))];
    let outcomes = outcomes.into_iter().chain([(8000, Ok(Next::NEVER)), (20_000, Ok(Next::NEVER))]);
    let is_failing = outcomes.map(|(millis, outcome)| {
        lanes.add("a", Normal, millis);
        let (_, turn) = lanes.pools.take(lanes.at(millis)).unwrap();
        lanes.finish("a", outcome, millis);
        turn.is_failing
    });
    assert_eq!(is_failing.collect::<Vec<_>>(), [false, false, false, true, false]);
}

#[test]
fn the_earlier_of_two_timers_wins_and_fires_once() {
    let lanes = Lanes::new();
    [500, 100, 300]
        .into_iter()
        .for_each(|seconds| lanes.pools.add_after(key("a"), Duration::from_secs(seconds)));
    assert_eq!([lanes.order(0).len(), lanes.order(200_000).len()], [0, 1]);
    lanes.finish("a", Ok(Next::NEVER), 200_000);
    assert_eq!(lanes.take(1_000_000), None);
}
