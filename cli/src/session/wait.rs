//! Follows a session until it is Ready or will not become so, telling each stage as it happens.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures::StreamExt;
use kube::ResourceExt;
use kube::runtime::watcher;
use labyard_api::{LabSession, Phase, Reason, StageState, StageStatus};
use tokio::time::{Instant, sleep, timeout};

use super::machines;
use crate::cluster::Cluster;
use crate::{output, text};

/// Silence for longer than this looks like a hang.
const REASSURE_AFTER: Duration = Duration::from_secs(30);
/// Long enough for an API server to restart.
const OUTAGE: Duration = Duration::from_secs(60);

/// Gives the session once it is Ready, Failed, Stopped or Ended. Each line of progress starts with `prefix`.
pub async fn settled(cluster: &Cluster, session: &LabSession, prefix: &str) -> Result<LabSession> {
    let name = session.name_any();
    let started = Instant::now();
    let tell = |news: &str| {
        let seconds = started.elapsed().as_secs();
        output::note(format!("{prefix}[{}:{:02}] {}", seconds / 60, seconds % 60, text::line(news)));
    };
    let mut versions = std::pin::pin!(watcher::watch_object(cluster.api::<LabSession>(), &name));
    let mut progress = Progress::default();
    let mut failing_since = None;
    loop {
        match timeout(REASSURE_AFTER, versions.next()).await {
            Err(_) => tell(&progress.reassurance()),
            Ok(Some(Ok(Some(current)))) if current.uid() == session.uid() => {
                failing_since = None;
                progress.news(&current).iter().for_each(|news| tell(news));
                if is_settled(&current) {
                    return Ok(current);
                }
            }
            Ok(Some(Err(error))) => {
                let (error, lasting) = explain(cluster, error);
                if failing_since.is_none() && !lasting {
                    tell("lost touch with the cluster; trying again");
                }
                if lasting || failing_since.get_or_insert_with(Instant::now).elapsed() > OUTAGE {
                    return Err(error);
                }
                sleep(Duration::from_secs(1)).await;
            }
            Ok(_) => bail!("session {name} was deleted before it was ready"),
        }
    }
}

/// A watch's error, and whether trying again is pointless.
pub fn explain(cluster: &Cluster, error: watcher::Error) -> (anyhow::Error, bool) {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => {
            let lasting =
                matches!(&error, kube::Error::Api(status) if matches!(status.code, 401 | 403 | 404));
            (cluster.explain(error), lasting)
        }
        other => (anyhow!("{other}"), false),
    }
}

/// A status from before the last edit does not count: after a reset it would still say Ready.
fn is_settled(session: &LabSession) -> bool {
    session.is_observed()
        && !matches!(session.phase(), Phase::Pending | Phase::Starting | Phase::Provisioning)
}

/// What has been told so far.
#[derive(Default)]
struct Progress {
    summary: Option<String>,
    /// By name, which follows that of its machine if the session has `machines`.
    stages: BTreeMap<String, StageState>,
    /// The reason of each named machine.
    machines: BTreeMap<String, String>,
    holding_up: Option<String>,
}

impl Progress {
    fn news(&mut self, session: &LabSession) -> Vec<String> {
        let Some(ready) = session.ready_condition().filter(|_| session.is_observed()) else {
            return Vec::new();
        };
        let mut news = Vec::new();
        if session.machines().is_empty() {
            news.extend(self.stage_news("", super::stages(session)));
        }
        for machine in session.machines() {
            news.extend(self.stage_news(&format!("{}: ", machine.name), &machine.stages));
            let Some(reason) = &machine.reason else { continue };
            if self.machines.insert(machine.name.to_string(), reason.clone()).as_ref() != Some(reason) {
                news.push(format!("  {}: {reason}", machine.name));
            }
        }
        self.holding_up = machines::holding_up(session).map(|machine| machine.name.to_string());
        let summary = format!("{}: {}", ready.reason, ready.message);
        let changed = self.summary.replace(summary.clone()).as_ref() != Some(&summary);
        // While provisioning, the message only repeats the stages.
        if changed && super::reason(session) != Some(Reason::Provisioning) {
            news.push(summary);
        }
        news
    }

    fn stage_news(&mut self, prefix: &str, stages: &[StageStatus]) -> Vec<String> {
        let mut news = Vec::new();
        for stage in stages {
            let name = format!("{prefix}{}", stage.name);
            if self.stages.insert(name.clone(), stage.state) != Some(stage.state)
                && stage.state != StageState::Pending
            {
                news.push(format!("  {name}: {}", super::stage_outcome(stage)));
            }
        }
        news
    }

    fn reassurance(&self) -> String {
        let running = self.stages.iter().filter(|(_, state)| **state == StageState::Running);
        let running: Vec<_> = running.map(|(name, _)| name.as_str()).collect();
        match &self.summary {
            None => "the operator has not answered yet; check that it is running".to_owned(),
            Some(_) if running.is_empty() => match &self.holding_up {
                Some(machine) => format!("  still waiting for {machine}"),
                None => "  still waiting".to_owned(),
            },
            Some(_) => format!("  {}: still running", running.join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn session(generation: i64, phase: &str, stages: Value) -> LabSession {
        let ready = json!({"type": "Ready", "status": "False", "reason": phase, "message": "why", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let status =
            json!({"observedGeneration": 1, "phase": phase, "conditions": [ready], "stages": stages});
        serde_json::from_value(json!({"metadata": {"generation": generation}, "spec": {}, "status": status}))
            .unwrap()
    }

    #[test]
    fn each_change_is_told_once() {
        let mut progress = Progress::default();
        let running = session(
            1,
            "Provisioning",
            json!([{"name": "disk", "state": "Running"}, {"name": "docker", "state": "Pending"}]),
        );
        assert_eq!(progress.news(&running), ["  disk: running"]);
        assert!(progress.news(&running).is_empty());
        let done = session(1, "Ready", json!([{"name": "disk", "state": "Succeeded", "millis": 1500}]));
        assert_eq!(progress.news(&done), ["  disk: done in 1.5s", "Ready: why"]);
    }

    #[test]
    fn each_machine_is_told_of_by_its_name() {
        let mut progress = Progress::default();
        let with_web = |web| machines::tests::starting(&[["control", "Provisioning", "Provisioning"], web]);
        let news = progress.news(&with_web(["web", "Provisioning", "Provisioning"]));
        assert_eq!(
            news,
            [
                "  control: disk: running",
                "  control: Provisioning",
                "  web: disk: running",
                "  web: Provisioning"
            ]
        );
        assert_eq!(progress.news(&with_web(["web", "Failed", "SetupFailed"])), ["  web: SetupFailed"]);
    }

    #[test]
    fn a_status_from_before_the_last_edit_settles_nothing() {
        assert!(is_settled(&session(1, "Ready", json!([]))));
        assert!(!is_settled(&session(2, "Ready", json!([]))));
    }
}
