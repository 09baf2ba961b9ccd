//! The caches of machines' objects, and the writes that go through them.

use std::fmt::Debug;
use std::sync::Arc;

use futures::future::join_all;
use kube::api::{DeleteParams, DynamicObject, ListParams, PartialObjectMeta, Patch, Preconditions};
use kube::core::NamespaceResourceScope;
use kube::{Api, Client, Resource};
use labyard_api::{OwnedKind, names};
use labyard_machine::objects::{KINDS, Object, resource};
use labyard_machine::observed::{Instance, Meta, ObservedObject, Vm};
use labyard_machine::{Key, kubevirt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::runtime::api::{self, Error, call};
use crate::runtime::cache::{Cache, Summary, Synced};

/// The ways in which VMs are looked up.
pub enum Index<'a> {
    /// By the UID of their session or pool.
    Owner(&'a str),
    /// The VMs of every session that has had this name as its label.
    SessionLabel {
        namespace: &'a str,
        label: &'a str,
    },
    Spares {
        namespace: &'a str,
        fingerprint: &'a str,
    },
}

impl Index<'_> {
    fn tag(&self) -> String {
        match self {
            Self::Owner(uid) => format!("owner {uid}"),
            Self::SessionLabel { namespace, label } => format!("session {namespace} {label}"),
            Self::Spares { namespace, fingerprint } => format!("spare {namespace} {fingerprint}"),
        }
    }
}

impl Summary for ObservedObject {
    fn tags(&self) -> Vec<String> {
        let Some(vm) = self.vm() else {
            let keeper = self.meta.owner_of_kind("LabSession");
            return keeper.iter().map(|session| Index::Owner(&session.uid).tag()).collect();
        };
        let namespace = &self.meta.key.namespace;
        let indexes = [
            self.meta.owner.as_ref().map(|owner| Index::Owner(&owner.uid)),
            vm.session_label.as_ref().map(|label| Index::SessionLabel { namespace, label }),
            vm.fingerprint.as_ref().map(|fingerprint| Index::Spares { namespace, fingerprint }),
        ];
        indexes.iter().flatten().map(Index::tag).collect()
    }
}

impl Summary for Instance {}

pub struct Objects {
    client: Client,
    caches: [Arc<Cache<ObservedObject>>; KINDS.len()],
    pub instances: Arc<Cache<Instance>>,
}

impl Objects {
    pub fn new(client: &Client, namespaces: &[String]) -> Self {
        let caches = KINDS.map(|_| Cache::new(namespaces).into());
        Self { client: client.clone(), caches, instances: Cache::new(namespaces).into() }
    }

    /// Keeps the caches current for as long as the future is polled.
    pub async fn watch(&self, relisted: impl Fn() + Copy) {
        let (resources, ours) = (KINDS.map(resource), Some(names::MANAGED));
        let owned = KINDS.map(|kind| {
            let summarize = move |object: DynamicObject| ObservedObject::new(kind, &object);
            self.cache(kind).watch(&self.client, &resources[kind as usize], ours, summarize, relisted)
        });
        let instances = kubevirt::instances();
        let summarize = |found: PartialObjectMeta<DynamicObject>| Instance::new(&found.metadata);
        tokio::join!(
            join_all(owned),
            self.instances.watch(&self.client, &instances, ours, summarize, relisted)
        );
    }

    pub fn cache(&self, kind: OwnedKind) -> &Arc<Cache<ObservedObject>> {
        &self.caches[kind as usize]
    }

    pub fn vms(&self) -> &Cache<ObservedObject> {
        self.cache(OwnedKind::VirtualMachine)
    }

    pub fn vm(&self, key: &Key) -> Option<Arc<Vm>> {
        self.vms().get(key)?.vm().cloned()
    }

    pub fn vms_by(&self, index: Index<'_>) -> Vec<Arc<Vm>> {
        self.vms().tagged(&index.tag()).iter().filter_map(|object| object.vm().cloned()).collect()
    }

    pub fn vms_in(&self, namespace: &str) -> Vec<Arc<Vm>> {
        self.vms().in_namespace(namespace).iter().filter_map(|object| object.vm().cloned()).collect()
    }

    pub fn disk(&self, key: &Key) -> Option<Arc<Meta>> {
        Some(self.cache(OwnedKind::PersistentVolumeClaim).get(key)?.meta.clone())
    }

    /// The volume claims that the session with this UID owns itself, and not through a VM.
    pub fn disks_kept_by(&self, uid: &str) -> Vec<Arc<Meta>> {
        let claims = self.cache(OwnedKind::PersistentVolumeClaim).tagged(&Index::Owner(uid).tag());
        claims.iter().map(|claim| claim.meta.clone()).filter(|claim| !claim.is_terminating).collect()
    }

    /// Whether a disk is about to go with its VM.
    pub fn has_departing_disk(&self, namespace: &str) -> bool {
        let claims = self.cache(OwnedKind::PersistentVolumeClaim).in_namespace(namespace);
        let mut of_vms = claims.iter().filter(|claim| claim.meta.owner_of_kind("VirtualMachine").is_some());
        of_vms.any(|claim| self.vm(&claim.meta.key).is_none_or(|vm| vm.meta.is_terminating))
    }

    /// A namespace's ResourceQuotas or LimitRanges, which are read only when a session of several machines starts.
    pub async fn list<K>(&self, namespace: &str) -> Result<Vec<Value>, Error>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
            + Clone
            + Debug
            + Serialize
            + DeserializeOwned,
    {
        let api = Api::<K>::namespaced(self.client.clone(), namespace);
        let listed = call(format!("list {}", K::plural(&())), api.list(&ListParams::default())).await?;
        Ok(listed.items.iter().map(|object| json!(object)).collect())
    }

    pub fn has_kubevirt(&self, namespace: &str) -> bool {
        [self.vms().synced(namespace).0, self.instances.synced(namespace).0] == [Synced::Yes; 2]
    }

    fn api(&self, kind: OwnedKind, key: &Key) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &key.namespace, &resource(kind))
    }

    fn remember(&self, kind: OwnedKind, object: &DynamicObject) -> Arc<ObservedObject> {
        let observed = Arc::new(ObservedObject::new(kind, object));
        // The watch does not see an object without our label, so it would never take it out of the cache again.
        if names::is_managed(&object.metadata) {
            self.cache(kind).put(&object.metadata, observed.clone());
        }
        observed
    }

    /// Reads an object from the API server, whether or not it carries our label.
    pub async fn fetch(&self, kind: OwnedKind, key: &Key) -> Result<Option<Arc<ObservedObject>>, Error> {
        let known = self.cache(kind).get(key);
        let object = call(format!("read {kind:?} {key}"), self.api(kind, key).get_opt(&key.name)).await?;
        if object.is_none() {
            self.cache(kind)
                .forget(key, |cached| known.is_some_and(|known| known.meta.uid == cached.meta.uid));
        }
        Ok(object.map(|object| self.remember(kind, &object)))
    }

    pub async fn create(&self, object: &Object) -> Result<Arc<ObservedObject>, Error> {
        let (kind, key) = (object.kind, &object.key());
        let request = async {
            let object = serde_json::from_value(object.to_json()).map_err(kube::Error::SerdeError)?;
            self.api(kind, key).create(&api::post_params(), &object).await
        };
        Ok(self.remember(kind, &call(format!("create {kind:?} {key}"), request).await?))
    }

    pub async fn patch(
        &self,
        kind: OwnedKind,
        key: &Key,
        patch: &Value,
    ) -> Result<Arc<ObservedObject>, Error> {
        let request =
            async { self.api(kind, key).patch(&key.name, &api::patch_params(), &Patch::Merge(patch)).await };
        Ok(self.remember(kind, &call(format!("patch {kind:?} {key}"), request).await?))
    }

    /// Turns a write that lost a race into [`Error::Stale`], once the cache has the object that won.
    pub async fn or_stale<T>(
        &self,
        kind: OwnedKind,
        key: &Key,
        result: Result<T, Error>,
    ) -> Result<T, Error> {
        match result {
            Err(error) if error.is_conflict() || error.is_not_found() => {
                self.fetch(kind, key).await?;
                Err(Error::Stale)
            }
            result => result,
        }
    }

    /// Deletes this very object; with `if_unchanged`, only if nobody has changed or claimed it since it was read.
    pub async fn delete(&self, kind: OwnedKind, meta: &Meta, if_unchanged: bool) -> Result<(), Error> {
        let key = &meta.key;
        let preconditions = Preconditions {
            uid: Some(meta.uid.clone()),
            resource_version: if_unchanged.then(|| meta.version.clone()),
        };
        let params = DeleteParams::background().preconditions(preconditions);
        let remains = match call(
            format!("delete {kind:?} {key}"),
            self.api(kind, key).delete(&key.name, &params),
        )
        .await
        {
            Err(error) if error.is_not_found() => None,
            reply => self.or_stale(kind, key, reply).await?.left(),
        };
        match remains.filter(|object| object.metadata.finalizers.iter().flatten().count() > 0) {
            Some(terminating) => drop(self.remember(kind, &terminating)),
            None => self.cache(kind).forget(key, |cached| cached.meta.uid == meta.uid),
        }
        Ok(())
    }
}
