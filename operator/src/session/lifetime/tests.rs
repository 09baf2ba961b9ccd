use super::*;
use crate::runtime::lease::Outage;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// At second 1000, with a warning of 300 s.
fn timing(session: &LabSession) -> Timing<'_> {
    let warning = Duration::from_secs(300);
    Timing {
        session,
        lab: None,
        class_start: None,
        class_end: None,
        activity: None,
        warning,
        moment: Moment { now: at(1000), available_since: at(0), outage: None },
    }
}

/// The expiry at second 1000 of a session that was Ready at second 0 and last showed `shown`.
fn expiry(spec: &str, shown: Option<i64>, is_edited: bool, activity: Option<i64>) -> Option<(i64, bool)> {
    let mut session = LabSession::new("alice", serde_yaml::from_str(spec).unwrap());
    session.metadata.generation = is_edited.then_some(2);
    let status = LabSessionStatus {
        phase: Some(Phase::Ready),
        ready_at: Some(stored_time(at(0))),
        expires_at: shown.map(at).map(stored_time),
        ..LabSessionStatus::default()
    };
    session.status = Some(status.clone());
    let timing = Timing { activity: activity.map(at), ..timing(&session) };
    timing.expiry(&status).map(|expiry| (expiry.at.as_second(), expiry.limit == Limit::Idle))
}

#[test]
fn a_shown_time_holds_when_the_limit_behind_it_shrinks() {
    assert_eq!(expiry("ttl: 1m", Some(3600), false, None), Some((3600, false)));
}

#[test]
fn an_edit_can_shorten_a_session_but_not_skip_the_warning() {
    assert_eq!(expiry("ttl: 30m", Some(3600), true, None), Some((1800, false)));
    assert_eq!(expiry("ttl: 1m", Some(3600), true, None), Some((1300, false)));
    assert_eq!(expiry("ttl: 1m", None, true, None), Some((1300, false)));
}

#[test]
fn activity_moves_an_idle_expiry_up_to_the_ttl() {
    let spec = "{ttl: 25m, idleTimeout: 10m}";
    assert_eq!(expiry(spec, Some(1000), false, None), Some((1000, true)));
    assert_eq!(expiry(spec, Some(1000), false, Some(700)), Some((1301, true)));
    assert_eq!(expiry(spec, Some(1000), false, Some(990)), Some((1500, false)));
}

#[test]
fn the_idle_clock_stops_while_the_guest_is_away_and_starts_afresh() {
    let mut session = LabSession::new("alice", serde_yaml::from_str("{ttl: 2h, idleTimeout: 10m}").unwrap());
    let status = |phase, shown| LabSessionStatus {
        phase: Some(phase),
        ready_at: Some(stored_time(at(0))),
        expires_at: Some(stored_time(at(shown))),
        ..LabSessionStatus::default()
    };
    for (shown, phase, expected) in [(600, Phase::Starting, 7200), (7200, Phase::Ready, 1601)] {
        session.status = Some(status(Phase::Starting, shown));
        assert_eq!(timing(&session).expiry(&status(phase, shown)).unwrap().at, at(expected));
    }
}

#[test]
fn a_shortened_lab_takes_no_time_back_when_the_session_is_stopped_or_resumed() {
    use Phase::{Ready, Starting, Stopped};
    let lab = Lab::new("intro", serde_yaml::from_str("lifetime: {ttl: 1m, maxTtl: 1m}").unwrap());
    for (spec, before, after, expected) in [
        ("{}", Ready, Stopped, 7200),
        ("ttl: 2h", Stopped, Starting, 7200),
        ("idleTimeout: 1h", Starting, Ready, 4601),
        ("ttl: 1h", Ready, Ready, 3600),
    ] {
        let status = |phase| LabSessionStatus {
            phase: Some(phase),
            ready_at: Some(stored_time(at(0))),
            expires_at: Some(stored_time(at(7200))),
            ..LabSessionStatus::default()
        };
        let mut session = LabSession::new("alice", serde_yaml::from_str(spec).unwrap());
        (session.metadata.generation, session.status) = (Some(2), Some(status(before)));
        let timing = Timing { lab: Some(&lab), ..timing(&session) };
        assert_eq!(timing.expiry(&status(after)).unwrap().at, at(expected), "{spec}");
    }
}

#[test]
fn a_class_that_is_moved_earlier_takes_no_time_back_at_the_next_edit() {
    for (class_start, spec, expected) in [
        (Some(600), "ttl: 1h", 4800),
        (None, "ttl: 1h", 4800),
        (Some(600), "ttl: 30m", 3000),
        (Some(1800), "ttl: 1h", 5400),
    ] {
        let status = LabSessionStatus {
            ready_at: Some(stored_time(at(0))),
            ttl_from: Some(stored_time(at(1200))),
            expires_at: Some(stored_time(at(4800))),
            ..LabSessionStatus::default()
        };
        let mut session = LabSession::new("alice", serde_yaml::from_str(spec).unwrap());
        (session.metadata.generation, session.status) = (Some(2), Some(status.clone()));
        let timing = Timing { class_start: class_start.map(at), ..timing(&session) };
        assert_eq!(timing.expiry(&status).unwrap().at, at(expected), "{class_start:?}, {spec}");
    }
}

#[test]
fn the_end_of_a_class_is_shown_in_whole_seconds_if_it_comes_first() {
    let class: labyard_api::LabClassSpec = serde_yaml::from_str(
        "{lab: intro, startsAt: '1970-01-01T00:10:00.5Z', endsAt: '1970-01-01T00:50:00.5Z'}",
    )
    .unwrap();
    for (spec, expected, limit) in
        [("{}", 3000, Limit::ClassEnd), ("ttl: 2h", 3000, Limit::ClassEnd), ("ttl: 10m", 1200, Limit::Ttl)]
    {
        let session = LabSession::new("alice", serde_yaml::from_str(spec).unwrap());
        let timing = Timing { class_start: class.start(), class_end: class.end(), ..timing(&session) };
        let status = LabSessionStatus { ready_at: Some(stored_time(at(0))), ..LabSessionStatus::default() };
        assert_eq!(timing.expiry(&status), Some(Expiry { at: at(expected), limit }));
    }
}

#[test]
fn a_warning_stays_true_and_offers_only_what_can_be_had() {
    let warning =
        |second, limit, is_extendable| Expiry { at: at(second), limit }.warning(at(0), is_extendable);
    assert_eq!(
        warning(300, Limit::ClassEnd, true),
        "This class ends in 5 minutes, at 00:05:00 UTC. Check your work."
    );
    assert_eq!(
        warning(100, Limit::Ttl, false),
        "This lab ends in 100 seconds, at 00:01:40 UTC. Check your work."
    );
    assert!(
        warning(299, Limit::Ttl, true)
            .ends_with("5 minutes, at 00:04:59 UTC. Check your work, or extend the lab.")
    );
    assert!(warning(1, Limit::Idle, true).ends_with("in 1 second, at 00:00:01 UTC, unless you press a key."));
}

#[test]
fn protected_and_unlimited_sessions_do_not_expire() {
    assert_eq!(expiry("{ttl: 1m, protect: true}", Some(60), true, None), None);
    assert_eq!(expiry("{}", Some(60), true, None), None);
}

/// A session that was Ready at second 0 and showed `shown`, reconciled twice by an operator that is back at second 1000.
fn after_outage(spec: &str, shown: i64, outage_from: Option<i64>) -> i64 {
    let mut session = LabSession::new("alice", serde_yaml::from_str(spec).unwrap());
    let mut status = LabSessionStatus {
        phase: Some(Phase::Ready),
        ready_at: Some(stored_time(at(0))),
        expires_at: Some(stored_time(at(shown))),
        ..LabSessionStatus::default()
    };
    let outage = outage_from.map(|from| Outage { from: at(from), until: at(1000) });
    let moment = Moment { now: at(1000), available_since: at(1000), outage };
    let [first, second] = [(); 2].map(|()| {
        session.status = Some(status.clone());
        Timing { moment, ..timing(&session) }.record(&mut status).unwrap().at.as_second()
    });
    assert_eq!(first, second, "an outage is made up for once");
    first
}

#[test]
fn after_any_restart_an_expiry_gets_a_whole_fresh_warning_and_a_distant_one_is_left_alone() {
    assert_eq!(after_outage("ttl: 990s", 990, None), 1301);
    assert_eq!(after_outage("ttl: 1010s", 1010, None), 1301);
    assert_eq!(after_outage("ttl: 1h", 3600, None), 3600);
}

#[test]
fn an_outage_starts_the_idle_clock_again_and_is_added_to_the_ttl() {
    assert_eq!(after_outage("idleTimeout: 30s", 982, Some(952)), 1031);
    assert_eq!(after_outage("ttl: 1h", 3600, Some(400)), 4200);
    assert_eq!(after_outage("ttl: 900s", 900, Some(100)), 1800);
}

#[test]
fn the_time_shown_stands_while_the_lab_is_missing() {
    for recorded in ["{ttl: 1h}", "null"] {
        let times = format!("readyAt: '{}', expiresAt: '{}'", at(0), at(3600));
        let yaml = format!(
            "{{metadata: {{}}, spec: {{lab: gone}}, status: {{phase: Ready, {times}, lifetime: {recorded}}}}}"
        );
        let session: LabSession = serde_yaml::from_str(&yaml).unwrap();
        assert_eq!(
            timing(&session).expiry(session.status.as_ref().unwrap()).unwrap().at,
            at(3600),
            "{recorded}"
        );
    }
}
