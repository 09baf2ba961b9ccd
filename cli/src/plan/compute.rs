//! Works out a plan against the live cluster. Every write here is a dry run.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, bail};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::Api;
use kube::api::{ApiResource, ListParams};
use kube::core::{DeserializeGuard, Status};
use labyard_api::names::SYSTEM_NAMESPACE;
use labyard_api::{Lab, LabSession};
use labyard_content::source;
use serde::Deserialize;
use serde_json::{Value, json};

use super::execute::Writer;
use super::{Action, Change, LABYARD, PARALLEL, Request, Target, diff, fit, harm, intent, parts, quota, set};
use crate::cluster::{self, Cluster};
use crate::manifest::{self, Manifest};
use crate::room::Room;

/// How the API server says that a value is fine, but not as a change.
const UNCHANGEABLE: [&str; 5] = ["immutable", "is final", "may not change", "cannot change", "updates to"];

pub async fn plan(cluster: &Cluster, request: &Request) -> Result<Vec<Change>> {
    let targets = targets(cluster, request).await?;
    let planner = Planner { cluster, request, targets: &targets };
    let changes = stream::iter(targets.iter().zip(&request.manifests))
        .map(|(target, manifest)| planner.change(target, manifest));
    let changes: Vec<_> = changes.buffered(PARALLEL).try_collect().await?;
    let mut changes: Vec<Change> = changes.into_iter().flatten().collect();
    if let Some(set) = request.set() {
        for (target, live) in set.abandoned(cluster, &targets).await? {
            let refusal = planner.deletion_refusal(&target, &live).await?;
            changes.push(Change { refusal, ..Change::new(Action::Destroy, &target, live, Value::Null) });
        }
    }
    parts::complete(cluster, &targets, &mut changes).await?;
    changes.sort_by_cached_key(|change| {
        let (is_destroyed, rank) = (change.action == Action::Destroy, change.target.rank());
        (
            is_destroyed,
            if is_destroyed { u8::MAX - rank } else { rank },
            change.target.identity().map(str::to_owned),
        )
    });
    warn(cluster, &mut changes).await?;
    Ok(changes)
}

impl Change {
    pub(super) fn new(action: Action, target: &Target, live: Value, wanted: Value) -> Self {
        Self {
            action,
            target: target.clone(),
            live,
            wanted,
            fields: Vec::new(),
            warnings: Vec::new(),
            refusal: None,
        }
    }
}

async fn targets(cluster: &Cluster, request: &Request) -> Result<Vec<Target>> {
    let mut known = BTreeMap::new();
    let mut targets: Vec<Target> = Vec::new();
    for manifest in &request.manifests {
        let key = (&manifest.resource.api_version, &manifest.resource.kind);
        let (resource, is_namespaced) = match known.get(&key).cloned() {
            Some(found) => found,
            None => known.entry(key).or_insert(discover(cluster, manifest, request).await?).clone(),
        };
        let namespace =
            is_namespaced.then(|| manifest.namespace.as_ref().unwrap_or(&request.namespace).clone());
        targets.push(Target { resource, namespace, name: manifest.name.clone() });
    }
    // Only now is it known where each object goes.
    let namespaces = targets.iter().map(|target| target.namespace.as_deref());
    manifest::refuse_repeats(request.manifests.iter().zip(namespaces))?;
    Ok(targets)
}

/// The manifest's resource, and whether it is namespaced.
async fn discover(cluster: &Cluster, manifest: &Manifest, request: &Request) -> Result<(ApiResource, bool)> {
    let resource = &manifest.resource;
    if resource.group == LABYARD {
        return Ok((resource.clone(), true));
    }
    let served = set::served(cluster, &resource.api_version).await?;
    let served = served
        .into_iter()
        .find(|served| served.kind == resource.kind)
        .map(|served| (served.name, served.namespaced));
    let defined = || {
        let spec = definition(request, resource)?;
        Some((spec["names"]["plural"].as_str()?.to_owned(), spec["scope"] == "Namespaced"))
    };
    let (plural, is_namespaced) = served.or_else(defined).ok_or_else(|| {
        let message = format!(
            "the cluster has no {} in {}; check the spelling, or install it",
            resource.kind, resource.api_version
        );
        manifest.document.fault("kind", message)
    })?;
    Ok((ApiResource { plural, ..resource.clone() }, is_namespaced))
}

/// The spec of the CustomResourceDefinition for `resource`, if the files have it.
fn definition<'a>(request: &'a Request, resource: &ApiResource) -> Option<&'a Value> {
    let definitions =
        request.manifests.iter().filter(|other| other.resource.kind == "CustomResourceDefinition");
    definitions
        .map(|crd| &crd.document.value["spec"])
        .find(|spec| spec["group"] == resource.group && spec["names"]["kind"] == resource.kind)
}

struct Planner<'a> {
    cluster: &'a Cluster,
    request: &'a Request,
    targets: &'a [Target],
}

impl Planner<'_> {
    fn writer<'a>(&'a self, target: &'a Target) -> Writer<'a> {
        Writer { cluster: self.cluster, target, dry_run: true }
    }

    async fn change(&self, target: &Target, manifest: &Manifest) -> Result<Option<Change>> {
        let written = intent::wanted(target, &manifest.document.value)
            .map_err(|error| manifest.document.fault("", error.to_string()))?;
        // The object can be written to between our read and our dry run, by its controller above all.
        for _ in 0..super::execute::TRIES {
            let live = self.writer(target).read().await?;
            if target.is_blob_part() && parts::is_sound(&live) {
                return Ok(None);
            }
            let mut wanted = written.clone();
            let rival = set::enrol(self.request.set(), target, &mut wanted, &live);
            let outcome = match live.is_null() {
                true => self.create(target, &written, wanted).await?.map(Some),
                false => self.update(target, live, wanted, rival).await?,
            };
            match outcome {
                Err(status)
                    if status.is_conflict() || target.is_blob_part() && status.is_already_exists() => {}
                outcome => return outcome.map_err(|status| self.explain(manifest, status)),
            }
        }
        bail!("{target} keeps being changed by others; try again")
    }

    async fn create(
        &self,
        target: &Target,
        written: &Value,
        wanted: Value,
    ) -> Result<Result<Change, Box<Status>>> {
        let mut change = Change::new(Action::Create, target, Value::Null, wanted);
        change.fields = diff::fields(&Value::Null, &change.wanted, written);
        let brings_namespace = |other: &Target| {
            other.kind() == ("", "Namespace") && Some(&other.name) == target.namespace.as_ref()
        };
        let has_prerequisite =
            self.targets.iter().any(brings_namespace) || definition(self.request, &target.resource).is_some();
        match self.writer(target).create(&change.wanted).await? {
            Err(status) if status.code == 404 && has_prerequisite => {
                change
                    .warnings
                    .push("cannot be validated until this plan has made what it depends on".to_owned());
            }
            Err(status) if status.code == 403 => change.refusal = Some(status.message),
            Err(status) => return Ok(Err(status)),
            Ok(()) => {}
        }
        Ok(Ok(change))
    }

    async fn update(
        &self,
        target: &Target,
        live: Value,
        wanted: Value,
        rival: Option<String>,
    ) -> Result<Result<Option<Change>, Box<Status>>> {
        let mut change = Change { refusal: rival, ..Change::new(Action::Update, target, live, wanted) };
        let (live, wanted) = (&change.live, &change.wanted);
        if !live["metadata"]["deletionTimestamp"].is_null() {
            change.refusal = Some("it is being deleted; plan again once it has gone".to_owned());
        }
        let status = match self.writer(target).update(wanted, live).await? {
            Ok(after) => {
                change.fields = diff::fields(&intent::content(live), &intent::content(&after), wanted);
                return Ok(Ok((!change.fields.is_empty() || change.refusal.is_some()).then_some(change)));
            }
            Err(status) => status,
        };
        let mut before = diff::within(live, wanted);
        if target.resource.group == LABYARD {
            before["spec"] = live["spec"].clone();
        }
        let mut fields = diff::fields(&before, wanted, wanted);
        let refusal = if let Some(frozen) = frozen_fields(&status).filter(|_| !target.holds_others()) {
            // A creation is validated and admitted before its name is found to be taken.
            let creation_refusal = match self.writer(target).create(wanted).await?.err() {
                Some(status) if is_only_in_its_own_way(&status, target, live) => None,
                Some(status) if status.code == 422 => return Ok(Err(status)),
                status => status.map(|status| format!("it could not be made again: {}", cause(&status))),
            };
            for field in &mut fields {
                field.forces_replacement =
                    frozen.iter().any(|path| field.path.starts_with(path) || path.starts_with(&field.path));
            }
            change.action = Action::Replace;
            self.deletion_refusal(target, live).await?.or(creation_refusal)
        } else if status.code == 403 {
            Some(cause(&status))
        } else {
            return Ok(Err(status));
        };
        Ok(Ok(Some(Change { fields, refusal: change.refusal.or(refusal), ..change })))
    }

    async fn deletion_refusal(&self, target: &Target, live: &Value) -> Result<Option<String>> {
        let refusal = self.writer(target).delete(&live["metadata"]["uid"], &Value::Null).await?.err();
        Ok(refusal.map(|status| cause(&status)))
    }

    /// Points at the lines that the API server objects to.
    fn explain(&self, manifest: &Manifest, status: Box<Status>) -> anyhow::Error {
        if !matches!(status.code, 400 | 422 | 500) {
            return self.cluster.explain(kube::Error::Api(status));
        }
        let causes = status.details.iter().flat_map(|details| &details.causes);
        let at_fields = causes.filter(|cause| !matches!(cause.field.as_str(), "" | "<nil>"));
        let faults = at_fields.map(|cause| {
            manifest.document.fault(&cause.field, format!("{}: {}", cause.field, cause.message))
        });
        source::refuse(faults.collect())
            .err()
            .unwrap_or_else(|| anyhow!(manifest.document.fault("", &status.message)))
    }
}

/// The fields that cannot be changed in place, if those are all that is wrong.
fn frozen_fields(status: &Status) -> Option<Vec<&str>> {
    let causes = &status.details.as_ref().filter(|_| status.code == 422)?.causes;
    let is_frozen = |message: &str| UNCHANGEABLE.iter().any(|words| message.contains(words));
    (!causes.is_empty() && causes.iter().all(|cause| is_frozen(&cause.message)))
        .then(|| causes.iter().map(|cause| cause.field.split('[').next().unwrap_or_default()).collect())
}

/// Whether a creation failed only for the name, the address or the share of a quota that `live` holds.
fn is_only_in_its_own_way(status: &Status, target: &Target, live: &Value) -> bool {
    status.is_already_exists()
        || status.code == 422 && status.message.contains("already allocated")
        || quota::is_freed_by(status, &target.resource, live)
}

/// A refusal without the names of the admission policy and its binding.
fn cause(status: &Status) -> String {
    status.message.rsplit("denied request: ").next().unwrap_or_default().to_owned()
}

async fn warn(cluster: &Cluster, changes: &mut [Change]) -> Result<()> {
    let concerns_learners =
        |change: &&Change| change.target.resource.group == LABYARD && change.action != Action::Create;
    let namespaces: BTreeSet<_> = changes
        .iter()
        .filter(concerns_learners)
        .filter_map(|change| change.target.namespace.clone())
        .collect();
    let mut sessions = BTreeMap::new();
    for namespace in namespaces {
        let api = Api::<DeserializeGuard<LabSession>>::namespaced(cluster.client.clone(), &namespace);
        sessions.insert(Some(namespace), cluster.list(&api, &ListParams::default()).await?.items);
    }
    for change in &mut *changes {
        let sessions = sessions.get(&change.target.namespace).map_or(&[][..], Vec::as_slice);
        change.warnings.extend(harm::warnings(change, sessions, Timestamp::now()));
    }
    let with_machines = changes.iter().filter(|change| fit::has_machines(change));
    for namespace in BTreeSet::from_iter(with_machines.map(|change| change.target.namespace.clone())) {
        let own = changes.iter_mut().filter(|change| change.target.namespace == namespace).collect();
        let sessions = sessions.get(&namespace).map_or(&[][..], Vec::as_slice);
        warn_of_room(cluster, namespace.as_deref(), own, sessions).await?;
    }
    Ok(())
}

/// `changes` and `sessions` are those of the namespace.
async fn warn_of_room(
    cluster: &Cluster,
    namespace: Option<&str>,
    changes: Vec<&mut Change>,
    sessions: &[LabSession],
) -> Result<()> {
    let read = |version, kind| as_planned(cluster, cluster::resource(version, kind), namespace, &changes);
    let (quotas, limit_ranges) = tokio::try_join!(read("v1", "ResourceQuota"), read("v1", "LimitRange"))?;
    if quotas.is_empty() && limit_ranges.is_empty() {
        return Ok(());
    }
    let labs =
        read("labyard.dev/v1", "Lab").await?.iter().filter_map(|lab| Lab::deserialize(lab).ok()).collect();
    // An instructor may not be allowed to read the settings, and most leave the standard machine as it is.
    let config = &labyard_client::read_config(&cluster.client, SYSTEM_NAMESPACE).await.unwrap_or_default();
    fit::Namespace { room: Room::new(quotas, limit_ranges), config, labs, sessions, now: Timestamp::now() }
        .warn(changes);
    Ok(())
}

/// The objects of a kind, with the specs that `changes` give them. Those that the caller may not list are left out.
async fn as_planned(
    cluster: &Cluster,
    resource: ApiResource,
    namespace: Option<&str>,
    changes: &[&mut Change],
) -> Result<Vec<Value>> {
    let live =
        match cluster.attempt(cluster.dynamic(&resource, namespace).list(&ListParams::default())).await? {
            Err(status) if status.code == 403 => Vec::new(),
            listed => cluster.accept(listed)?.items,
        };
    let mut objects: Vec<_> = live.iter().map(|object| json!(object)).collect();
    for change in changes.iter().filter(|change| change.target.kind() == (&resource.group, &resource.kind)) {
        objects.retain(|object| object["metadata"]["name"] != change.target.name);
        if change.action != Action::Destroy {
            let (metadata, status) = (json!({"name": change.target.name}), &change.live["status"]);
            objects.push(json!({"metadata": metadata, "spec": change.wanted["spec"], "status": status}));
        }
    }
    Ok(objects)
}
