//! Which notifications a session owes.
//!
//! They are recorded in the very status write that makes them true, and marked as each receiver takes them.
//! So a restart can repeat a delivery, under the same id, but never lose one.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use labyard_api::{
    ConditionType, LabSession, LabSessionStatus, Notification, NotificationType, Phase, StepResult, Webhook,
    stored_time,
};

/// How long a receiver has to take a notification.
const PATIENCE: Duration = Duration::from_secs(72 * 3600);

/// Adds what `status` shows and does not list yet.
pub fn record(status: &mut LabSessionStatus, session: &LabSession, webhooks: &[Webhook], now: Timestamp) {
    if webhooks.is_empty() || session.is_review() {
        return;
    }
    let resets = status.observed_resets.unwrap_or(0).to_string();
    let ready = status.condition(ConditionType::Ready);
    let new = |kind, key: &str, time: Option<&Time>, reason: Option<String>| Notification {
        kind,
        key: key.to_owned(),
        time: time.cloned().unwrap_or(stored_time(now)),
        reason,
        score: status.score.clone(),
        delivered_to: Vec::new(),
    };
    // The session in which a step was passed has announced it.
    let is_taken_over = |step: &StepResult| {
        let is_older = step.passed_at < session.metadata.creation_timestamp;
        status.has_earlier_passes && (is_older || step.attempts == 0 && !step.overridden)
    };
    let passed = || status.steps.iter().filter(|step| step.passed && !is_taken_over(step));
    let mut due = Vec::new();
    let reason = ready.map(|ready| ready.reason.clone());
    match status.phase {
        Some(Phase::Ready) => due.push(new(
            NotificationType::SessionReady,
            &resets,
            ready.map(|ready| &ready.last_transition_time),
            None,
        )),
        Some(Phase::Failed) => due.push(new(NotificationType::SessionFailed, &resets, None, reason.clone())),
        _ => {}
    }
    due.extend(
        passed().map(|step| new(NotificationType::StepPassed, &step.id, step.passed_at.as_ref(), None)),
    );
    due.extend(
        status.overrides.map(|count| new(NotificationType::ScoreOverridden, &count.to_string(), None, None)),
    );
    if status.is_complete() && passed().next().is_some() {
        due.push(new(
            NotificationType::LabCompleted,
            "",
            passed().filter_map(|step| step.passed_at.as_ref()).max(),
            None,
        ));
    }
    if status.phase == Some(Phase::Ended) {
        due.push(new(NotificationType::SessionEnded, "", status.ended_at.as_ref(), reason));
    }

    // An earlier machine's notifications cannot come up again, so the list does not grow with resets.
    status.notifications.retain(|old| {
        let is_of_a_machine =
            matches!(old.kind, NotificationType::SessionReady | NotificationType::SessionFailed);
        !is_of_a_machine || old.key == resets || webhooks.iter().any(|webhook| is_owed(old, webhook, now))
    });
    due.retain(|new| status.notifications.iter().all(|old| (old.kind, &old.key) != (new.kind, &new.key)));
    status.notifications.extend(due);
}

/// When a notification is given up on.
pub fn lapse_time(notification: &Notification) -> Option<Timestamp> {
    notification.time.0.checked_add(PATIENCE).ok()
}

pub fn is_owed(notification: &Notification, webhook: &Webhook, now: Timestamp) -> bool {
    let is_fresh = lapse_time(notification).is_some_and(|limit| now < limit);
    is_fresh && !notification.delivered_to.iter().any(|name| name == webhook.name.as_str())
}

/// When to try again: soon at first, then at a quarter of the notification's age.
pub fn retry_time(notification: &Notification, now: Timestamp) -> Timestamp {
    let age: Duration = now.duration_since(notification.time.0).try_into().unwrap_or_default();
    now + (age / 4).clamp(Duration::from_secs(1), Duration::from_secs(600))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn webhooks() -> Vec<Webhook> {
        serde_yaml::from_str("[{name: lms, url: 'http://localhost', secret: lms}]").unwrap()
    }

    fn recorded(status: &mut LabSessionStatus, phase: Phase, resets: i32) -> Vec<String> {
        (status.phase, status.observed_resets) = (Some(phase), Some(resets));
        record(status, &LabSession::new("alice", Default::default()), &webhooks(), Timestamp::UNIX_EPOCH);
        status.notifications.iter().map(|found| format!("{:?} {}", found.kind, found.key)).collect()
    }

    #[test]
    fn a_state_that_has_passed_is_still_owed_until_it_is_delivered() {
        let status = &mut LabSessionStatus::default();
        assert_eq!(recorded(status, Phase::Failed, 0), ["SessionFailed 0"]);
        assert_eq!(recorded(status, Phase::Failed, 0), ["SessionFailed 0"]);
        assert_eq!(recorded(status, Phase::Ready, 1), ["SessionFailed 0", "SessionReady 1"]);
        status.notifications.iter_mut().for_each(|found| found.delivered_to.push("lms".into()));
        assert_eq!(recorded(status, Phase::Ready, 1), ["SessionReady 1"]);
    }

    #[test]
    fn passes_that_were_taken_over_are_not_announced_again() {
        let carried = "{hasEarlierPasses: true, score: 1/1, steps: [{id: a, passed: true, attempts: 0}]}";
        let status = &mut serde_yaml::from_str(carried).unwrap();
        assert_eq!(recorded(status, Phase::Starting, 0), [""; 0]);
        status.steps.push(StepResult {
            id: "b".into(),
            passed: true,
            overridden: true,
            ..StepResult::default()
        });
        (status.score, status.overrides) = (Some("2/2".into()), Some(1));
        assert_eq!(
            recorded(status, Phase::Starting, 0),
            ["StepPassed b", "ScoreOverridden 1", "LabCompleted "]
        );
    }

    #[test]
    fn a_bonus_neither_completes_a_lab_nor_keeps_it_from_being_complete() {
        let lab = "steps: [{id: a, title: a, task: a, check: x}, {id: b, title: b, task: b, check: x, optional: true}]";
        let lab = labyard_api::Lab::new("intro", serde_yaml::from_str(lab).unwrap());
        let status = &mut LabSessionStatus::default();
        let completes = ["b", "a"].map(|id| {
            status.record(&lab.spec, id, labyard_api::Grade::Passed, Timestamp::UNIX_EPOCH);
            status.rescore(Some(&lab), false);
            recorded(status, Phase::Starting, 0).contains(&"LabCompleted ".to_owned())
        });
        assert_eq!(completes, [false, true]);
    }

    #[test]
    fn a_receiver_that_is_added_later_is_not_sent_old_history() {
        let status = &mut LabSessionStatus::default();
        recorded(status, Phase::Ended, 0);
        let is_owed_after =
            |time| is_owed(&status.notifications[0], &webhooks()[0], Timestamp::UNIX_EPOCH + time);
        assert_eq!([PATIENCE / 2, PATIENCE].map(is_owed_after), [true, false]);
    }
}
