//! Records the score that a platform is owed, and sends it. [`super::owed`] decides.

use std::sync::Arc;

use jiff::Timestamp;
use labyard_api::Passback;
use labyard_lti::services::{Caller, Failure, Score};
use labyard_machine::Key;
use tracing::warn;

use super::Context;
use super::member::Member;
use super::owed::{self, Step};
use crate::runtime::api::Error;
use crate::runtime::queue::Priority::Normal;
use crate::runtime::queue::{Next, Turn};

/// Takes one step for a member. Each write wakes them again.
pub async fn record(context: Arc<Context>, key: Key, _: Turn) -> Result<Next, Error> {
    let Some(member) = context.member(&key)? else { return Ok(Next::NEVER) };
    match member.standing.next(member.now) {
        Step::Record(graded, new) => {
            let old = graded.passback.as_ref();
            context.results.replace_passback(&graded.session, old, &new, &member.activity).await?;
        }
        Step::Send(_) => context.platform(&key.namespace, &member.activity).scores.add(key, Normal),
        Step::Wait(due) => return Ok(Next::at(due)),
        Step::Rest => {}
    }
    Ok(Next::NEVER)
}

/// Makes one attempt, if one is still due now that it is this member's turn.
pub async fn send(context: Arc<Context>, key: Key, _: Turn) -> Result<Next, Error> {
    let due = || {
        let member = context.member(&key)?;
        Ok::<_, Error>(member.and_then(|member| match member.standing.next(member.now) {
            Step::Send(attempt) => Some((member, attempt)),
            _ => None,
        }))
    };
    let Some((Member { activity, lab, .. }, _)) = due()? else { return Ok(Next::NEVER) };
    let services = &context.platform(&key.namespace, &activity).services;
    let column = match context.credentials(&key.namespace, &activity).await? {
        Ok((platform, keys)) => {
            services.column(Caller { platform: &platform, keys: &keys, activity: &activity }, &lab).await
        }
        Err(failure) => Err(failure),
    };

    // That may have taken long enough for another pass, an erasure or another leader.
    let Some((member, attempt)) = due()?.filter(|(member, _)| member.activity == activity) else {
        return Ok(Next::NEVER);
    };
    let (holder, results) = (&member.standing.holder, &context.results);
    let Some(stored) = &holder.passback else { return Ok(Next::NEVER) };
    let (stored, outcome): (&Passback, Result<(), Failure>) = match column {
        Err(failure) => (stored, Err(failure)),
        Ok(column) => {
            // First, so that no timestamp is used twice after a restart, and nothing is sent once the result is gone.
            results.replace_passback(&holder.session, Some(stored), &attempt, &activity).await?;
            let score = Score {
                subject: &member.subject,
                score: member.standing.score,
                is_finished: attempt.finished,
                time: attempt.sent_at.as_ref().map_or(member.now, |time| time.0),
            };
            (&attempt, services.send_score(&column, &score).await)
        }
    };
    let problem = outcome.as_ref().err().map(|failure| &failure.problem);
    if let Some(problem) = problem {
        warn!(reason = ?problem.reason, error = problem.message, "cannot send the score");
    }
    context.metrics.score_sent(problem.map(|problem| problem.reason));
    let new = owed::after(stored, outcome, Timestamp::now());
    results.replace_passback(&holder.session, Some(stored), &new, &activity).await?;
    Ok(Next::NEVER)
}
