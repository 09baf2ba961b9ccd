//! Runs the table of states in `states.yaml`.

use std::sync::Arc;

use jiff::Timestamp;
use labyard_api::{
    Config, Finding, Lab, LabSession, LabSessionStatus, OwnedKind, Phase, Reason, stored_time,
};
use serde_json::{Value, json};

use super::report;
use crate::guest::{Contact, Report};
use crate::machine::live::{Instance, Live};
use crate::machine::{Outcome, diagnose};

fn guest(name: &str) -> Report {
    let stage = |state| json!({"name": "images", "state": state});
    let done = json!({"stages": [stage("Succeeded")], "network": "Sealed", "inventory": {}});
    let (mut state, isolated) = match name {
        "Downloading" => (json!({"stages": [stage("Running")]}), None),
        "Failed" => (json!({"stages": [stage("Failed")]}), None),
        "Released" => (json!({"stages": [stage("Pending")], "network": "Released"}), None),
        "Leaking" => (done, Some(false)),
        _ => (done, Some(true)),
    };
    if name == "SetUp" {
        state["setup"] = stage("Succeeded");
    }
    Report { state: serde_json::from_value(state).unwrap(), isolated, log: Some(String::new()) }
}

fn state(case: &Value) -> String {
    let text = |field: &str| case[field].as_str();
    let mut status: LabSessionStatus = serde_json::from_value(case["status"].clone()).unwrap_or_default();
    status.started_at = Some(stored_time(Timestamp::UNIX_EPOCH));
    let printable = text("vm").unwrap();
    let vm = json!({"metadata": {}, "status": {
        "created": true, "ready": printable == "Ready", "printableStatus": printable.replace("Ready", "Running"),
    }});
    let contact = Contact { address: ([127, 0, 0, 1], 1).into(), token: String::new() };
    let machine = Outcome {
        vm: Some(Arc::new(Live::new(OwnedKind::VirtualMachine, &serde_json::from_value(vm).unwrap()))),
        instance: text("instance").map(|uid| {
            Arc::new(Instance { uid: uid.into(), created: Timestamp::UNIX_EPOCH, terminating: false })
        }),
        contact: Some(contact).filter(|_| case["unreachable"] != true),
        disk_uid: text("disk").map(Into::into),
        guest: text("guest").map(|name| Arc::new(guest(name))),
        obstacle: (case["refused"] == true).then(|| diagnose::refusal("Service", "no")),
        ..Outcome::default()
    };
    let lab = serde_json::from_value(case["lab"].clone()).ok().map(|spec| Lab::new("intro", spec));
    let missing = Finding::no(Reason::LabNotFound, "");
    let facts = report::Facts {
        session: &LabSession::new("alice", Default::default()),
        lab: if case["lab"] == "Missing" { Err(&missing) } else { Ok(lab.as_ref()) },
        config: &Config::default(),
        machine: &machine,
        held: (case["stopped"] == true).then(|| (Phase::Stopped, Finding::no(Reason::Stopped, ""))),
        now: Timestamp::from_second(case["now"].as_i64().unwrap_or(1)).unwrap(),
    };
    report::with_machine(&mut status, facts);
    format!("{} {}", status.phase.unwrap(), status.conditions[0].reason)
}

#[test]
fn each_observation_gives_its_phase_and_reason() {
    let cases: Vec<Value> = serde_yaml::from_str(include_str!("states.yaml")).unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        assert_eq!(state(&case), case["expect"].as_str().unwrap(), "{}", case["name"]);
    }
}
