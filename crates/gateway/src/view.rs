//! Sessions and labs as callers see them. Nothing here does I/O.

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use labyard_api::{
    CannotExtend, ConditionType, Duration, Lab, LabSession, LabSessionStatus, Machine, Phase, Reason,
    StageStatus, Step, StepKind, Summary,
};

use crate::readiness::Chosen;
pub use crate::readiness::{is_ready, not_ready};
use crate::wire;

/// Whether waiting any longer for Ready would be pointless.
pub fn is_settled(session: &LabSession) -> bool {
    is_ready(session)
        || session.is_ended()
        || (session.is_observed() && matches!(session.phase(), Phase::Failed | Phase::Stopped))
}

/// The step that has to pass before the one at `index` can be checked, if any has to.
pub fn blocker(status: &LabSessionStatus, lab: &Lab, index: usize) -> Option<usize> {
    let is_settled = lab.spec.steps.get(index).is_some_and(|step| status.is_step_settled(step));
    status.current_step(&lab.spec).filter(|&current| current < index && !is_settled)
}

pub fn session(session: &LabSession, lab: Option<&Lab>) -> wire::Session {
    let blank = LabSessionStatus::default();
    let status = session.status.as_ref().unwrap_or(&blank);
    let Summary { name, phase, reason, message } = session.summary();
    let troubled = is_troubled(reason.as_deref());
    let score = session.score(lab);
    let not_extendable = session.extended_ttl(lab, &Duration::from_seconds(1)).err().map(|why| match why {
        CannotExtend::Ended => "Ended",
        CannotExtend::ClassEnds => "ClassEnds",
        CannotExtend::Unlimited => "Unlimited",
        CannotExtend::AtCap(_) => "AtCap",
    });
    let vm_reason = status.condition(ConditionType::VMReady).and_then(|vm| Reason::parse(&vm.reason));
    wire::Session {
        name,
        lab: session.spec.lab.as_ref().map(ToString::to_string),
        user: session.spec.user.clone(),
        phase,
        ready: is_ready(session),
        reason,
        message,
        ready_at: status.ready_at.as_ref().map(|time| time.0),
        expires_at: status.expires_at.as_ref().map(|time| time.0),
        extendable: not_extendable.is_none(),
        machine: wire::MachineState {
            persistent: status.machine.as_ref().is_some_and(Machine::is_persistent),
            resets: session.spec.resets.unwrap_or(0),
            guests_lost: status.guests_lost.unwrap_or(0),
            troubled,
            stages: stages(&status.stages),
            running: matches!(vm_reason, Some(Reason::Booting | Reason::Running)),
        },
        score: score.map(|score| score.to_string()),
        steps: steps(status, lab),
        points: score.map(|score| score.points),
        max_points: score.map(|score| score.max_points),
        class: session.class().map(str::to_owned),
        reference: session.spec.reference.clone(),
        reviews: session.spec.reviews.as_ref().map(ToString::to_string),
        created_at: session.creation_timestamp().map(|time| time.0),
        ended_at: status.ended_at.as_ref().map(|time| time.0),
        disk_kept_until: status.disk_kept_until.as_ref().map(|time| time.0),
        expiry_stops: status.expiry_stops,
        wakeable: session.is_stopped_idle(),
        not_extendable: not_extendable.map(str::to_owned),
        lab_version: lab.and_then(ResourceExt::resource_version),
        ends_at: ends_at(session, lab),
        idle_timeout_seconds: session.idle_seconds(lab).filter(|_| status.expires_at.is_some()),
        extendable_seconds: extendable_seconds(session, lab),
        machines: machines(session),
    }
}

fn machines(session: &LabSession) -> Vec<wire::SessionMachine> {
    let machines = session.machines().iter().enumerate().map(|(index, machine)| {
        let (phase, reason, message) = match session.summary() {
            Summary { phase: Phase::Ended, reason, message, .. } => (Phase::Ended, reason, message),
            _ => (machine.phase.unwrap_or_default(), machine.reason.clone(), machine.message.clone()),
        };
        wire::SessionMachine {
            name: machine.name.to_string(),
            address: machine.address.to_string(),
            ready: Chosen::at(session, index).is_ready(),
            persistent: machine.machine.is_persistent(),
            guests_lost: machine.guests_lost.unwrap_or(0),
            troubled: is_troubled(reason.as_deref()),
            // They would be most of a large class's rows.
            stages: if matches!(phase, Phase::Ready | Phase::Ended) {
                Vec::new()
            } else {
                stages(&machine.stages)
            },
            phase,
            reason,
            message,
        }
    });
    machines.collect()
}

fn is_troubled(reason: Option<&str>) -> bool {
    reason.and_then(Reason::parse).is_some_and(Reason::is_problem)
}

fn stages(stages: &[StageStatus]) -> Vec<wire::Stage> {
    stages.iter().map(|stage| wire::Stage { name: stage.name.clone(), state: stage.state }).collect()
}

/// The expiry that no activity moves.
fn ends_at(session: &LabSession, lab: Option<&Lab>) -> Option<Timestamp> {
    let status = session.status.as_ref()?;
    let shown = status.expires_at.as_ref()?.0;
    if session.idle_seconds(lab).is_none() {
        return Some(shown);
    }
    let from = status.ttl_from.as_ref().or(status.ready_at.as_ref())?.0;
    let ttl = session.ttl_seconds(lab).and_then(|ttl| ttl.try_into().ok()).map(SignedDuration::from_secs);
    let limits =
        [ttl.and_then(|ttl| from.checked_add(ttl).ok()), status.class_ends_at.as_ref().map(|end| end.0)];
    // A time that has been shown stands, even if the limit behind it has shrunk.
    Some(limits.into_iter().flatten().min()?.max(shown))
}

fn extendable_seconds(session: &LabSession, lab: Option<&Lab>) -> Option<u64> {
    let longest = Duration::from_seconds(u64::MAX);
    let current = session.extended_ttl(lab, &Duration::from_seconds(0)).ok()?.seconds();
    let most = session.extended_ttl(lab, &longest).ok()?.seconds();
    (most < longest.seconds()).then(|| most.saturating_sub(current))
}

fn steps(status: &LabSessionStatus, lab: Option<&Lab>) -> Vec<wire::StepProgress> {
    let progress = |id: &str, step: Option<&Step>, locked| {
        let result = status.step(id).cloned().unwrap_or_default();
        wire::StepProgress {
            id: id.into(),
            title: step.map(|step| step.title.clone()),
            locked,
            passed: result.passed,
            attempts: result.attempts,
            passed_at: result.passed_at.map(|time| time.0),
            message: result.message,
            overridden: result.overridden,
            tries_left: step.and_then(|step| status.tries_left(step)),
            predates_disk: step.is_some_and(|step| step.kind() == StepKind::Check)
                && status.attempts_on_earlier_disks.get(id) == Some(&result.attempts),
        }
    };
    let current = lab.into_iter().flat_map(|lab| {
        let steps = lab.spec.steps.iter().enumerate();
        steps.map(|(index, step)| {
            progress(step.id.as_str(), Some(step), blocker(status, lab, index).is_some())
        })
    });
    let removed =
        status.steps.iter().filter(|result| lab.and_then(|lab| lab.spec.step(&result.id)).is_none());
    current.chain(removed.map(|result| progress(&result.id, None, false))).collect()
}

pub fn lab(lab: &Lab) -> wire::Lab {
    let steps = lab.spec.steps.iter().map(|step| wire::LabStep {
        id: step.id.to_string(),
        title: step.title.clone(),
        task: step.task.clone(),
        hint: step.hint.clone(),
        quiz: quiz(step, str::to_owned),
        rules: rules(step),
    });
    wire::Lab {
        name: lab.name_any(),
        title: lab.spec.title.clone(),
        intro: lab.spec.intro.clone(),
        steps: steps.collect(),
        description: lab.spec.description.clone(),
        finish: lab.spec.finish.clone(),
    }
}

pub fn rules(step: &Step) -> wire::StepRules {
    wire::StepRules {
        kind: step.kind(),
        points: step.worth(),
        optional: step.optional,
        has_setup: step.setup.is_some(),
        machine: step.machine.as_ref().map(ToString::to_string),
    }
}

/// All of a step's quiz that a learner may see.
pub fn quiz(step: &Step, render: impl Fn(&str) -> String) -> Option<wire::Quiz> {
    let quiz = step.quiz.as_ref()?;
    let choices = quiz.choices.iter().map(|choice| render(choice)).collect();
    Some(wire::Quiz { choices, multiple: quiz.is_multiple(), tries: quiz.tries })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn stored(spec: Value, status: Value) -> LabSession {
        let mut session = LabSession::new("alice", serde_json::from_value(spec).unwrap());
        session.metadata.generation = Some(2);
        session.status = Some(serde_json::from_value(status).unwrap());
        session
    }

    #[test]
    fn a_status_that_lags_is_trusted_only_while_the_machine_stays() {
        let ready = json!({"phase": "Ready", "observedGeneration": 1, "conditions": [{
            "type": "Ready", "status": "True", "reason": "Ready", "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }]});
        assert!(is_ready(&stored(json!({"ttl": "2h"}), ready.clone())));
        for spec in [
            json!({"resets": 1}),
            json!({"restarts": 1}),
            json!({"state": "Stopped"}),
            json!({"state": "Ended"}),
        ] {
            assert!(!is_ready(&stored(spec, ready.clone())));
        }
        let retried = stored(json!({"resets": 1}), json!({"phase": "Failed", "observedGeneration": 1}));
        assert!(retried.is_live() && !is_settled(&retried));
        let failed = stored(json!({}), json!({"phase": "Failed", "observedGeneration": 2}));
        assert!(!failed.is_live() && is_settled(&failed));
    }

    #[test]
    fn an_idle_deadline_is_no_end_and_an_extension_is_as_long_as_the_limits_leave() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let lab = Lab::new("intro", serde_json::from_value(json!({"lifetime": {"maxTtl": "62m"}})).unwrap());
        for (spec, lab, shown, class_end, expected) in [
            (json!({"ttl": "1h"}), None, 3600, None, (Some(3600), None)),
            (json!({"ttl": "1h"}), Some(&lab), 3600, None, (Some(3600), Some(120))),
            (json!({"ttl": "1h", "idleTimeout": "10m"}), None, 600, Some(3900), (Some(3600), Some(300))),
            (json!({"ttl": "1m", "idleTimeout": "10m"}), None, 500, None, (Some(500), None)),
            (json!({"idleTimeout": "10m"}), None, 600, Some(3900), (Some(3900), None)),
            (json!({"idleTimeout": "10m"}), None, 600, None, (None, None)),
        ] {
            let status = json!({"readyAt": at(0), "expiresAt": at(shown), "classEndsAt": class_end.map(at)});
            let shown = session(&stored(spec.clone(), status), lab);
            assert_eq!(
                (shown.ends_at.map(Timestamp::as_second), shown.extendable_seconds),
                expected,
                "{spec}"
            );
        }
    }

    #[test]
    fn an_edited_lab_keeps_old_passes_open_and_shows_removed_results() {
        let step = |id| json!({"id": id, "title": id, "task": "", "check": "true"});
        let lab = serde_json::from_value(json!({"steps": [step("new"), step("old"), step("last")]})).unwrap();
        let passed = |id| json!({"id": id, "passed": true, "attempts": 1});
        let stored = stored(json!({}), json!({"steps": [passed("gone"), passed("old")]}));
        let shown = session(&stored, Some(&Lab::new("intro", lab)));
        let steps: Vec<_> = shown.steps.iter().map(|step| (&*step.id, step.locked, step.passed)).collect();
        assert_eq!(
            steps,
            [("new", false, false), ("old", false, true), ("last", true, false), ("gone", false, true)]
        );
        assert_eq!(shown.score.as_deref(), Some("1/3"));
    }
}
