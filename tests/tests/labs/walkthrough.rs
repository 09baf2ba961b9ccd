//! A learner finishes the labs whose steps prepare the machine. `make test-slow` tries their other answers, and cheats.

use std::fs;

use labyard_tests::{read, repository, text};
use serde_json::{Value, json};

use crate::sandbox;

/// Gives the score. Unlike `lab test`, this leaves the steps' setups to the gateway.
async fn walk_through(lab: &str) -> String {
    let (ns, folder) = (sandbox().await, repository().join("labs").join(lab));
    ns.labyard(["apply", "--yes", "-f"]).args([&folder]).await.success();
    ns.session("ada", json!({"lab": lab})).await;
    ns.ready("ada").await;
    let outline: Value = serde_yaml::from_str(&read(&format!("labs/{lab}/lab.yaml"))).unwrap();
    for step in outline["steps"].as_array().unwrap() {
        let id = text(step, "/id");
        if let Ok(answers) = fs::read_dir(folder.join(format!("steps/{id}/right"))) {
            ns.labyard(["check", "ada", id]).await.exits(2);
            let first = answers.map(|entry| entry.unwrap().path()).min().unwrap();
            let script = read(&format!("labs/{lab}/tests/lib.sh")) + &fs::read_to_string(first).unwrap();
            ns.labyard(["exec", "ada", "--", "bash", "-c", &script]).await.success();
        }
        let choices = step["quiz"]["answer"].as_array().map(|numbers| {
            format!("--choices={}", Vec::from_iter(numbers.iter().map(Value::to_string)).join(","))
        });
        ns.labyard(["check", "ada", id]).args(choices).await.success();
    }
    text(&ns.get("LabSession", "ada").await.unwrap(), "/status/score").into()
}

#[tokio::test]
async fn iac_state_can_be_finished_with_its_bonus() {
    assert_eq!(walk_through("iac-state").await, "9/8");
}

#[tokio::test]
async fn linux_triage_can_be_finished_with_its_bonus() {
    assert_eq!(walk_through("linux-triage").await, "9/8");
}
