//! A second session, of two bare machines, beside the journey's own.

use kube::api::DeleteParams;
use labyard_tests::{Pair, text};
use serde_json::{Value, json};

use crate::journey::{Journey, SESSION, items, within};
use crate::lifecycle;

pub async fn machines(journey: &Journey) {
    let labyard = || journey.labyard_command(&[]);
    let pair = Pair::new(&labyard);
    let mut machine = journey.settings.machine.clone();
    (machine["tools"], machine["disk"]) = (json!([]), json!({"type": "Ephemeral"}));
    journey.apply(Pair::lab(&machine)).await;
    lifecycle::create_session_of(journey, Pair::NAME, Pair::NAME).await;
    let before = ready(journey).await;

    let services = journey.list("Service").await;
    let promises = async {
        pair.they_reach_each_other().await;
        pair.commands_run_on_the_other().await;
        pair.a_stranger_reaches_neither(SESSION, &before, &services).await;
    };
    within(journey.settings.boot_timeout, "the machines to answer", promises).await;

    say!("Deleting the instance of web");
    let (instances, web) =
        (journey.api("VirtualMachineInstance"), text(&before, "/status/machines/1/vmName"));
    journey.call("deleting the instance", instances.delete(web, &DeleteParams::default())).await;
    let is_lost = async || (session(journey).await["status"]["machines"][1]["guestsLost"] == 1).then_some(());
    journey.wait_long("the loss to be reported", is_lost).await;
    let (before, after) = (guests(&before), guests(&ready(journey).await));
    assert!(after[0] == before[0] && after[1] != before[1], "only web may be new: {before:?}, {after:?}");
    within(journey.settings.timeout, "the machines to answer again", pair.they_reach_each_other()).await;

    let sessions = journey.api("LabSession");
    journey.call("deleting the session", sessions.delete(Pair::NAME, &DeleteParams::default())).await;
    let own = journey.session().await;
    lifecycle::only_this_machine_remains(journey, Some(text(&own, "/status/vmName"))).await;
}

async fn session(journey: &Journey) -> Value {
    journey.get("LabSession", Pair::NAME).await.expect("the session has gone")
}

async fn ready(journey: &Journey) -> Value {
    journey
        .run_long("labyard status --wait", journey.labyard_command(&["status", Pair::NAME, "--wait"]))
        .await;
    session(journey).await
}

/// The UID of each machine's instance.
fn guests(session: &Value) -> Vec<String> {
    items(&session["status"]["machines"]).iter().map(|machine| text(machine, "/readyGuest").into()).collect()
}
