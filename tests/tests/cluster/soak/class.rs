//! The soak's class, whose members are checked, overridden, ended and readmitted, and which is then restored elsewhere.

use std::collections::BTreeMap;

use labyard_tests::{Cluster, Node, text};
use serde_json::{Value, json};

use super::{Run, STEPS};

/// What one member and their instructor were told.
#[derive(Default)]
pub struct Member {
    session: String,
    /// By the checks that were answered. One whose answer was lost may have been stored too.
    pub attempts: usize,
    pub overrides: usize,
    pub readmissions: usize,
    passed: usize,
}

impl Run {
    pub async fn post(&self, path: &str, body: Value, wanted: impl Fn(&Value) -> bool) -> Value {
        self.retry(path, async || self.try_post(path, &body).await.filter(&wanted)).await
    }

    pub async fn take_part(&self, user: &str, mut random: fastrand::Rng) -> Member {
        let start = json!({"lab": "soak", "user": user, "class": "soak"});
        let session = self.post("sessions", start, |session| session["name"].is_string()).await;
        let mut member = Member { session: text(&session, "/name").into(), ..Member::default() };
        let is_ready = |status: &Value| status["phase"] == "Ready";
        let disk = self.status(&member.session, is_ready).await["readyDisk"].take();
        // Each member does each thing, in an order of their own.
        let mut actions = [0, 0, 1, 2, random.u8(..3)];
        random.shuffle(&mut actions);
        for (round, action) in actions.into_iter().enumerate() {
            let step = format!("s{}", member.passed.min(STEPS - 1));
            match action {
                0 => {
                    self.check(&member.session, &step).await;
                    member.attempts += 1;
                }
                1 => {
                    let path = format!("sessions/{}/steps/{step}/override", member.session);
                    let decision = json!({"verdict": "Pass", "reason": format!("round {round}")});
                    self.post(&path, decision, |session| session["points"].is_number()).await;
                    member.overrides += 1;
                }
                _ => {
                    self.patch(&member.session, json!({"state": "Ended"})).await;
                    let is_back = |reply: &Value| reply["items"][0]["session"].is_string();
                    let reply = self.post("classes/soak/readmit", json!({"users": [user]}), is_back).await;
                    (member.session, member.readmissions) =
                        (text(&reply, "/items/0/session").into(), member.readmissions + 1);
                    assert_eq!(
                        self.status(&member.session, is_ready).await["readyDisk"],
                        disk,
                        "{user} lost their disk"
                    );
                    continue;
                }
            }
            member.passed = STEPS.min(member.passed + 1);
        }
        member
    }
}

pub async fn verify(run: &Run, members: &BTreeMap<String, Member>) {
    let old = &run.ns;
    let sessions: usize = members.values().map(|member| 1 + member.readmissions).sum();
    assert_eq!(old.list("LabSession").await.len(), sessions, "a readmission was made twice");
    for kind in ["VirtualMachine", "PersistentVolumeClaim"] {
        run.retry(&format!("one {kind} for each member"), async || {
            (old.list(kind).await.len() == members.len()).then_some(())
        })
        .await;
    }
    let grades = old.labyard(["class", "grades", "soak"]).await.success();
    let backup = old.labyard(["backup", "-"]).await.success();
    let new = Cluster::builder(Node::Simulated).start().await.namespace().await;
    new.labyard(["restore", "-", "--timeout", "10m"]).stdin(backup).await.success();
    assert_eq!(new.labyard(["class", "grades", "soak"]).await.success(), grades);
    assert_eq!(new.list("LabSession").await.len(), sessions);
    for (user, member) in members {
        assert!(
            grades.contains(&format!("\"{user}\",\"yes\",{},{STEPS},", member.passed)),
            "{user} in {grades}"
        );
        let history = new.labyard(["history", &member.session, "-o", "json"]).await.json();
        let count = |list: &str| history[list].as_array().unwrap().len();
        assert!(
            count("attempts") >= member.attempts && count("overrides") == member.overrides,
            "{user}: {history}"
        );
    }
}
