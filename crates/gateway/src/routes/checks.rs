//! Runs a step's grader and stores its verdict.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::extract::{Path, Query, State};
use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::{Attempt, Lab, LabSession, Step};
use labyard_client::Refusal;

use super::{SessionPath, StepPath};
use crate::access::{self, Allowed, object_name};
use crate::grading::{self, Finding};
use crate::limits::Limit;
use crate::problem::{Error, Result};
use crate::store::Store;
use crate::wire::{CheckQuery, CheckReply};
use crate::{Gateway, view};

/// Check a step
///
/// Steps unlock in order, and only an override revokes a pass.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/sessions/{name}/steps/{step}/check", tag = "grading",
    params(SessionPath, StepPath, CheckQuery),
    responses((status = 200, description = "What the grader decided", body = CheckReply)))]
pub async fn check_step(
    allowed: Allowed<access::Check>,
    State(gateway): State<Arc<Gateway>>,
    Path(path): Path<StepPath>,
    Query(query): Query<CheckQuery>,
) -> Result<Json<CheckReply>> {
    let session = allowed.session().await?;
    if session.is_review() && !query.dry_run {
        return Err(Error::Refused(Refusal::Review.to_string()));
    }
    gateway.access.quota(&*session).checks.spend(Limit::Checks, "a session's checks", Instant::now())?;
    let lab = match (&query.lab, &session.spec.lab) {
        (Some(_), _) if !query.dry_run => return Err(Error::Invalid("lab needs dryRun=true".into())),
        // Choosing the script amounts to running a command.
        (Some(other), _) => allowed.also::<access::Exec>(&gateway).await.and_then(|()| object_name(other))?,
        (None, Some(own)) => own.clone(),
        (None, None) => return Err(Error::NotFound("the session has no lab, and so no steps".into())),
    };
    let lab: Arc<Lab> = allowed.store.get(lab.as_str()).await?;
    let (index, _) = find_step(&lab, &path.step)?;
    let agent = allowed.store.ready_agent(&session).await?;
    let blocker = session.status.as_ref().and_then(|status| view::blocker(status, &lab, index));
    if let Some(first) = blocker.filter(|_| !query.dry_run) {
        return Err(Error::StepLocked { number: first + 1, id: lab.spec.steps[first].id.to_string() });
    }

    // A task of its own, so that neither a caller who hangs up nor a shutdown costs the learner a pass.
    let slot = allowed.connect(&gateway, &*session)?;
    let task = gateway.shutdown.checks.clone().spawn(async move {
        let _slot = slot;
        let step = &lab.spec.steps[index];
        let request = grading::request(&lab, step, gateway.config.time_scale);
        let finding = Finding::from(agent.check(&request).await.map_err(Error::from_guest)?);
        let session = if query.dry_run {
            session
        } else {
            let id = format!("{:016x}", fastrand::u64(..));
            let attempt = finding.attempt(id, step.id.as_str(), &request.script, Timestamp::now());
            let session = record(&allowed.store, &session, &lab, &attempt).await?;
            gateway.checks.get_or_create(&[("result", format!("{:?}", finding.result))]).inc();
            Arc::new(session)
        };
        Ok(finding.reply(&lab, (index, step), &session, query.dry_run))
    });
    task.await.map_err(|_| Error::Unavailable("the check was interrupted; try again".into()))?.map(Json)
}

fn find_step<'a>(lab: &'a Lab, id_or_number: &str) -> Result<(usize, &'a Step)> {
    lab.spec.step(id_or_number).ok_or_else(|| {
        let ids: Vec<_> = lab.spec.steps.iter().map(|step| step.id.as_str()).collect();
        let steps = if ids.is_empty() { "none".into() } else { ids.join(", ") };
        Error::NotFound(format!("the lab {} has no step {id_or_number}; it has {steps}", lab.name_any()))
    })
}

async fn record(store: &Store, session: &LabSession, lab: &Lab, attempt: &Attempt) -> Result<LabSession> {
    store.sessions().add_attempt(session, lab, attempt).await.map_err(|error| {
        let (namespace, session) = (session.namespace(), session.name_any());
        tracing::warn!(namespace, session, step = attempt.step, %error, "a grade could not be stored");
        error.into()
    })
}
