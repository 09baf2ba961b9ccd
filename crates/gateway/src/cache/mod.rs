//! The watches that all requests about a namespace share. They start with the first caller who is let in there.

mod shared_read;
mod watched;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{Secret, Service};
use kube::core::{DeserializeGuard, NamespaceResourceScope};
use kube::{Api, Client, Resource, ResourceExt};
use labyard_api::{Lab, LabClass, LabSession, names};
use labyard_client::decode::{self, Undecodable};
use labyard_protocol::Agent;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;

pub use self::shared_read::SharedRead;
use self::watched::{Entry, Watched};
pub use self::watched::{Key, Subscription, Write, version};
use crate::readiness::Chosen;

/// When another namespace needs watches, those that nobody has used for this long are stopped.
const UNUSED: Duration = Duration::from_secs(3600);
/// With this many namespaces watched, the one that has gone unused for longest makes room.
const NAMESPACES: usize = 100;

/// One of Labyard's objects, as all who read it share it.
pub type Stored<K> = Result<Arc<K>, Undecodable>;

/// One of Labyard's kinds.
pub trait Kind:
    Resource<Scope = NamespaceResourceScope, DynamicType = ()>
    + Clone
    + DeserializeOwned
    + std::fmt::Debug
    + Send
    + Sync
    + 'static
{
    /// What an error calls it.
    const NOUN: &str;

    fn watched(cache: &Cache) -> &Arc<Watched<Stored<Self>>>;
}

impl Kind for Lab {
    const NOUN: &str = "lab";

    fn watched(cache: &Cache) -> &Arc<Watched<Stored<Self>>> {
        &cache.labs
    }
}

impl Kind for LabClass {
    const NOUN: &str = "class";

    fn watched(cache: &Cache) -> &Arc<Watched<Stored<Self>>> {
        &cache.classes
    }
}

impl Kind for LabSession {
    const NOUN: &str = "session";

    fn watched(cache: &Cache) -> &Arc<Watched<Stored<Self>>> {
        &cache.sessions
    }
}

pub struct Caches {
    /// It must not retry, so that a failing watch is known at once.
    client: Client,
    /// Each with the time when it was last asked for.
    namespaces: Mutex<HashMap<String, (Arc<Cache>, Instant)>>,
}

impl Caches {
    pub fn new(client: Client) -> Self {
        Self { client, namespaces: Mutex::default() }
    }

    pub fn of(&self, namespace: &str, now: Instant) -> Arc<Cache> {
        let mut namespaces = self.namespaces.lock();
        if let Some((cache, used)) = namespaces.get_mut(namespace) {
            *used = now;
            return cache.clone();
        }
        let is_held = |cache: &Arc<Cache>| Arc::strong_count(cache) > 1;
        let idle_since = namespaces.values().filter(|(cache, _)| !is_held(cache)).map(|(_, used)| *used);
        let surplus = idle_since.min().filter(|_| namespaces.len() >= NAMESPACES);
        namespaces
            .retain(|_, (cache, used)| is_held(cache) || now < *used + UNUSED && Some(*used) != surplus);
        let cache = Arc::new(Cache::start(&self.client, namespace));
        namespaces.insert(namespace.to_owned(), (cache.clone(), now));
        cache
    }
}

/// The watches stop when it is dropped.
#[derive(Default)]
pub struct Cache {
    labs: Arc<Watched<Stored<Lab>>>,
    classes: Arc<Watched<Stored<LabClass>>>,
    sessions: Arc<Watched<Stored<LabSession>>>,
    addresses: Arc<Watched<Option<IpAddr>>>,
    tokens: Arc<Watched<Option<String>>>,
    watches: JoinSet<()>,
    pub class_read: SharedRead<Arc<LabClass>>,
}

impl Cache {
    fn start(client: &Client, namespace: &str) -> Self {
        fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(at: (&Client, &str)) -> Api<K> {
            Api::namespaced(at.0.clone(), at.1)
        }
        let (mut cache, at) = (Self::default(), (client, namespace));
        let managed = || format!("{}={}", names::MANAGED_BY, names::MANAGER);
        let Self { labs, classes, sessions, addresses, tokens, watches, .. } = &mut cache;
        watches.spawn(labs.clone().follow(api(at), String::new(), |lab| by_name(stored(lab))));
        watches.spawn(classes.clone().follow(api(at), String::new(), |class| by_name(stored(class))));
        watches.spawn(sessions.clone().follow(api(at), String::new(), session_entry));
        watches.spawn(addresses.clone().follow(api(at), managed(), |service| by_name(address(service))));
        watches.spawn(tokens.clone().follow(api(at), managed(), |secret| by_name(token(secret))));
        cache
    }

    pub fn agent(&self, machine: Chosen<'_>) -> Option<Agent> {
        agent(self.addresses.get(machine.service_name()?)?, self.tokens.get(machine.vm_name()?)?)
    }

    /// Returns once sessions, classes and agents can be read without the API server.
    pub async fn wait_until_current(&self) {
        self.sessions.wait_for_version(0).await;
        self.classes.wait_for_version(0).await;
        self.addresses.wait_for_version(0).await;
        self.tokens.wait_for_version(0).await;
    }

    /// All of a user's sessions. `None` also if any session cannot be decoded, since that may be one of them.
    pub fn sessions_of(&self, user: &str) -> Option<Vec<Arc<LabSession>>> {
        self.sessions.with_key(&Key::Undecodable).filter(Vec::is_empty)?;
        Some(self.sessions.with_key(&Key::User(user.to_owned()))?.into_iter().flatten().collect())
    }

    /// Returns once no read can miss a write to the named object, whose resource is such as `labsessions`.
    pub async fn catch_up(&self, resource: &str, name: &str, write: Write) {
        if resource == LabSession::plural(&()) {
            self.sessions.catch_up(name, write).await;
        } else if resource == LabClass::plural(&()) {
            self.classes.catch_up(name, write).await;
        }
    }
}

/// Decodes an object, and drops the two parts of it that are large and that the gateway never reads.
pub fn stored<K: Kind>(object: DeserializeGuard<K>) -> Stored<K> {
    let mut object = decode::object(object)?;
    object.meta_mut().managed_fields = None;
    object.meta_mut().annotations.iter_mut().for_each(|all| drop(all.remove(names::KUBECTL_APPLIED)));
    Ok(Arc::new(object))
}

/// From what [`address`] and [`token`] have found.
pub fn agent(address: Option<IpAddr>, token: Option<String>) -> Option<Agent> {
    Some(Agent::new((address?, labyard_protocol::PORT).into(), token?))
}

/// `None` for somebody else's Service that took the name, which must not be dialled.
pub fn address(service: Service) -> Option<IpAddr> {
    service.spec.filter(|_| names::is_managed(&service.metadata))?.cluster_ip?.parse().ok()
}

/// `None` for somebody else's Secret that took the name, whose contents must not be sent.
pub fn token(secret: Secret) -> Option<String> {
    let token = secret.data.filter(|_| names::is_managed(&secret.metadata))?.remove(names::TOKEN_KEY)?;
    Some(String::from_utf8_lossy(&token.0).into_owned())
}

fn by_name<T>(value: T) -> Entry<T> {
    Entry { value, keys: Vec::new() }
}

fn session_entry(session: DeserializeGuard<LabSession>) -> Entry<Stored<LabSession>> {
    let class = session.labels().get(names::CLASS_LABEL).cloned().map(Key::Class);
    let value = stored(session);
    let user = match &value {
        Ok(session) => session.spec.user.clone().map(Key::User),
        Err(_) => Some(Key::Undecodable),
    };
    Entry { value, keys: class.into_iter().chain(user).collect() }
}
