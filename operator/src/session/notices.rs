//! Which changes in a session's status deserve an Event.

use labyard_api::{ConditionType, LabSessionStatus, Phase, Reason};

use super::status::ready_reason;
use crate::runtime::events::Notice;

pub fn between(old: &LabSessionStatus, new: &LabSessionStatus) -> Vec<Notice> {
    let gave_up = new.phase == Some(Phase::Failed) && old.phase != new.phase;
    let notice = |kind: ConditionType| {
        let condition = new.condition(kind)?;
        let reason = Reason::parse(&condition.reason)?;
        let is_new = old.condition(kind).is_none_or(|old| old.reason != condition.reason);
        let is_notable = match kind {
            ConditionType::Ready => {
                let is_milestone = !matches!(new.phase, Some(Phase::Starting | Phase::Provisioning));
                gave_up || is_new && (reason.is_problem() || is_milestone)
            }
            _ => is_new && reason.is_problem() && ready_reason(new) != Some(reason),
        };
        is_notable.then(|| Notice {
            is_warning: reason.is_problem(),
            reason,
            note: condition.message.clone(),
        })
    };
    [ConditionType::Ready, ConditionType::Isolated, ConditionType::InSync]
        .into_iter()
        .filter_map(notice)
        .collect()
}
