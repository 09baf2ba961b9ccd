//! The built-in labs, answered and graded on the real machine.

use std::fs;

use labyard_tests::{Namespace, repository};
use serde_json::Value;

use crate::{SESSION, bash};

fn read(lab: &str, file: &str) -> String {
    fs::read_to_string(repository().join("labs").join(lab).join(file)).unwrap()
}

fn steps(lab: &str) -> Vec<String> {
    let lab: Value = serde_yaml::from_str(&read(lab, "lab.yaml")).unwrap();
    lab["steps"].as_array().unwrap().iter().map(|step| step["id"].as_str().unwrap().into()).collect()
}

/// Runs a step's first right answer.
async fn answer(ns: &Namespace, lab: &str, step: &str) {
    let folder = repository().join(format!("labs/{lab}/steps/{step}/right"));
    let first = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).min().unwrap();
    let script = format!("{}\n{}", read(lab, "tests/lib.sh"), fs::read_to_string(first).unwrap());
    ns.labyard(["exec", SESSION, "--", "bash", "-c", &script]).await.success();
}

pub async fn iac_plan_is_completed(ns: &Namespace) {
    let steps = steps("iac-plan");
    for step in &steps {
        ns.labyard(["check", SESSION, step]).await.exits(2);
        answer(ns, "iac-plan", step).await;
        ns.labyard(["check", SESSION, step]).await.success();
    }
    let session = ns.get("LabSession", SESSION).await.unwrap();
    let grades = session["status"]["steps"].as_array().unwrap();
    assert_eq!(grades.iter().filter(|grade| grade["passed"] == true).count(), steps.len(), "{grades:#?}");
}

/// A session has one lab, so these are graded by dry runs, as `labyard lab test --session` does.
pub async fn a_step_of_each_other_lab_passes(ns: &Namespace) {
    let (gateway, token) = (ns.cluster.gateway().await, ns.token("labyard-instructor").await);
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    // Each as far as its first use of OpenTofu.
    for (lab, count) in [("iac-converge", 2), ("iac-drift", 1)] {
        bash(ns, &read(lab, "setup.sh")).await.success();
        for step in &steps(lab)[..count] {
            answer(ns, lab, step).await;
            let url = format!("{gateway}/v1/namespaces/{}/sessions/{SESSION}/steps/{step}/check", ns.name);
            let request = client.post(url).query(&[("dryRun", "true"), ("lab", lab)]).bearer_auth(&token);
            let reply: Value = request.send().await.unwrap().json().await.unwrap();
            assert_eq!(reply["passed"], true, "{lab} {step}: {reply:#}");
        }
    }
}
