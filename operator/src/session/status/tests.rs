//! Runs the table of states in `states.yaml`.

use std::sync::Arc;

use labyard_api::{Config, Lab, LabSession, Machine, OwnedKind, Timeline};
use labyard_machine::boot::{self, assess_together};
use labyard_machine::guest::{Isolation, Report};
use labyard_machine::objects::{Desired, Holder};
use labyard_machine::observed::{Instance, ObservedObject};
use labyard_machine::resolve::ValidMachine;
use labyard_machine::{Key, problems};
use serde_json::{Value, json};

use super::*;
use crate::availability::Moment;
use crate::machine::Reconciled;
use crate::session::plan::Answers;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn guest(name: &str) -> Report {
    let stage = |state| json!({"name": "images", "state": state});
    let done = json!({"stages": [stage("Succeeded")], "network": "Sealed", "inventory": {}});
    let (mut state, isolation) = match name {
        "Downloading" => (json!({"stages": [stage("Running")]}), Isolation::Unknown),
        "NoCanary" => (json!({"stages": [stage("Running")]}), Isolation::CanaryUnreachable),
        "Failed" => (json!({"stages": [stage("Failed")]}), Isolation::Unknown),
        "Released" => (json!({"stages": [stage("Pending")], "network": "Released"}), Isolation::Unknown),
        "Leaking" => (done, Isolation::Leaking),
        _ => (done, Isolation::Proven),
    };
    if name == "SetUp" {
        state["setup"] = stage("Succeeded");
    }
    let proved_at = (isolation == Isolation::Proven).then(|| stored_time(at(0)));
    Report {
        state: serde_json::from_value(state).unwrap(),
        isolation,
        log: Some(String::new()),
        timeline: Timeline {
            isolated_at: proved_at.clone(),
            provisioned_at: proved_at,
            ..Timeline::default()
        },
        ..Report::default()
    }
}

fn machine(case: &Value) -> boot::Observed {
    let text = |field: &str| case[field].as_str();
    let printable = text("vm").unwrap();
    let vm = json!({
        "metadata": {},
        "spec": {"runStrategy": if case["stopped"] == true { "Halted" } else { "Always" }},
        "status": {
            "created": printable != "Stopped",
            "ready": printable == "Ready",
            "printableStatus": printable.replace("Ready", "Running"),
            "conditions": [{"type": "Ready", "status": "False", "reason": text("unready")}],
        },
    });
    boot::Observed {
        vm: ObservedObject::new(OwnedKind::VirtualMachine, &serde_json::from_value(vm).unwrap())
            .vm()
            .cloned(),
        instance: text("instance").map(|uid| Instance {
            uid: uid.into(),
            created: at(0),
            is_terminating: false,
        }),
        has_secret: true,
        address: (case["unreachable"] != true).then(|| [10, 0, 0, 1].into()),
        disk_uid: text("disk").map(Into::into),
        guest: text("guest").map(|name| Arc::new(guest(name))),
        obstacle: (case["refused"] == true).then(|| problems::refusal("Service", "no")),
        error: text("error")
            .map(|kind| Finding::no(if kind == "Lasting" { Reason::ApiError } else { Reason::Starting }, "")),
        ..boot::Observed::default()
    }
}

fn with_observed<T>(case: &Value, decide: impl FnOnce(&Observed<'_>) -> T) -> T {
    let mut session = LabSession::new("alice", Default::default());
    let status = serde_json::from_value(case["status"].clone()).unwrap_or_default();
    session.status = Some(LabSessionStatus { started_at: Some(stored_time(at(0))), ..status });
    let lab = serde_json::from_value(case["lab"].clone()).ok().map(|spec| Lab::new("intro", spec));
    let missing = Finding::no(Reason::LabNotFound, "");
    let second = |field: &str| at(case[field].as_i64().unwrap_or(0));
    decide(&Observed {
        session: &session,
        lab: if case["lab"] == "Missing" { Err(&missing) } else { Ok(lab.as_ref()) },
        class: None,
        class_end: None,
        config: &Config::default(),
        moment: Moment { now: second("now"), available_since: second("back"), outage: None },
        has_kubevirt: true,
        vms: Vec::new(),
        disks: Default::default(),
        result: None,
        activity: None,
        warned: None,
        answers: Answers::default(),
    })
}

fn summary(status: &LabSessionStatus) -> String {
    format!("{} {}", status.phase.unwrap(), status.conditions[0].reason)
}

/// The status of a session with the first case's status, and a machine for each case.
fn status_of(cases: &[&Value]) -> LabSessionStatus {
    with_observed(cases[0], |observed| {
        let hold = (cases[0]["stopped"] == true).then(|| (Phase::Stopped, Finding::no(Reason::Stopped, "")));
        let mut plan = Plan { hold, ..Plan::keep(observed.session) };
        let (standard, holder) =
            (ValidMachine::recorded(Machine::standard()), Holder::session(observed.session));
        plan.machines = vec![Desired { key: Key::default(), machine: standard, holder }; cases.len()];
        let (records, seen) =
            (boot_records(&plan.status), cases.iter().map(|case| machine(case)).collect::<Vec<_>>());
        let boots: Vec<_> =
            plan.boots(observed, &records).into_iter().map(|(_, boot)| boot).zip(&seen).collect();
        let (assessments, network) = assess_together(&boots, |_| String::new());
        let reconciled = |(observed, assessment)| Reconciled {
            observed,
            assessment,
            repaired: Vec::new(),
            overdue_log: None,
        };
        let machines = seen.into_iter().zip(assessments).map(reconciled).collect();
        compute(observed, plan, &Outcome { machines, network }).0
    })
}

#[test]
fn each_observation_gives_its_phase_and_reason() {
    let cases: Vec<Value> = serde_yaml::from_str(include_str!("states.yaml")).unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        assert_eq!(summary(&status_of(&[&case])), case["expect"].as_str().unwrap(), "{}", case["name"]);
    }
}

#[test]
fn a_late_probe_changes_no_status_and_one_that_never_passes_ends_ready() {
    let ready = status_of(&[&json!({"now": 5, "vm": "Running", "instance": "a", "guest": "Provisioned"})]);
    let later =
        |now: i64, vm: &str| status_of(&[&json!({"status": ready, "now": now, "vm": vm, "instance": "a"})]);
    assert_eq!(summary(&ready), "Ready Ready");
    assert_eq!([later(34, "Running"), later(34, "Ready")], [ready.clone(), ready.clone()]);
    assert_eq!(summary(&later(35, "Running")), "Starting AgentUnreachable");
    assert_eq!(summary(&later(6, "Paused")), "Starting Paused");
}

#[test]
fn a_session_names_the_machine_that_holds_it_up_and_only_that_one_misses_the_deadline() {
    let entry = |name: &str| MachineStatus::new(0, name.parse().unwrap(), Machine::standard());
    let status = json!({"machines": [entry("control"), entry("web")]});
    for (now, expected) in [(1, "Starting Unschedulable"), (900, "Failed Unschedulable")] {
        let ahead =
            json!({"status": status, "now": now, "vm": "Ready", "instance": "a", "guest": "Provisioned"});
        let status = status_of(&[&ahead, &json!({"vm": "ErrorUnschedulable"})]);
        assert_eq!(summary(&status), expected);
        assert!(status.conditions[0].message.starts_with("Machine web: "), "{:?}", status.conditions[0]);
        assert_eq!(status.machines[0].reason.as_deref(), Some("WaitingForMachines"));
        assert_eq!((status.private_network, status.in_use), (None, None));
    }
}

#[test]
fn an_error_before_any_machine_shows_and_the_deadline_applies_but_no_edit_counts_as_seen() {
    for (status, now, expected, kind) in [
        (json!({}), 1, "Pending ApiError", "Ready"),
        (json!({"phase": "Starting"}), 899, "Starting ApiError", "Ready"),
        (json!({"phase": "Starting"}), 900, "Failed ApiError", "Ready"),
        (json!({"phase": "Starting", "inUse": true}), 900, "Starting ApiError", "Ready"),
        (json!({"phase": "Ended", "observedGeneration": 7}), 900, "Ended ApiError", "InSync"),
    ] {
        let after = with_observed(&json!({"status": status, "now": now}), |observed| {
            after_error(observed, observed.session.status.clone().unwrap(), problems::api_error(&"no"))
        });
        assert_eq!((&*summary(&after), &*after.conditions[0].type_), (expected, kind));
        assert_eq!(after.observed_generation, status["observedGeneration"].as_i64());
    }
}

#[test]
fn progress_can_wait_and_a_problem_or_ready_never_does() {
    let [starting, booting, stuck, ready] = [
        json!({"vm": "Starting"}),
        json!({"vm": "Running", "instance": "a"}),
        json!({"vm": "ErrorUnschedulable"}),
        json!({"vm": "Ready", "instance": "a", "guest": "Provisioned"}),
    ]
    .map(|case| status_of(&[&case]));
    assert_eq!([booting, stuck, ready].map(|new| is_only_progress(&starting, &new)), [true, false, false]);
}

#[test]
fn only_a_disk_that_keeps_the_whole_system_is_said_to_keep_every_file() {
    for (is_whole, fate) in [(true, "Its files are kept."), (false, "in /root and Docker's data are kept.")] {
        let inventory = json!({"os": "", "wholeDisk": is_whole});
        let status = json!({"inUse": true, "readyGuest": "a", "diskUid": "disk", "inventory": inventory});
        let lost = status_of(&[&json!({"status": status, "vm": "Starting", "disk": "disk"})]);
        assert!(lost.conditions[0].message.ends_with(fate), "{:?}", lost.conditions[0]);
    }
}
