//! Where the time of a session's latest start went.

use jiff::Timestamp;
use labyard_api::{ConditionType, LabSessionStatus, Phase, StageStatus, Start};
use labyard_protocol::SETUP;
use serde_json::Value;

use super::stage_outcome;
use crate::text;

/// What KubeVirt and the scheduler recorded. A user who may not read their objects has neither time.
#[derive(Clone, Copy, Default)]
pub struct Launch {
    scheduled_at: Option<Timestamp>,
    pulled_at: Option<Timestamp>,
}

impl Launch {
    pub fn new(instance: &Value, pod: &Value) -> Self {
        let find = |list: &Value, is_wanted: &dyn Fn(&Value) -> bool, field: &str| {
            list.as_array()?.iter().find(|entry| is_wanted(entry))?[field].as_str()?.parse().ok()
        };
        Self {
            scheduled_at: find(
                &pod["status"]["conditions"],
                &|condition| condition["type"] == "PodScheduled" && condition["status"] == "True",
                "lastTransitionTime",
            ),
            // KubeVirt calls an instance Scheduled once its pod's containers run, and so have their images.
            pulled_at: find(
                &instance["status"]["phaseTransitionTimestamps"],
                &|transition| transition["phase"] == "Scheduled",
                "phaseTransitionTimestamp",
            ),
        }
    }
}

/// A name and an outcome for each part of the start that has begun, and for each stage.
pub fn rows(status: &LabSessionStatus, launch: Launch, now: Timestamp) -> Vec<Vec<String>> {
    let is_under_way = matches!(status.phase, Some(Phase::Starting | Phase::Provisioning));
    let Some(start) = status.started_at.as_ref().map(|time| time.0) else { return Vec::new() };
    let span = |name: &str, from: Option<Timestamp>, to: Option<Timestamp>| {
        let length =
            |to: Timestamp| Some(text::duration(to.duration_since(from?).try_into().unwrap_or_default()));
        let outcome = match to {
            Some(to) => format!("done in {}", length(to)?),
            None if is_under_way => format!("running for {}", length(now)?),
            None => return None,
        };
        Some(vec![name.to_owned(), outcome])
    };
    let times = &status.timeline;
    let [answered, downloaded, isolated, provisioned] =
        [&times.answered_at, &times.downloaded_at, &times.isolated_at, &times.provisioned_at]
            .map(|time| time.as_ref().map(|time| time.0));
    let probe = status.condition(ConditionType::VMReady).filter(|condition| condition.status == "True");

    let mut rows = Vec::new();
    if status.start == Some(Start::Warm) && answered.is_none() && !status.stages.is_empty() {
        rows.push(vec!["boot".to_owned(), "done in its pool".to_owned()]);
    } else {
        // A part whose end is unknown is counted with the next.
        let (mut names, mut from) = (Vec::new(), start);
        let parts =
            [("scheduling", launch.scheduled_at), ("image pull", launch.pulled_at), ("boot", answered)];
        for (name, end) in parts {
            names.push(name);
            if let Some(end) = end.filter(|&end| end >= from) {
                rows.extend(span(&std::mem::take(&mut names).join(", "), Some(from), Some(end)));
                from = end;
            }
        }
        rows.extend(span(&names.join(", "), Some(from), None).filter(|_| answered.is_none()));
    }
    let stage = |stage: &StageStatus| vec![stage.name.clone(), stage_outcome(stage)];
    let (sealed, open): (Vec<_>, Vec<_>) =
        status.stages.iter().partition(|stage| ["self-test", SETUP].contains(&&*stage.name));
    rows.extend(open.into_iter().map(stage));
    rows.extend(span("isolation", downloaded, isolated));
    rows.extend(sealed.into_iter().map(stage));
    rows.extend(span("probe", provisioned, probe.map(|condition| condition.last_transition_time.0)));
    rows
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn drawn(mut status: Value, launch: Launch) -> Vec<String> {
        status["startedAt"] = json!(at(100));
        let rows = rows(&serde_json::from_value(status).unwrap(), launch, at(200));
        rows.iter().map(|row| row.join(": ")).collect()
    }

    #[test]
    fn a_finished_start_has_every_part_in_order() {
        let stage = |name| json!({"name": name, "state": "Succeeded", "millis": 15_000});
        let status = json!({
            "phase": "Ready",
            "stages": [stage("disk"), stage("self-test")],
            "timeline": {"answeredAt": at(150), "downloadedAt": at(165), "isolatedAt": at(177), "provisionedAt": at(192)},
            "conditions": [{"type": "VMReady", "status": "True", "reason": "", "message": "", "lastTransitionTime": at(205)}],
        });
        let launch = Launch::new(
            &json!({"status": {"phaseTransitionTimestamps": [{"phase": "Scheduled", "phaseTransitionTimestamp": at(130)}]}}),
            &json!({"status": {"conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": at(111)}]}}),
        );
        let expected = [
            "scheduling: done in 11s",
            "image pull: done in 19s",
            "boot: done in 20s",
            "disk: done in 15s",
            "isolation: done in 12s",
            "self-test: done in 15s",
            "probe: done in 13s",
        ];
        assert_eq!(drawn(status.clone(), launch), expected);
        assert_eq!(drawn(status, Launch::default())[0], "scheduling, image pull, boot: done in 50s");
    }

    #[test]
    fn a_start_under_way_ends_with_what_it_waits_for() {
        let launch = Launch { scheduled_at: Some(at(110)), pulled_at: Some(at(120)) };
        assert_eq!(drawn(json!({"phase": "Starting"}), launch)[2..], ["boot: running for 1m20s"]);
    }
}
