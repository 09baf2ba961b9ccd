//! The commands that start, show and end sessions. Only `logs` needs the gateway.

pub mod lifecycle;
pub mod list;
pub mod logs;
pub mod machines;
pub mod start;
pub mod status;
pub mod wait;

mod screen;
mod timeline;

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::api::ListParams;
use labyard_api::{Lab, LabSession, LabSessionStatus, Reason, StageState, StageStatus};

use crate::cluster::Cluster;
use crate::text;

pub async fn get(cluster: &Cluster, name: &str) -> Result<LabSession> {
    cluster.sessions().get(name).await.map_err(|error| cluster.explain_session(error))
}

/// The session's Lab, if it names one that exists.
pub async fn lab_of(cluster: &Cluster, session: &LabSession) -> Result<Option<Lab>> {
    let Some(name) = &session.spec.lab else { return Ok(None) };
    cluster.find(name.as_str()).await
}

/// Fails, naming the labs that there are, unless this one is installed.
pub async fn require_lab(cluster: &Cluster, name: &str) -> Result<()> {
    let labs = cluster.api::<Lab>();
    if cluster.call(labs.get_metadata_opt(name)).await?.is_some() {
        return Ok(());
    }
    let others = cluster.call(labs.list_metadata(&ListParams::default().limit(20))).await?;
    let others: Vec<_> = others.iter().map(ResourceExt::name_any).collect();
    let others = if others.is_empty() { "none".to_owned() } else { others.join(", ") };
    bail!(
        "there is no lab {name:?} in namespace {}, which has: {others}\nInstall one with `labyard apply -f DIR{}`.",
        cluster.namespace,
        cluster.scope
    )
}

/// How long the session's disk would outlive it, unless it would not.
pub fn disk_kept_for(session: &LabSession) -> Option<labyard_api::Duration> {
    let seconds = session.keep_disk_seconds(None);
    (session.status.as_ref().is_some_and(LabSessionStatus::is_persistent) && seconds > 0)
        .then(|| labyard_api::Duration::from_seconds(seconds))
}

/// What ending these sessions does at worst, to be followed by whose they are. `None` if there are none.
pub fn ending<'a>(sessions: impl IntoIterator<Item = &'a LabSession>) -> Option<String> {
    Some(
        match sessions
            .into_iter()
            .map(disk_kept_for)
            .min_by_key(|kept| kept.as_ref().map(labyard_api::Duration::seconds))?
        {
            Some(kept) => format!("ends the machine, and after {kept} erases the files, of"),
            None => "ends the machine and erases the files of".to_owned(),
        },
    )
}

pub fn reason(session: &LabSession) -> Option<Reason> {
    Reason::parse(&session.ready_condition()?.reason)
}

pub fn tries_left(tries: u32) -> String {
    match tries {
        0 => "no tries left".to_owned(),
        1 => "1 try left".to_owned(),
        _ => format!("{tries} tries left"),
    }
}

fn stages(session: &LabSession) -> &[StageStatus] {
    session.status.as_ref().map_or(&[], |status| &status.stages)
}

/// How a stage went, in a few words.
fn stage_outcome(stage: &StageStatus) -> String {
    let took = stage.millis.map(|millis| text::duration(Duration::from_millis(millis.unsigned_abs())));
    match (stage.state, took) {
        (StageState::Pending, _) => "pending".to_owned(),
        (StageState::Running, _) => "running".to_owned(),
        (StageState::Succeeded, None) => "done".to_owned(),
        (StageState::Succeeded, Some(took)) => format!("done in {took}"),
        (StageState::Failed, None) => "FAILED".to_owned(),
        (StageState::Failed, Some(took)) => format!("FAILED after {took}"),
    }
}

/// How far `time` is from `now`, in either direction.
fn distance(time: &Time, now: Timestamp) -> String {
    match now.duration_since(time.0).unsigned_abs() {
        // Stored times have no fractions to show.
        span if span.as_secs() < 10 => format!("{}s", span.as_secs()),
        span => text::duration(span),
    }
}
