//! Writes a backup's objects in an order that is safe beside a running operator.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{NamespaceResourceScope, Status};
use kube::{Resource, ResourceExt};
use labyard_api::{Lab, LabClass, LabPool, LabResult, LabSession, LtiRegistration, names};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::file::Backup;
use super::plan::{self, ClassStep, Live, SessionStep};
use super::report::{Outcome, Report};
use super::{objects, wait};
use crate::cluster::Cluster;

/// Sessions in flight.
const AT_ONCE: usize = 16;
/// How often one object is looked at. The operator writes a starting session's status several times a second.
const LOOKS: usize = 50;
const KEEPS_CHANGING: &str = "something else keeps changing it; restore again";

/// Fails, before anything is written, if the cluster has nowhere to put results.
pub async fn check_installation(cluster: &Cluster) -> Result<()> {
    let one = ListParams::default().limit(1);
    cluster.call(cluster.api::<LabSession>().list_metadata(&one)).await?;
    match cluster.attempt(cluster.api::<LabResult>().list_metadata(&one)).await? {
        Err(status) if status.code == 404 => {
            bail!("this cluster has no LabResults; upgrade Labyard in it first")
        }
        reply => cluster.accept(reply).map(drop),
    }
}

pub async fn all(cluster: &Cluster, backup: &mut Backup, patience: Duration) -> Result<Report> {
    let mut report = Report::default();
    parts(cluster, backup, &mut report).await?;
    plain::<Lab>(cluster, backup, &mut report).await?;
    plain::<LabPool>(cluster, backup, &mut report).await?;
    plain::<LtiRegistration>(cluster, backup, &mut report).await?;
    let (mut classes, mut refused) = (Vec::new(), HashSet::new());
    for saved in backup.objects::<LabClass>()? {
        let saved = saved?;
        let outcome = class(cluster, &saved).await?;
        report.add("LabClass", &saved.name_any(), &outcome);
        refused.extend(matches!(outcome, Outcome::Failed(_)).then(|| saved.name_any()));
        classes.push(saved.name_any());
    }

    let revisions = sessions(cluster, backup, &refused, &mut report).await?;
    // A status also shows that the operator has seen the session, and so that its class will make no other.
    report.unsettled = wait::for_grades(cluster, &revisions, patience).await?;
    for name in classes {
        unpause(cluster, &name).await?;
    }
    Ok(report)
}

/// What came of one write.
enum Written {
    Yes,
    /// The object is no longer as it was read.
    Raced,
    /// One bad object must not keep the others out, since a backup cannot be edited.
    Invalid(String),
}

async fn write<T>(cluster: &Cluster, request: impl Future<Output = kube::Result<T>>) -> Result<Written> {
    let is_gone =
        |status: &Status| status.details.as_ref().is_some_and(|details| details.group == "labyard.dev");
    match cluster.attempt(request).await? {
        Err(status) if status.code == 409 || status.code == 404 && is_gone(&status) => Ok(Written::Raced),
        Err(status) if status.code == 422 => Ok(Written::Invalid(status.message)),
        reply => cluster.accept(reply).map(|_| Written::Yes),
    }
}

async fn patch<K>(cluster: &Cluster, name: &str, patch: &Value) -> Result<Written>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    write(cluster, cluster.api::<K>().patch(name, &PatchParams::default(), &Patch::Merge(patch))).await
}

/// Creates the ConfigMaps of the labs' assets and images.
async fn parts(cluster: &Cluster, backup: &mut Backup, report: &mut Report) -> Result<()> {
    let api = cluster.api::<ConfigMap>();
    for saved in backup.objects::<ConfigMap>()? {
        let part = objects::part(&saved?)?;
        let name = part.name_any();
        let outcome = match write(cluster, api.create(&PostParams::default(), &part)).await? {
            Written::Yes => Outcome::Restored,
            Written::Invalid(why) => Outcome::Failed(why),
            Written::Raced => match cluster.call(api.get_opt(&name)).await? {
                Some(live) if live.binary_data == part.binary_data => Outcome::Present,
                Some(_) => Outcome::Failed("the cluster's is damaged; delete it, and restore again".into()),
                None => Outcome::Failed(KEEPS_CHANGING.into()),
            },
        };
        report.add("ConfigMap", &name, &outcome);
    }
    Ok(())
}

/// Creates each object of a kind that has neither links nor grades.
async fn plain<K>(cluster: &Cluster, backup: &mut Backup, report: &mut Report) -> Result<()>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned,
{
    for saved in backup.objects::<K>()? {
        let saved = saved?;
        let name = saved.name_any();
        let outcome = match write(cluster, cluster.api::<K>().create(&PostParams::default(), &saved)).await? {
            Written::Yes => Outcome::Restored,
            Written::Invalid(why) => Outcome::Failed(why),
            Written::Raced => match cluster.find::<K>(&name).await? {
                Some(live) if json!(live)["spec"] == json!(saved)["spec"] => Outcome::Present,
                Some(_) => Outcome::Different("differs from the backup's"),
                None => Outcome::Failed(KEEPS_CHANGING.into()),
            },
        };
        report.add(&K::kind(&()), &name, &outcome);
    }
    Ok(())
}

async fn class(cluster: &Cluster, saved: &LabClass) -> Result<Outcome> {
    let (api, name) = (cluster.api::<LabClass>(), saved.name_any());
    for _ in 0..LOOKS {
        let written = match cluster.find(&name).await?.map(|live| plan::class(saved, &live)) {
            None => write(cluster, api.create(&PostParams::default(), &plan::paused(saved))).await?,
            Some(ClassStep::TakeOver(change)) => patch::<LabClass>(cluster, &name, &change).await?,
            Some(ClassStep::Done) => return Ok(Outcome::Present),
            Some(ClassStep::Leave(how)) => return Ok(Outcome::Different(how)),
        };
        match written {
            Written::Yes => return Ok(Outcome::Restored),
            Written::Invalid(why) => return Ok(Outcome::Failed(why)),
            Written::Raced => {}
        }
    }
    Ok(Outcome::Failed(KEEPS_CHANGING.into()))
}

async fn unpause(cluster: &Cluster, name: &str) -> Result<()> {
    for _ in 0..LOOKS {
        let is_ours =
            |class: &LabClass| names::annotation(&class.metadata, names::PAUSED) == Some(plan::PAUSE);
        let Some(class) = cluster.find(name).await?.filter(is_ours) else { return Ok(()) };
        let metadata =
            json!({"resourceVersion": class.resource_version(), "annotations": {names::PAUSED: null}});
        patch::<LabClass>(cluster, name, &json!({"metadata": metadata})).await?;
    }
    bail!("cannot remove the annotation {} from class {name}", names::PAUSED)
}

/// Every result is written before any session, so that the operator has long seen it when its session comes.
/// Ended sessions go before the live ones that continue them.
#[derive(Clone, Copy, PartialEq)]
enum Round {
    Results,
    Ended,
    Live,
}

/// Returns the revision of its result, if any, for each session that is in the cluster now.
async fn sessions(
    cluster: &Cluster,
    backup: &mut Backup,
    refused_classes: &HashSet<String>,
    report: &mut Report,
) -> Result<HashMap<String, Option<i64>>> {
    let mut sessions = HashMap::new();
    for saved in backup.objects::<LabSession>()? {
        let saved = saved?;
        if !saved.is_ended() && saved.class().is_some_and(|class| refused_classes.contains(class)) {
            report.add(
                "LabSession",
                &saved.name_any(),
                &Outcome::Failed("without its class it would be ended".into()),
            );
        } else {
            sessions.insert(saved.name_any(), saved);
        }
    }
    let (mut graded, mut rewritten, mut revisions) = (HashSet::new(), HashSet::new(), HashMap::new());
    for round in [Round::Results, Round::Ended, Round::Live] {
        let is_due =
            |saved: &&LabSession| round == Round::Results || saved.is_ended() == (round == Round::Ended);
        let ungraded = sessions.iter().filter(|(name, _)| round != Round::Results && !graded.contains(*name));
        let ungraded: Vec<_> =
            ungraded.map(|(_, saved)| saved).filter(is_due).map(|saved| Ok((saved, None))).collect();
        // Results are large, so they are read from the file as they are needed.
        let paired = backup.objects::<LabResult>()?.filter_map(|result| {
            let pair =
                |result: LabResult| Some((sessions.get(&result.name_any()).filter(is_due)?, Some(result)));
            result.map(pair).transpose()
        });
        let work = stream::iter(paired.chain(ungraded)).map(async |pair| {
            let (saved, result) = pair?;
            anyhow::Ok((saved.name_any(), session(cluster, saved, result.as_ref(), round).await?))
        });
        let done: Vec<_> = work.buffer_unordered(AT_ONCE).try_collect().await?;
        for (name, (outcome, revision)) in done {
            if round == Round::Results {
                rewritten.extend(matches!(outcome, Outcome::Restored).then(|| name.clone()));
                graded.insert(name);
                continue;
            }
            let is_rewritten = matches!(outcome, Outcome::Present) && rewritten.contains(&name);
            let outcome = if is_rewritten { Outcome::Restored } else { outcome };
            report.add("LabSession", &name, &outcome);
            if !matches!(outcome, Outcome::Failed(_)) {
                revisions.insert(name, revision);
            }
        }
    }
    Ok(revisions)
}

/// Takes one session as far as the round goes. Also returns the revision that its result was last seen with.
async fn session(
    cluster: &Cluster,
    saved: &LabSession,
    result: Option<&LabResult>,
    round: Round,
) -> Result<(Outcome, Option<i64>)> {
    let (results, name, post) = (cluster.api::<LabResult>(), saved.name_any(), PostParams::default());
    let mut outcome = Outcome::Present;
    for _ in 0..LOOKS {
        let live = Live { result: cluster.find(&name).await?, session: cluster.find(&name).await? };
        let revision = live.result.as_ref().map(|result| result.spec.revision);
        let step = plan::session(saved, result, &live);
        let written = match &step {
            SessionStep::Done => return Ok((outcome, revision)),
            SessionStep::Leave(why) => return Ok((Outcome::Failed((*why).into()), None)),
            SessionStep::Create | SessionStep::TakeOver(_) if round == Round::Results => {
                return Ok((outcome, revision));
            }
            SessionStep::Create => write(cluster, cluster.api::<LabSession>().create(&post, saved)).await?,
            SessionStep::TakeOver(change) => patch::<LabSession>(cluster, &name, change).await?,
            SessionStep::WriteResult(result) if result.resource_version().is_some() => {
                write(cluster, results.replace(&name, &post, result)).await?
            }
            SessionStep::WriteResult(result) => write(cluster, results.create(&post, result)).await?,
            SessionStep::DeleteResult => {
                let resource_version = live.result.as_ref().and_then(ResourceExt::resource_version);
                let only =
                    DeleteParams::default().preconditions(Preconditions { resource_version, uid: None });
                write(cluster, results.delete(&name, &only)).await?
            }
        };
        match (written, step) {
            (Written::Invalid(why), _) => return Ok((Outcome::Failed(why), None)),
            (Written::Raced, _) | (Written::Yes, SessionStep::DeleteResult) => {}
            (Written::Yes, SessionStep::WriteResult(_)) if round != Round::Results => {
                outcome = Outcome::Restored
            }
            (Written::Yes, _) => return Ok((Outcome::Restored, revision)),
        }
    }
    Ok((Outcome::Failed(KEEPS_CHANGING.into()), None))
}
