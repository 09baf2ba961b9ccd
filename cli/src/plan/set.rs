//! Named sets. Membership is marked on the objects themselves, so there is no record to lose or to lock.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube::api::{ApiResource, ListParams};
use kube::core::GroupVersion;
use labyard_api::names;
use serde_json::{Value, json};

use super::execute::Writer;
use super::{PARALLEL, Target};
use crate::cluster::Cluster;
use crate::output;

/// Finds the members.
const LABEL: &str = "labyard.dev/set";
/// Proves them: it names the set and the object, so a copy of a member, labels and all, is not one.
const PROOF: &str = "labyard.dev/set-member";

/// Sets of one name in two namespaces are two sets.
#[derive(Clone, Copy)]
pub struct Set<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

/// Marks `wanted` for `set`, or else for the set that `live` is in. Returns why it may not be, if so.
pub fn enrol(set: Option<Set<'_>>, target: &Target, wanted: &mut Value, live: &Value) -> Option<String> {
    let current = Set::of(target, live);
    let member_of = current.or(set).filter(|_| !target.holds_others() && !target.is_blob_part())?;
    wanted["metadata"]["labels"][LABEL] = json!(names::label_value(member_of.name));
    wanted["metadata"]["annotations"][PROOF] = json!(member_of.proof(target));
    let Set { namespace, name } = member_of;
    set.filter(|set| (set.namespace, set.name) != (namespace, name)).map(|_| {
        format!(
            "it is in the set {name} of namespace {namespace}; to move it, remove its label {LABEL} first"
        )
    })
}

impl<'a> Set<'a> {
    fn proof(self, target: &Target) -> String {
        format!("{}/{}/{}", self.namespace, self.name, names::hash(&target.identity()))
    }

    fn of(target: &Target, live: &'a Value) -> Option<Self> {
        let proof = live["metadata"]["annotations"][PROOF].as_str()?;
        let mut parts = proof.split('/');
        let set = Self { namespace: parts.next()?, name: parts.next()? };
        (set.proof(target) == proof && live["metadata"]["labels"][LABEL] == names::label_value(set.name))
            .then_some(set)
    }

    /// The members that are not among `kept`, as they are now.
    pub async fn abandoned(self, cluster: &Cluster, kept: &[Target]) -> Result<Vec<(Target, Value)>> {
        let namespaces: BTreeSet<&str> =
            kept.iter().filter_map(|target| target.namespace.as_deref()).chain([self.namespace]).collect();
        let searches = stream::iter(resources(cluster).await?)
            .map(|resource| self.labelled(cluster, resource, &namespaces));
        let found: Vec<_> = searches.buffered(PARALLEL).try_collect().await?;
        if found.iter().any(|(_, is_complete)| !is_complete) {
            output::note(
                "You may not list every kind everywhere, so members of the set that you cannot see are left alone.",
            );
        }
        let kept: BTreeSet<_> = kept.iter().map(Target::identity).collect();
        let mut abandoned = Vec::new();
        for target in found
            .into_iter()
            .flat_map(|(targets, _)| targets)
            .filter(|target| !kept.contains(&target.identity()))
        {
            let live = Writer { cluster, target: &target, dry_run: true }.read().await?;
            let is_member = Set::of(&target, &live)
                .is_some_and(|set| (set.namespace, set.name) == (self.namespace, self.name));
            if is_member && live["metadata"]["deletionTimestamp"].is_null() && !target.holds_others() {
                abandoned.push((target, live));
            }
        }
        Ok(abandoned)
    }

    /// Looks in the whole cluster, or failing permission in `namespaces`. Also returns whether it saw everything.
    async fn labelled(
        self,
        cluster: &Cluster,
        (resource, is_namespaced): (ApiResource, bool),
        namespaces: &BTreeSet<&str>,
    ) -> Result<(Vec<Target>, bool)> {
        let params = ListParams::default().labels(&format!("{LABEL}={}", names::label_value(self.name)));
        let target = |namespace, name| Target { resource: resource.clone(), namespace, name };
        let mut found = Vec::new();
        for scope in [None]
            .into_iter()
            .chain(namespaces.iter().filter(|_| is_namespaced).map(|name| Some(name.to_string())))
        {
            match cluster
                .attempt(target(scope.clone(), String::new()).api(cluster).list_metadata(&params))
                .await?
            {
                Ok(list) => {
                    found.extend(
                        list.into_iter()
                            .filter_map(|item| Some(target(item.metadata.namespace, item.metadata.name?))),
                    );
                    if scope.is_none() {
                        return Ok((found, true));
                    }
                }
                Err(status) if status.code == 403 => {}
                // Its definition has just been deleted.
                Err(status) if status.code == 404 => return Ok((found, true)),
                Err(status) => return Err(cluster.explain(kube::Error::Api(status))),
            }
        }
        Ok((found, false))
    }
}

/// The resources of one `group/version`, or none if the cluster does not serve it.
pub async fn served(cluster: &Cluster, api_version: &str) -> Result<Vec<APIResource>> {
    let reply = match api_version.contains('/') {
        true => cluster.attempt(cluster.client.list_api_group_resources(api_version)).await?,
        false => cluster.attempt(cluster.client.list_core_api_resources(api_version)).await?,
    };
    match reply {
        Ok(list) => Ok(list.resources.into_iter().filter(|resource| !resource.name.contains('/')).collect()),
        Err(status) if status.code == 404 => Ok(Vec::new()),
        Err(status) if status.code == 503 => {
            output::note(format!("The cluster's API {api_version} is down, so its objects are left alone."));
            Ok(Vec::new())
        }
        Err(status) => Err(cluster.explain(kube::Error::Api(status))),
    }
}

/// Every kind that a set could hold, in one version each, and whether it is namespaced.
async fn resources(cluster: &Cluster) -> Result<Vec<(ApiResource, bool)>> {
    let groups = cluster.call(cluster.client.list_api_groups()).await?.groups;
    let versions = groups.into_iter().flat_map(|group| group.versions).map(|version| version.group_version);
    let (mut resources, mut seen) = (Vec::new(), BTreeSet::new());
    for api_version in ["v1".to_owned()].into_iter().chain(versions) {
        let version: GroupVersion = api_version.parse()?;
        for served in served(cluster, &api_version).await? {
            let is_managed =
                ["list", "patch", "delete"].iter().all(|verb| served.verbs.iter().any(|own| own == verb));
            if is_managed
                && served.kind != "Event"
                && seen.insert((version.group.clone(), served.kind.clone()))
            {
                let kind = version.clone().with_kind(&served.kind);
                resources.push((ApiResource::from_gvk_with_plural(&kind, &served.name), served.namespaced));
            }
        }
    }
    Ok(resources)
}
