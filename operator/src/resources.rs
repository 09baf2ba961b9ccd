//! Labyard's own resources: a cache of each kind, and the writes that go through it.

mod groups;
#[cfg(test)]
mod tests;

use std::fmt::Debug;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{ObjectMeta, Patch};
use kube::core::{DeserializeGuard, NamespaceResourceScope};
use kube::{Api, Client, Resource};
use labyard_api::{
    ConditionType, Finding, Lab, LabClass, LabPool, LabSession, ObjectName, Reason, members, names,
};
use labyard_machine::{Key, problems};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

pub use self::groups::Group;
use crate::runtime::api::{self, Error, call};
use crate::runtime::cache::{Cache, Summary};
use crate::runtime::events::{Events, Notice};
use crate::runtime::queue::{Next, Turn};

/// What Labyard's own resources have in common.
pub trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// See [`Summary::tags`].
    fn tags(&self) -> Vec<String> {
        Vec::new()
    }
}

impl Kind for Lab {}
impl Kind for LabClass {}
impl Kind for LabPool {}
impl Kind for labyard_api::LtiRegistration {}

impl Kind for LabSession {
    fn tags(&self) -> Vec<String> {
        groups::tags(self)
    }
}

/// A stored object. One that cannot be decoded is kept as such, so that it stalls no other.
pub enum Stored<K> {
    Valid(Arc<K>),
    Malformed { meta: Box<ObjectMeta>, error: String },
}

impl<K: Kind> Stored<K> {
    fn new(object: DeserializeGuard<K>) -> Self {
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
        annotations.remove(names::KUBECTL_APPLIED);
        Some(annotations).filter(|rest| !rest.is_empty())
    });
    // Decoding leaves spare capacity in each list, and a clone has none.
    Arc::new(object.clone())
}

/// The class that a session belongs to.
pub fn class_of(session: &ObjectMeta) -> Option<Key> {
    Some(Key::of(session).sibling(names::annotation(session, names::CLASS_LABEL)?))
}

impl<K: Kind> Summary for Stored<K> {
    fn tags(&self) -> Vec<String> {
        self.valid().map(|object| object.tags()).unwrap_or_default()
    }
}

/// What became of the status of a pool or a class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    Stored,
    /// It was left for a turn that allows background work.
    Deferred,
}

fn only_valid<K: Kind>(stored: &[Arc<Stored<K>>]) -> Vec<Arc<K>> {
    stored.iter().filter_map(|stored| stored.valid().cloned()).collect()
}

pub struct Store<K> {
    client: Client,
    pub cache: Arc<Cache<Stored<K>>>,
}

impl<K: Kind> Store<K> {
    pub fn new(client: &Client, namespaces: &[String]) -> Arc<Self> {
        Arc::new(Self { client: client.clone(), cache: Cache::new(namespaces).into() })
    }

    /// Keeps the cache current for as long as the future is polled.
    pub async fn watch(&self, relisted: impl Fn()) {
        self.cache.watch(&self.client, &(), None, Stored::new, relisted).await;
    }

    pub fn api(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    pub fn valid(&self, key: &Key) -> Option<Arc<K>> {
        self.cache.get(key)?.valid().cloned()
    }

    /// A namespace's objects, in order of arrival.
    pub fn valid_in(&self, namespace: &str) -> Vec<Arc<K>> {
        only_valid(&self.cache.in_namespace(namespace))
    }

    /// Caches an object that the API server has just returned.
    pub fn remember(&self, object: K) -> Arc<K> {
        let object = slim(object);
        self.cache.put(object.meta(), Arc::new(Stored::Valid(object.clone())));
        object
    }

    /// Reads an object from the API server.
    pub async fn refresh(&self, key: &Key) -> Result<Option<Arc<K>>, Error> {
        let known = self.cache.get(key);
        let object = call(format!("read {key}"), self.api(&key.namespace).get_opt(&key.name)).await?;
        if object.is_none() {
            self.cache.forget(key, |cached| known.is_some_and(|known| known.meta().uid == cached.meta().uid));
        }
        Ok(object.map(|object| self.remember(object)))
    }

    /// Makes sure that an object is as it was read, or still absent, before something is done that has no undo.
    pub async fn confirm(&self, key: &Key, read: Option<&K>) -> Result<(), Error> {
        let version = |object: Option<&K>| object.and_then(|object| object.meta().resource_version.clone());
        if version(self.refresh(key).await?.as_deref()) == version(read) { Ok(()) } else { Err(Error::Stale) }
    }

    /// Writes a status, unless the object has changed since it was read.
    pub async fn write_status<S: Serialize>(&self, object: &K, old: &S, new: &S) -> Result<Arc<K>, Error> {
        let (key, version) = (Key::of(object.meta()), object.meta().resource_version.as_deref());
        match api::patch_status(&self.api(&key.namespace), &key.name, version, old, new).await {
            Ok(written) => Ok(self.remember(written)),
            Err(error) if error.is_conflict() || error.is_not_found() => {
                self.refresh(&key).await?;
                Err(Error::Stale)
            }
            Err(error) => Err(error),
        }
    }

    /// Writes the status of a pool or a class, which is what `status` makes of the conditions with `ready` set.
    /// Does nothing if that equals `old`, and announces a new problem. A write that changes no condition is background
    /// work: in a rush of starts there would be ten a second, and a class is a large object.
    pub async fn write_ready<S: Serialize + PartialEq>(
        &self,
        events: &Events,
        object: &K,
        old: Option<(&S, &[Condition])>,
        (ready, now): (Finding, Timestamp),
        turn: Turn,
        status: impl FnOnce(Vec<Condition>) -> S,
    ) -> Result<Written, Error> {
        let (old, old_conditions) = old.unzip();
        let mut conditions = old_conditions.unwrap_or_default().to_vec();
        let notice = Notice::of_new_problem(&conditions, &ready);
        ready.set(&mut conditions, ConditionType::Ready, object.meta().generation, now);
        let can_wait = !turn.allows_background && old_conditions == Some(&conditions);
        let new = status(conditions);
        if old != Some(&new) {
            if can_wait {
                return Ok(Written::Deferred);
            }
            self.write_status(object, &old, &Some(&new)).await?;
            notice.into_iter().for_each(|notice| events.announce(object.object_ref(&()), notice));
        }
        Ok(Written::Stored)
    }

    /// Says in its status that an object cannot be decoded. Only an edit can mend that, so it is not tried again.
    pub async fn report_malformed(&self, meta: &ObjectMeta, error: &str) -> Result<Next, Error> {
        let (key, mut conditions) = (Key::of(meta), Vec::new());
        let finding = problems::invalid("The object cannot be read; mend or recreate it", &error);
        // With a fixed time, making the same write again changes nothing.
        let since = meta.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default();
        finding.set(&mut conditions, ConditionType::Ready, meta.generation, since);
        let patch = Patch::Merge(json!({"status": {"conditions": conditions}}));
        let api = Api::<DeserializeGuard<K>>::namespaced(self.client.clone(), &key.namespace);
        call("write the status", api.patch_status(&key.name, &api::patch_params(), &patch)).await?;
        Ok(Next::NEVER)
    }
}

impl Store<LabSession> {
    pub fn find(&self, group: Group<'_>) -> Vec<Arc<LabSession>> {
        only_valid(&self.cache.tagged(&group.tag()))
    }

    /// A namespace's [live](Group::Live) sessions and those with these names, in order of arrival.
    pub fn live_and<'a>(
        &self,
        namespace: &str,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Vec<Arc<LabSession>> {
        only_valid(&self.cache.select(namespace, &[Group::Live(namespace).tag()], names))
    }

    /// The other sessions of the same learner's work, in order of arrival.
    pub fn relatives_of(&self, session: &LabSession) -> Vec<Arc<LabSession>> {
        let (key, predecessor) = (Key::of(&session.metadata), session.predecessor().map(ObjectName::as_str));
        let tags = match class_of(&session.metadata) {
            Some(class) => vec![Group::Member(&class, session.spec.user.as_deref()).tag()],
            None => (predecessor.into_iter().chain([&*key.name]))
                .map(|name| Group::Successors(&key.sibling(name)).tag())
                .collect(),
        };
        let mut others = only_valid(&self.cache.select(&key.namespace, &tags, predecessor));
        others.retain(|other| {
            other.metadata.uid != session.metadata.uid && members::are_related(session, other)
        });
        others
    }
}

impl Store<Lab> {
    /// The Lab that an object names, or why it cannot be had.
    pub fn named(&self, namespace: &str, name: Option<&ObjectName>) -> Result<Option<Arc<Lab>>, Finding> {
        let Some(name) = name else { return Ok(None) };
        match self.cache.get(&Key::new(namespace, name.as_str())).as_deref() {
            Some(Stored::Valid(lab)) => Ok(Some(lab.clone())),
            Some(Stored::Malformed { error, .. }) => {
                Err(problems::invalid(&format!("Mend the Lab {name}"), error))
            }
            None => Err(Finding::no(
                Reason::LabNotFound,
                format!(
                    "There is no Lab {name} in the namespace {namespace}. Apply it, and this carries on by itself."
                ),
            )),
        }
    }
}

/// A count, as a status holds it.
pub fn count(count: usize) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}
