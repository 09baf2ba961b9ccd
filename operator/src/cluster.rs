//! The leader's view of the cluster, and its writes, each of which goes through that view.

use std::sync::Arc;
use std::time::Duration;

use kube::api::{DeleteParams, DynamicObject, ObjectMeta, Patch, Preconditions};
use kube::core::{DeserializeGuard, NamespaceResourceScope};
use kube::{Api, Client, Resource};
use labyard_api::{
    Config, Finding, Lab, LabClass, LabPool, LabSession, ObjectName, OwnedKind, Reason, names,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::mpsc;

use crate::guest::Guests;
use crate::machine::diagnose;
use crate::machine::live::{Instance, Live};
use crate::metrics::Metrics;
use crate::runtime::Key;
use crate::runtime::api::{self, Error, call};
use crate::runtime::cache::{Cache, Summary, Synced};
use crate::runtime::events::Events;
use crate::runtime::queue::Queue;
use crate::site::Site;
use crate::{build, class, pool, session};

pub const OWNED_KINDS: [OwnedKind; 5] = [
    OwnedKind::NetworkPolicy,
    OwnedKind::PersistentVolumeClaim,
    OwnedKind::Secret,
    OwnedKind::Service,
    OwnedKind::VirtualMachine,
];

/// Pools and classes look at all their members at once, so a rush of changes is taken together.
pub const BATCH: Duration = Duration::from_millis(100);

pub struct Cluster {
    pub client: Client,
    pub site: Arc<Site>,
    pub labs: Cache<Stored<Lab>>,
    pub sessions: Cache<Stored<LabSession>>,
    pub pools: Cache<Stored<LabPool>>,
    pub classes: Cache<Stored<LabClass>>,
    pub instances: Cache<Instance>,
    owned: [Cache<Live>; OWNED_KINDS.len()],
    pub queues: Queues,
    pub guests: Guests,
    pub events: Events,
    pub metrics: Metrics,
    pub session_memory: session::Memory,
    pub pool_memory: pool::Memory,
}

pub struct Queues {
    pub sessions: Queue,
    pub pools: Queue,
    /// Keyed by VM.
    pub spares: Queue,
    pub classes: Queue,
    /// One for each of the configured webhooks, keyed by session.
    pub webhooks: Vec<Queue>,
}

impl Queues {
    fn new(config: &Config) -> Self {
        Self {
            sessions: Queue::new("sessions"),
            pools: Queue::new("pools"),
            spares: Queue::new("spares"),
            classes: Queue::new("classes"),
            webhooks: config
                .webhooks
                .iter()
                .map(|webhook| Queue::new(&format!("webhook/{}", webhook.name)))
                .collect(),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Queue> {
        [&self.sessions, &self.pools, &self.spares, &self.classes].into_iter().chain(&self.webhooks)
    }
}

/// One of Labyard's own resources. One that cannot be read is kept as such, so that it stalls nothing else.
pub enum Stored<K> {
    Valid(Arc<K>),
    Malformed { meta: Box<ObjectMeta>, error: String },
}

/// What Labyard's own resources have in common.
pub trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + std::fmt::Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    fn cache(cluster: &Cluster) -> &Cache<Stored<Self>>;
}

macro_rules! kinds {
    ($($kind:ty => $cache:ident),*) => {$(
        impl Kind for $kind {
            fn cache(cluster: &Cluster) -> &Cache<Stored<Self>> {
                &cluster.$cache
            }
        }
    )*};
}
kinds!(Lab => labs, LabSession => sessions, LabPool => pools, LabClass => classes);

impl<K: Kind> Stored<K> {
    pub fn new(object: DeserializeGuard<K>) -> Self {
        match object.0 {
            Ok(object) => Self::Valid(slim(object)),
            Err(invalid) => Self::Malformed { meta: invalid.metadata.into(), error: invalid.error },
        }
    }

    pub fn valid(&self) -> Option<&Arc<K>> {
        if let Self::Valid(object) = self { Some(object) } else { None }
    }

    pub fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Valid(object) => object.meta(),
            Self::Malformed { meta, .. } => meta,
        }
    }
}

/// Drops the two parts of an object that are often larger than the rest.
fn slim<K: Kind>(mut object: K) -> Arc<K> {
    let meta = object.meta_mut();
    meta.managed_fields = None;
    meta.annotations = meta.annotations.take().and_then(|mut annotations| {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        Some(annotations).filter(|rest| !rest.is_empty())
    });
    Arc::new(object)
}

impl<K: Kind> Summary for Stored<K> {
    fn tags(&self) -> Vec<String> {
        class::of(self.meta()).iter().map(class::members_tag).collect()
    }
}

impl Cluster {
    /// `guest_changes` receives the VMs whose guest has said something new.
    pub fn new(
        client: Client,
        site: Arc<Site>,
        metrics: Metrics,
        guest_changes: mpsc::UnboundedSender<Key>,
    ) -> Self {
        let namespaces = &site.config.namespaces;
        Self {
            client,
            site: site.clone(),
            metrics,
            labs: Cache::new(namespaces),
            sessions: Cache::new(namespaces),
            pools: Cache::new(namespaces),
            classes: Cache::new(namespaces),
            instances: Cache::new(namespaces),
            owned: OWNED_KINDS.map(|_| Cache::new(namespaces)),
            queues: Queues::new(&site.config),
            guests: Guests::new(guest_changes),
            events: Events::default(),
            session_memory: session::Memory::default(),
            pool_memory: pool::Memory::default(),
        }
    }

    pub fn owned(&self, kind: OwnedKind) -> &Cache<Live> {
        &self.owned[kind as usize]
    }

    pub fn vms(&self) -> &Cache<Live> {
        self.owned(OwnedKind::VirtualMachine)
    }

    pub fn has_kubevirt(&self) -> bool {
        [self.vms().synced(), self.instances.synced()] == [Synced::Yes; 2]
    }

    /// An intact Secret has the last word, so that guests outlive the loss of the operator's key.
    pub fn token(&self, vm: &Key) -> String {
        let stored = self.owned(OwnedKind::Secret).get(vm);
        stored.as_deref().and_then(Live::token).map_or_else(|| self.site.token(vm), str::to_owned)
    }

    /// Queues the session or pool that holds the VM of this name.
    pub fn wake_holder(&self, vm: &Key) {
        if let Some(vm) = self.vms().get(vm) {
            self.wake_owner(&vm);
        }
    }

    pub fn wake_owner(&self, vm: &Live) {
        let Some(owner) = &vm.owner else { return };
        match &*owner.kind {
            "LabSession" => self.queues.sessions.add(vm.key.sibling(&owner.name)),
            "LabPool" => {
                self.queues.spares.add(vm.key.clone());
                self.queues.pools.add_after(vm.key.sibling(&owner.name), BATCH);
            }
            _ => {}
        }
    }

    pub fn valid<K: Kind>(&self, key: &Key) -> Option<Arc<K>> {
        K::cache(self).get(key)?.valid().cloned()
    }

    /// The Lab that an object names, or why it cannot be had.
    pub fn lab(&self, namespace: &str, name: Option<&ObjectName>) -> Result<Option<Arc<Lab>>, Finding> {
        let Some(name) = name else { return Ok(None) };
        match self.labs.get(&Key::new(namespace, name.as_str())).as_deref() {
            Some(Stored::Valid(lab)) => Ok(Some(lab.clone())),
            Some(Stored::Malformed { error, .. }) => {
                Err(diagnose::invalid(&format!("Mend the Lab {name}"), error))
            }
            None => Err(Finding::no(
                Reason::LabNotFound,
                format!(
                    "There is no Lab {name} in the namespace {namespace}. Apply it, and this carries on by itself."
                ),
            )),
        }
    }

    pub fn api<K: Kind>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// Takes in one of our resources that the API server has just returned.
    pub fn remember<K: Kind>(&self, object: K) -> Arc<K> {
        let object = slim(object);
        K::cache(self).put(object.meta(), Arc::new(Stored::Valid(object.clone())));
        object
    }

    /// Reads one of our resources afresh.
    pub async fn refresh<K: Kind>(&self, key: &Key) -> Result<Option<Arc<K>>, Error> {
        let known = K::cache(self).get(key);
        let object = call(format!("read {key}"), self.api::<K>(&key.namespace).get_opt(&key.name)).await?;
        if object.is_none() {
            K::cache(self)
                .forget(key, |cached| known.is_some_and(|known| known.meta().uid == cached.meta().uid));
        }
        Ok(object.map(|object| self.remember(object)))
    }

    /// Writes a status, unless the object has changed since it was read.
    pub async fn write_status<K: Kind, S: Serialize>(
        &self,
        object: &K,
        old: &S,
        new: &S,
    ) -> Result<Arc<K>, Error> {
        let (key, version) = (Key::of(object.meta()), object.meta().resource_version.as_deref());
        match api::patch_status(&self.api::<K>(&key.namespace), &key.name, version, old, new).await {
            Ok(written) => Ok(self.remember(written)),
            Err(error) if error.is_conflict() || error.is_not_found() => {
                self.refresh::<K>(&key).await?;
                Err(Error::Stale)
            }
            Err(error) => Err(error),
        }
    }

    fn owned_api(&self, kind: OwnedKind, key: &Key) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &key.namespace, &build::resource(kind))
    }

    fn take_in(&self, kind: OwnedKind, object: &DynamicObject) -> Arc<Live> {
        let live = Arc::new(Live::new(kind, object));
        // Without our label, no watch would ever take the object out again.
        if names::is_managed(&object.metadata) {
            self.owned(kind).put(&object.metadata, live.clone());
        }
        live
    }

    /// Reads an object afresh, whether or not it carries our label.
    pub async fn fetch(&self, kind: OwnedKind, key: &Key) -> Result<Option<Arc<Live>>, Error> {
        let known = self.owned(kind).get(key);
        let object =
            call(format!("read {kind:?} {key}"), self.owned_api(kind, key).get_opt(&key.name)).await?;
        if object.is_none() {
            self.owned(kind).forget(key, |cached| known.is_some_and(|known| known.uid == cached.uid));
        }
        Ok(object.map(|object| self.take_in(kind, &object)))
    }

    pub async fn create(&self, kind: OwnedKind, key: &Key, object: &Value) -> Result<Arc<Live>, Error> {
        let request = async {
            let object = serde_json::from_value(object.clone()).map_err(kube::Error::SerdeError)?;
            self.owned_api(kind, key).create(&api::post_params(), &object).await
        };
        Ok(self.take_in(kind, &call(format!("create {kind:?} {key}"), request).await?))
    }

    pub async fn patch(&self, kind: OwnedKind, key: &Key, patch: &Value) -> Result<Arc<Live>, Error> {
        let request = async {
            self.owned_api(kind, key).patch(&key.name, &api::patch_params(), &Patch::Merge(patch)).await
        };
        Ok(self.take_in(kind, &call(format!("patch {kind:?} {key}"), request).await?))
    }

    /// Deletes this very object; with `if_unchanged`, only if nobody has touched or claimed it since it was read.
    pub async fn delete(&self, kind: OwnedKind, live: &Live, if_unchanged: bool) -> Result<(), Error> {
        let key = &live.key;
        let preconditions = Preconditions {
            uid: Some(live.uid.clone()),
            resource_version: if_unchanged.then(|| live.version.clone()),
        };
        let params = DeleteParams::background().preconditions(preconditions);
        let reply =
            call(format!("delete {kind:?} {key}"), self.owned_api(kind, key).delete(&key.name, &params))
                .await;
        match reply.map(|reply| {
            reply.left().filter(|object| object.metadata.finalizers.iter().flatten().count() > 0)
        }) {
            Ok(Some(terminating)) => drop(self.take_in(kind, &terminating)),
            Ok(None) => self.owned(kind).forget(key, |cached| cached.uid == live.uid),
            Err(error) if error.is_not_found() => {
                self.owned(kind).forget(key, |cached| cached.uid == live.uid)
            }
            Err(error) if error.is_conflict() => {
                self.fetch(kind, key).await?;
                return Err(Error::Stale);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
