//! Opens a step, which runs its setup, and checks it, which stores a verdict.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::{Attempt, Lab, LabSession, Step, StepKind};
use labyard_client::Refusal;
use labyard_protocol::{Agent, Run};

use super::{SessionPath, StepPath};
use crate::access::{self, Allowed, object_name};
use crate::grading::{self, Finding};
use crate::limits::Limit;
use crate::problem::{Error, Result};
use crate::readiness::Chosen;
use crate::store::Store;
use crate::wire::{CheckQuery, CheckReply, CheckRequest, LanguageQuery};
use crate::{Gateway, pages, setups, view};

/// Open a step
///
/// Runs, in order, the setups of the steps up to this one that have not succeeded on their machine's disk. It is safe to
/// repeat. A check does the same first, unless it is a dry run.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/sessions/{name}/steps/{step}/open", tag = "grading",
    params(SessionPath, StepPath),
    responses((status = 204, description = "The setups have run")))]
pub async fn open_step(
    allowed: Allowed<access::Check>,
    State(gateway): State<Arc<Gateway>>,
    Path(path): Path<StepPath>,
) -> Result<StatusCode> {
    let session = allowed.session().await?;
    let lab: Arc<Lab> = allowed.store.get(session.spec.lab.as_ref().ok_or_else(no_lab)?.as_str()).await?;
    let (index, _) = find_step(&lab, &path.step)?;
    // A review shows a learner's files as they left them.
    if session.is_review() {
        return Ok(StatusCode::NO_CONTENT);
    }
    require_unlocked(&session, &lab, index)?;
    let runs = setups::requests(&lab, &session, index, &gateway.config)?;
    if !runs.is_empty() {
        require_ready(&session)?;
        let _slot = allowed.connect(&gateway, &*session)?;
        if let Some(failure) = set_up(&allowed.store, &lab, runs).await? {
            return Err(Error::SetupFailed(failure.message));
        }
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Check a step
///
/// Steps unlock in order, and only an override revokes a pass. On a page this is Continue, and on a quiz it answers.
/// Neither needs the machine, unless it has a setup. With `language`, a grader gets the best that the lab has as
/// `LABYARD_LANGUAGE`.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/sessions/{name}/steps/{step}/check", tag = "grading",
    params(SessionPath, StepPath, CheckQuery, LanguageQuery),
    request_body(content = CheckRequest, description = "Only for a quiz"),
    responses((status = 200, description = "What the grader decided", body = CheckReply)))]
pub async fn check_step(
    allowed: Allowed<access::Check>,
    State(gateway): State<Arc<Gateway>>,
    Path(path): Path<StepPath>,
    Query(query): Query<CheckQuery>,
    Query(LanguageQuery { language }): Query<LanguageQuery>,
    body: Bytes,
) -> Result<Json<CheckReply>> {
    let (session, dry_run) = (allowed.session().await?, query.dry_run);
    if session.is_review() && !dry_run {
        return Err(Error::Refused(Refusal::Review.to_string()));
    }
    gateway.access.quota(&*session).checks.spend(Limit::Checks, "a session's checks", Instant::now())?;
    let lab = match (&query.lab, &session.spec.lab) {
        (Some(_), _) if !dry_run => return Err(Error::Invalid("lab needs dryRun=true".into())),
        // Choosing the script amounts to running a command.
        (Some(other), _) => allowed.also::<access::Exec>(&gateway).await.and_then(|()| object_name(other))?,
        (None, own) => own.clone().ok_or_else(no_lab)?,
    };
    let lab: Arc<Lab> = allowed.store.get(lab.as_str()).await?;
    let (index, step) = find_step(&lab, &path.step)?;
    if dry_run && step.kind() == StepKind::Quiz {
        // It costs no try, so it gives the answer away.
        allowed.also::<access::Exec>(&gateway).await?;
    }
    let needs_guest = step.kind() == StepKind::Check || step.setup.is_some() && !dry_run;
    let agent = if needs_guest { Some(agent_for(&allowed.store, &session, step).await?) } else { None };
    if !dry_run {
        require_gradable(&session)?;
        require_unlocked(&session, &lab, index)?;
    }
    let answer = grading::without_grader(step, &body).map_err(Error::Invalid)?;

    // A task of its own, so that neither a caller who hangs up nor a shutdown costs the learner a pass.
    let slot = allowed.connect(&gateway, &*session)?;
    let task = gateway.shutdown.checks.clone().spawn(async move {
        let _slot = slot;
        let (step, config) = (&lab.spec.steps[index], &gateway.config);
        let failure = match agent.is_some() && !dry_run {
            true => set_up(&allowed.store, &lab, setups::requests(&lab, &session, index, config)?).await?,
            false => None,
        };
        let finding = match (failure, answer, agent) {
            (Some(failure), ..) => Finding::from(failure),
            (None, Some(answer), _) => answer,
            (None, None, agent) => {
                let language =
                    (!language.is_empty()).then(|| pages::text::best_language(&lab.spec, &language));
                let request = grading::request(&lab, step, language, config.time_scale);
                let agent = agent.ok_or_else(|| view::not_ready(&session))?;
                Finding::of_grader(agent.check(&request).await.map_err(Error::from_guest)?, &lab, step)
            }
        };
        let session = if dry_run {
            session
        } else {
            let attempt =
                finding.attempt(format!("{:016x}", fastrand::u64(..)), &lab, step, Timestamp::now());
            let session = record(&allowed.store, &session, &lab, &attempt).await?;
            gateway.checks.get_or_create(&[("result", format!("{:?}", finding.result))]).inc();
            Arc::new(session)
        };
        Ok(finding.reply(&lab, (index, step), &session, dry_run))
    });
    task.await.map_err(|_| Error::Unavailable("the check was interrupted; try again".into()))?.map(Json)
}

fn no_lab() -> Error {
    Error::NotFound("the session has no lab, and so no steps".into())
}

fn find_step<'a>(lab: &'a Lab, id_or_number: &str) -> Result<(usize, &'a Step)> {
    lab.spec.step(id_or_number).ok_or_else(|| {
        let ids: Vec<_> = lab.spec.steps.iter().map(|step| step.id.as_str()).collect();
        let steps = if ids.is_empty() { "none".into() } else { ids.join(", ") };
        Error::NotFound(format!("the lab {} has no step {id_or_number}; it has {steps}", lab.name_any()))
    })
}

/// A session that is ready always is. Pages and quizzes are also graded in one that is not.
fn require_gradable(session: &LabSession) -> Result<()> {
    let has_taken_over = session.status.as_ref().is_some_and(|status| status.has_earlier_passes);
    match session {
        _ if view::is_ready(session) => Ok(()),
        _ if session.is_ended() => Err(Error::Ended),
        _ if session.spec.continues.is_some() && !has_taken_over => {
            Err(Error::NotReady(Refusal::TakingOver.to_string()))
        }
        _ => Ok(()),
    }
}

fn require_unlocked(session: &LabSession, lab: &Lab, index: usize) -> Result<()> {
    match view::blocker(&session.status.clone().unwrap_or_default(), lab, index) {
        Some(first) => Err(Error::StepLocked { number: first + 1, id: lab.spec.steps[first].id.to_string() }),
        None => Ok(()),
    }
}

/// A script may run commands on the other machines, so it needs all of them.
fn require_ready(session: &LabSession) -> Result<()> {
    view::is_ready(session).then_some(()).ok_or_else(|| view::not_ready(session))
}

async fn agent_for(store: &Store, session: &LabSession, step: &Step) -> Result<Agent> {
    require_ready(session)?;
    store.agent(setups::machine_of(session, step)?).await
}

async fn set_up(store: &Store, lab: &Lab, runs: Vec<(Chosen<'_>, Run)>) -> Result<Option<setups::Failure>> {
    for (machine, run) in runs {
        let outcome = store.agent(machine).await?.run(&run).await.map_err(Error::from_guest)?;
        if let Some(failure) = setups::failure(lab, &outcome) {
            return Ok(Some(failure));
        }
    }
    Ok(None)
}

async fn record(store: &Store, session: &LabSession, lab: &Lab, attempt: &Attempt) -> Result<LabSession> {
    store.sessions().add_attempt(session, lab, attempt).await.map_err(|error| {
        if !matches!(error, labyard_client::Error::Refused(_)) {
            let (namespace, session) = (session.namespace(), session.name_any());
            tracing::warn!(namespace, session, step = attempt.step, %error, "a grade could not be stored");
        }
        error.into()
    })
}
