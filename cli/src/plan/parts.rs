//! The ConfigMaps that hold labs' assets and images. Labs can share one, so it joins no set, and goes when the last
//! Lab stops naming it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::ListParams;
use labyard_api::Blob;
use labyard_client::blobs::{self, parts_of};
use serde::Deserialize;
use serde_json::{Value, json};

use super::execute::Writer;
use super::{Action, Change, LABYARD, Request, Target};
use crate::cluster::{self, Cluster};
use crate::{output, text};

/// How long a part may wait for its Lab, which another tool may be about to apply.
const GRACE: SignedDuration = SignedDuration::from_hours(1);

/// Whether the object holds what its name says, which is all that matters about it.
pub fn is_sound(live: &Value) -> bool {
    ConfigMap::deserialize(live).is_ok_and(|part| Blob::content(&part).is_some())
}

/// Adds what the changes to Labs mean for their parts, and keeps the parts' contents out of the plan.
pub async fn complete(cluster: &Cluster, targets: &[Target], changes: &mut Vec<Change>) -> Result<()> {
    for change in changes.iter_mut().filter(|change| change.target.is_blob_part()) {
        change.fields.clear();
        if change.action != Action::Create {
            change.warnings.push("does not hold what its name says".to_owned());
        }
    }
    let labs = changes.iter().filter(|change| is_lab(change));
    for namespace in BTreeSet::from_iter(labs.filter_map(|change| change.target.namespace.clone())) {
        let Some(stored) = Stored::read(cluster, &namespace).await? else { continue };
        let is_here = |target: &Target| target.namespace.as_ref() == Some(&namespace);
        let given = targets.iter().filter(|target| target.is_blob_part() && is_here(target));
        let given: BTreeSet<_> = given.map(|target| &*target.name).collect();
        let mut labs: Vec<_> =
            changes.iter_mut().filter(|change| is_lab(change) && is_here(&change.target)).collect();
        for lab in &mut labs {
            let is_missing = |name: &&str| !given.contains(name) && !stored.parts.contains_key(*name);
            let missing = parts_of(&lab.wanted).filter(is_missing).count();
            lab.warnings.extend((missing > 0).then(|| {
                format!("names {} that neither the files nor the cluster have; apply its folder, or all that `labyard render` prints", text::count(missing, "ConfigMap"))
            }));
        }
        let labs: Vec<&Change> = labs.into_iter().map(|lab| &*lab).collect();
        for name in stored.unused(&labs, &given, Timestamp::now()) {
            let resource = cluster::resource("v1", "ConfigMap");
            let target = Target { resource, namespace: Some(namespace.clone()), name };
            // One that may not be deleted only takes up room, which is no reason to refuse the plan.
            if (Writer { cluster, target: &target, dry_run: true })
                .delete(&Value::Null, &Value::Null)
                .await?
                .is_ok()
            {
                changes.push(Change::new(Action::Destroy, &target, Value::Null, Value::Null));
            }
        }
    }
    Ok(())
}

fn is_lab(change: &Change) -> bool {
    change.target.kind() == (LABYARD, "Lab")
}

/// What one namespace has now.
struct Stored {
    /// By name, with when each was made.
    parts: BTreeMap<String, Timestamp>,
    labs: Vec<Value>,
}

impl Stored {
    /// `None` if the caller may not list it all.
    async fn read(cluster: &Cluster, namespace: &str) -> Result<Option<Self>> {
        let api = |version, kind| cluster.dynamic(&cluster::resource(version, kind), Some(namespace));
        let labelled = ListParams::default().labels(Blob::LABEL);
        let parts = match cluster.attempt(api("v1", "ConfigMap").list_metadata(&labelled)).await? {
            Err(status) if status.code == 403 => return Ok(None),
            listed => cluster.accept(listed)?,
        };
        let parts = parts.iter().filter_map(|part| Some((part.name_any(), part.creation_timestamp()?.0)));
        let parts: BTreeMap<_, _> = parts.filter(|(name, _)| Blob::is_part_name(name)).collect();
        if parts.is_empty() {
            return Ok(Some(Self { parts, labs: Vec::new() }));
        }
        match cluster.attempt(api("labyard.dev/v1", "Lab").list(&ListParams::default())).await? {
            Err(status) if status.code == 403 => Ok(None),
            listed => {
                Ok(Some(Self { parts, labs: cluster.accept(listed)?.iter().map(|lab| json!(lab)).collect() }))
            }
        }
    }

    /// The parts that no Lab names after the changes to `labs`: those that the changes drop, and any old one.
    fn unused(&self, labs: &[&Change], given: &BTreeSet<&str>, now: Timestamp) -> Vec<String> {
        let is_unchanged =
            |lab: &&Value| labs.iter().all(|change| lab["metadata"]["name"] != change.target.name);
        let after = self.labs.iter().filter(is_unchanged).chain(labs.iter().map(|change| &change.wanted));
        let used: BTreeSet<_> = after.flat_map(parts_of).chain(given.iter().copied()).collect();
        let dropped: BTreeSet<_> = labs.iter().flat_map(|change| parts_of(&change.live)).collect();
        let is_unused = |name: &str, made| {
            !used.contains(name) && (dropped.contains(name) || now.duration_since(made) > GRACE)
        };
        self.parts
            .iter()
            .filter(|(name, made)| is_unused(name, **made))
            .map(|(name, _)| name.clone())
            .collect()
    }
}

/// Carries out the plan's destruction of parts, but for any that a Lab has come to name since.
pub async fn destroy(cluster: &Cluster, unused: &[&Change]) -> Result<()> {
    let mut names: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for Change { target, .. } in unused {
        names.entry(target.namespace.as_deref().unwrap_or_default()).or_default().push(target.name.clone());
    }
    for (namespace, names) in names {
        let gone = blobs::prune(&cluster.client, namespace, &names).await;
        for name in gone.context("the labs were applied, but ConfigMaps that they no longer use are left")? {
            output::note(format!("Destroyed ConfigMap/{name}."));
        }
    }
    Ok(())
}

/// Makes again any part of the files that somebody else's clean-up took before the Lab that names it was written.
pub async fn secure(cluster: &Cluster, request: &Request) -> Result<()> {
    for manifest in request.manifests.iter().filter(|manifest| manifest.is_blob_part()) {
        let namespace = manifest.namespace.as_ref().unwrap_or(&request.namespace);
        let part = Blob::content(&manifest.document.typed()?).map(Blob::part);
        blobs::write(&cluster.client, namespace, part.as_slice())
            .await
            .with_context(|| format!("cannot make sure of ConfigMap/{}; apply again", manifest.name))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_goes_when_it_is_dropped_or_old_and_no_lab_names_it() {
        let lab =
            |name, parts: &[&str]| json!({"metadata": {"name": name}, "spec": {"assets": {"parts": parts}}});
        let (long_ago, now) = (Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH + GRACE * 2);
        let young = ["dropped", "awaited"].map(|name| (name.to_owned(), now));
        let old = ["kept", "shared", "given", "orphan"].map(|name| (name.to_owned(), long_ago));
        let before = lab("a", &["kept", "shared", "dropped"]);
        let stored = Stored {
            parts: young.into_iter().chain(old).collect(),
            labs: vec![before.clone(), lab("b", &["shared"])],
        };
        let target = Target {
            resource: cluster::resource("labyard.dev/v1", "Lab"),
            namespace: None,
            name: "a".into(),
        };
        let change = Change::new(Action::Update, &target, before, lab("a", &["kept"]));
        assert_eq!(stored.unused(&[&change], &["given"].into(), now), ["dropped", "orphan"]);
    }
}
