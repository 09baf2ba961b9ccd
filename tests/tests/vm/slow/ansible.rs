//! The Ansible lab, finished as a learner would on three real guests.

use std::fs;
use std::path::PathBuf;

use labyard_tests::{Cluster, Node, repository};
use serde_json::{Value, json};

use crate::step;

#[tokio::test]
async fn each_step_of_the_ansible_lab_is_refused_and_then_passed() {
    let lab = repository().join("labs/ansible-drift");
    let read = |file: PathBuf| fs::read_to_string(lab.join(file)).unwrap();
    // Three emulated guests share the cores.
    let cluster = Cluster::builder(Node::Vm).config("timeScale: 30").build();
    // On the web servers' image, one machine has Ansible left to install and the other two nothing.
    let folder = tempfile::tempdir().unwrap();
    let image = folder.path().join("image");
    let bake =
        cluster.labyard(["image", "build", "--offline", "-o", "json", "--machine", "web1", "--layout"]);
    let built = step("bake", bake.args([&image, &lab]).into_future()).await.json();
    assert_eq!(built["machines"], json!(["web1", "web2"]));
    cluster.up_command().args(["--image"]).args([&image]).await.success();

    let ns = cluster.namespace().await;
    ns.labyard(["apply", "--yes", "-f"]).args([&lab]).await.success();
    ns.session("a", json!({"lab": "ansible-drift"})).await;
    step("boot", ns.ready("a")).await;

    let outline: Value = serde_yaml::from_str(&read("lab.yaml".into())).unwrap();
    for id in outline["steps"].as_array().unwrap().iter().map(|step| step["id"].as_str().unwrap()) {
        let answers = fs::read_dir(lab.join(format!("steps/{id}/right"))).unwrap();
        let first = answers.map(|entry| entry.unwrap().path()).min().unwrap();
        let answer = format!("{}\n{}", read("tests/lib.sh".into()), read(first));
        step(id, async {
            // This check also opens the step, so its setup has made the drift before the answer runs.
            ns.labyard(["check", "a", id]).await.exits(2);
            ns.labyard(["exec", "a", "--", "bash", "-c", &answer]).await.success();
            ns.labyard(["check", "a", id]).await.success();
        })
        .await;
    }
    assert_eq!(ns.get("LabSession", "a").await.unwrap()["status"]["score"], "7/7");
    let pages = ns
        .labyard(["exec", "a", "--", "curl", "-fsS", "http://web1:8000/", "http://web2:8000/"])
        .await
        .success();
    assert!(pages.contains("Served by web1") && pages.contains("Served by web2"), "{pages}");
    assert!(!pages.contains("probe"), "{pages}");
}
