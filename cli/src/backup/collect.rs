//! Reads a namespace into a backup.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, ListParams};
use kube::{Resource, ResourceExt};
use labyard_api::{Blob, Lab, LabClass, LabPool, LabResult, LabSession, LtiRegistration};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::file::Draft;
use super::{lti, objects};
use crate::cluster::Cluster;
use crate::text;

/// Objects in one reply. A Lab can have a megabyte.
const PAGE: u32 = 250;

pub struct Collected {
    /// How many there are of each kind, in words.
    pub counts: String,
    /// Each object that could not be read, and why.
    pub left_out: Vec<String>,
}

pub async fn namespace(cluster: &Cluster, draft: &mut Draft, with_keys: bool) -> Result<Collected> {
    let mut left_out = Vec::new();
    // Sessions come first. A status that was newer than its result would count an attempt twice, and a session that
    // was newer than the classes would be ended for want of its own.
    let mut sessions: Vec<LabSession> = list(cluster, &mut left_out).await?;
    sessions.retain(|session| !session.is_review());
    let results: Vec<LabResult> = list(cluster, &mut left_out).await?;
    let classes: Vec<LabClass> = list(cluster, &mut left_out).await?;
    let pools: Vec<LabPool> = list(cluster, &mut left_out).await?;
    let labs: Vec<Lab> = list(cluster, &mut left_out).await?;
    let parts = add_parts(cluster, draft, &labs, &mut left_out).await?;
    let registrations = list(cluster, &mut left_out).await?.into_iter().filter_map(lti::registration);
    let registrations: Vec<LtiRegistration> = registrations.collect();
    if with_keys {
        lti::add_keys(cluster, draft, &registrations).await?;
    }
    let platforms = add(draft, registrations.iter())?;

    let mut results: HashMap<_, _> = results.into_iter().map(|result| (result.name_any(), result)).collect();
    let results =
        sessions.iter().filter_map(|session| objects::result(session, results.remove(&session.name_any())));
    let counts = [
        ("labs", add(draft, labs.into_iter().map(objects::lab))?),
        ("pools", add(draft, pools.into_iter().map(objects::pool))?),
        ("classes", add(draft, classes.into_iter().map(objects::class))?),
        ("results", add(draft, results)?),
        ("sessions", add(draft, sessions.iter().map(objects::session))?),
    ];
    // A mistyped namespace looks just like this, and must not replace the last good backup.
    if counts.iter().all(|&(_, count)| count == 0) && platforms == 0 && left_out.is_empty() {
        bail!("namespace {} has nothing to back up, so no file was written; check -n", cluster.namespace);
    }
    let counts = counts.into_iter().chain(
        [("ConfigMaps", parts), ("registrations", platforms)].into_iter().filter(|(_, count)| *count > 0),
    );
    let counts: Vec<_> = counts.map(|(kind, count)| format!("{kind} {count}")).collect();
    Ok(Collected { counts: counts.join(", "), left_out })
}

/// Adds the ConfigMaps of the labs' assets and images, one at a time, and returns how many there are.
async fn add_parts(
    cluster: &Cluster,
    draft: &mut Draft,
    labs: &[Lab],
    left_out: &mut Vec<String>,
) -> Result<usize> {
    let (mut seen, mut added) = (BTreeSet::new(), 0);
    for lab in labs {
        let names = lab.spec.blobs().flat_map(|blob| &blob.parts);
        for name in names.filter(|name| Blob::is_part_name(name) && seen.insert(*name)) {
            let stored = cluster.attempt(cluster.api::<ConfigMap>().get(name)).await?;
            let why = match stored.as_ref().map(Blob::content) {
                Ok(Some(bytes)) => {
                    draft.add(&Blob::part(bytes))?;
                    added += 1;
                    continue;
                }
                Ok(None) => "it does not hold what its name says",
                Err(status) if status.code == 404 => "it is missing; apply the lab again",
                Err(status) if status.code == 403 => "you may not get ConfigMaps",
                Err(status) => return Err(cluster.explain(kube::Error::Api(status.clone()))),
            };
            left_out.push(format!("left out ConfigMap {name} of Lab {}: {why}", lab.name_any()));
        }
    }
    Ok(added)
}

fn add(draft: &mut Draft, mut objects: impl Iterator<Item = impl Serialize>) -> Result<usize> {
    objects.try_fold(0, |count, object| draft.add(&object).map(|()| count + 1))
}

/// All of one kind that are not being deleted.
async fn list<K>(cluster: &Cluster, left_out: &mut Vec<String>) -> Result<Vec<K>>
where
    K: Resource<DynamicType = ()> + Serialize + DeserializeOwned,
{
    let api = cluster.dynamic(&ApiResource::erase::<K>(&()), Some(&cluster.namespace));
    let (mut params, mut found) = (ListParams::default().limit(PAGE), Vec::new());
    loop {
        let page = match cluster.attempt(api.list(&params)).await? {
            // An installation from before there were results has all its grades in the sessions.
            Err(status) if status.code == 404 && K::kind(&()) == LabResult::kind(&()) => return Ok(found),
            // Nor has it registrations, which its roles do not name.
            Err(status) if matches!(status.code, 403 | 404) && K::kind(&()) == LtiRegistration::kind(&()) => {
                if status.code == 403 {
                    crate::output::warn("you may not list LtiRegistrations, so the backup has none");
                }
                return Ok(found);
            }
            reply => cluster.accept(reply)?,
        };
        for stored in page.items.iter().filter(|stored| stored.metadata.deletion_timestamp.is_none()) {
            match objects::decode(&json!(stored)) {
                Ok(object) => found.push(object),
                Err(why) => left_out.push(text::line(&format!(
                    "left out {} {}: {why:#}",
                    K::kind(&()),
                    stored.name_any()
                ))),
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(found);
        }
    }
}
