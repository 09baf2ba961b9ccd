//! What a replica remembers of registrations. Anybody can name one, so callers share every read, and none starts a watch.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::core::DeserializeGuard;
use labyard_api::{Config, LtiPlatform, LtiRegistration, ObjectName, Origin};
use labyard_client::{Sessions, decode};
use labyard_lti::Addresses;
use labyard_lti::http::{Fetcher, Request};
use labyard_lti::keys::{KeyError, ToolKeys};
use labyard_lti::launch::PlatformKeys;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::class::Joining;
use super::page::{Reason, Refusal};
use super::spent::Copies;
use crate::api::{CALL_TIME, Clients, Connection, Share, call};
use crate::cache::SharedRead;
use crate::limits::{Expires, Quotas};
use crate::problem::Error;
use crate::store::Store;
use crate::{Gateway, routes};

/// How long an edit of a registration or its keys can go unnoticed.
const FRESH: Duration = Duration::from_secs(2);
/// How long a platform's keys are used without asking again, and how long while it does not answer.
const KEYS_FRESH: Duration = Duration::from_secs(600);
const KEYS_USABLE: Duration = Duration::from_secs(3600);
/// The least time between two fetches of one platform's keys.
const KEYS_PAUSE: Duration = Duration::from_secs(1);
/// Calls to the API server at one time for one registration, and for all names that are not known to be one.
const CALLS: usize = 32;
const UNKNOWN_CALLS: usize = 4;

pub struct Directory {
    pub fetcher: Fetcher,
    pub(super) joining: Quotas<(String, String), Joining>,
    pub(super) copies: Quotas<(String, String), Copies>,
    entries: Quotas<(ObjectName, ObjectName), Entry>,
    share: Arc<Share>,
    unknown_turns: Arc<Semaphore>,
}

impl Directory {
    pub fn new(clients: Clients, config: &Config) -> Self {
        Self {
            fetcher: Fetcher::new(config),
            joining: Quotas::default(),
            copies: Quotas::default(),
            entries: Quotas::default(),
            share: Share::new(clients),
            unknown_turns: Arc::new(Semaphore::new(UNKNOWN_CALLS)),
        }
    }

    fn connection(&self, turns: &Arc<Semaphore>) -> Connection {
        Connection { share: self.share.clone(), own_turns: turns.clone(), cache: None }
    }
}

/// A value, with when it was last read well.
struct Remembered<T> {
    latest: Mutex<Option<(Instant, Arc<T>)>>,
    reads: SharedRead<Result<Arc<T>, Refusal>>,
}

impl<T> Default for Remembered<T> {
    fn default() -> Self {
        Self { latest: Mutex::new(None), reads: SharedRead::default() }
    }
}

impl<T> Remembered<T> {
    fn within(&self, age: Duration) -> Option<Arc<T>> {
        self.latest.lock().clone().filter(|(read_at, _)| read_at.elapsed() < age).map(|(_, value)| value)
    }

    /// A failure is shared too, or all who wait would sit through it in turn.
    async fn read(&self, read: impl Future<Output = Result<T, Refusal>>) -> Result<Arc<T>, Refusal> {
        let remember = async {
            let value = read.await.map(Arc::new);
            if let Ok(value) = &value {
                *self.latest.lock() = Some((Instant::now(), value.clone()));
            }
            Ok::<_, Refusal>(value)
        };
        self.reads.get("", remember).await?
    }
}

struct Entry {
    turns: Arc<Semaphore>,
    registration: Remembered<LtiRegistration>,
    tool_keys: Remembered<ToolKeys>,
    /// With the URL that they came from.
    platform_keys: Remembered<(String, Arc<PlatformKeys>)>,
    next_fetch: Mutex<Instant>,
}

impl Expires for Entry {
    fn has_expired(&self, _: Instant) -> bool {
        self.registration.within(KEYS_USABLE).is_none()
    }
}

/// The registration that a request's path names. It says nothing of who is calling.
pub struct Platform {
    pub namespace: ObjectName,
    pub name: ObjectName,
    pub registration: Arc<LtiRegistration>,
    origin: Origin,
    connection: Connection,
    entry: Arc<Entry>,
}

impl FromRequestParts<Arc<Gateway>> for Platform {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, Refusal> {
        #[derive(Deserialize)]
        struct Named {
            ns: ObjectName,
            name: ObjectName,
        }
        let unknown = || Reason::NotRegistered.because("this address names no LtiRegistration");
        let (directory, watched) = (&gateway.lti, &gateway.config.namespaces);
        let Path(Named { ns, name }) = Path::from_request_parts(parts, &()).await.map_err(|_| unknown())?;
        if !watched.is_empty() && watched.iter().all(|watched| watched != ns.as_str()) {
            return Err(unknown());
        }
        let entry = directory.entries.of((ns.clone(), name.clone()), Instant::now(), || Entry {
            turns: Arc::new(Semaphore::new(CALLS)),
            registration: Remembered::default(),
            tool_keys: Remembered::default(),
            platform_keys: Remembered::default(),
            next_fetch: Mutex::new(Instant::now()),
        });
        let read = async || {
            let turns =
                if entry.has_expired(Instant::now()) { &directory.unknown_turns } else { &entry.turns };
            let api = Api::<DeserializeGuard<LtiRegistration>>::namespaced(
                directory.connection(turns).client(),
                ns.as_str(),
            );
            Ok(decode::object(call(api.get_opt(name.as_str())).await?.ok_or_else(unknown)?)
                .map_err(Error::from)?)
        };
        // One that is being set up is about to change.
        let is_settled =
            |it: &Arc<LtiRegistration>| it.spec.platform.is_some() && it.spec.invitation.is_none();
        let registration = match entry.registration.within(FRESH).filter(is_settled) {
            Some(registration) => registration,
            None => entry.registration.read(read()).await?,
        };
        let origin = routes::origin(&parts.headers, &gateway.config.links)?;
        Ok(Self {
            namespace: ns,
            name,
            registration,
            origin,
            connection: directory.connection(&entry.turns),
            entry,
        })
    }
}

impl Platform {
    pub fn values(&self) -> Result<&LtiPlatform, Refusal> {
        let values = self.registration.spec.platform.as_ref();
        values
            .ok_or_else(|| Reason::NotRegistered.because("this registration's invitation has not been used"))
    }

    /// As its routes end.
    pub fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn addresses(&self) -> Addresses {
        Addresses::new(&self.origin, self.namespace.as_str(), self.name.as_str())
    }

    /// For writing the registration itself.
    pub fn client(&self) -> Sessions {
        let connection = &self.connection;
        Sessions::new(
            connection.client(),
            connection.client_without_retries(),
            self.namespace.as_str(),
            CALL_TIME,
        )
    }

    /// For a caller whom the platform has vouched for, since it starts watches in the namespace.
    pub fn store(&self, gateway: &Gateway) -> Store {
        let namespace = self.namespace.as_str();
        Store::new(
            self.connection.clone(),
            gateway.access.cache(namespace),
            namespace,
            gateway.shutdown.begun.clone(),
        )
    }

    pub async fn tool_keys(&self) -> Result<Arc<ToolKeys>, Refusal> {
        let read = async {
            let secrets = Api::<Secret>::namespaced(self.connection.client(), self.namespace.as_str());
            let keys =
                call(secrets.get_opt(&self.registration.key_secret())).await?.as_ref().map(ToolKeys::of);
            Ok(keys.filter(|keys| !keys.is_empty()).ok_or(KeyError::Missing)?)
        };
        match self.entry.tool_keys.within(FRESH) {
            Some(keys) => Ok(keys),
            None => self.entry.tool_keys.read(read).await,
        }
    }

    /// The platform's keys, if they were fetched lately.
    pub fn recent_keys(&self) -> Option<Arc<PlatformKeys>> {
        self.keys_within(KEYS_FRESH)
    }

    fn keys_within(&self, age: Duration) -> Option<Arc<PlatformKeys>> {
        let (url, keys) = &*self.entry.platform_keys.within(age)?;
        (*url == self.values().ok()?.jwks_url).then(|| keys.clone())
    }

    /// A launch waits for its turn to fetch, and is not refused one, so a platform can change its keys at any moment.
    pub async fn fetch_keys(&self, fetcher: &Fetcher) -> Result<Arc<PlatformKeys>, Refusal> {
        let url = &self.values()?.jwks_url;
        let fetch = async {
            let turn = *self.entry.next_fetch.lock();
            tokio::time::sleep_until(turn.into()).await;
            *self.entry.next_fetch.lock() = Instant::now() + KEYS_PAUSE;
            let reply = fetcher.send(Request::get(url)).await?;
            let why = format!("the platform's jwksUrl gave no key set (HTTP {})", reply.status);
            let keys = PlatformKeys::parse(&reply.body).filter(|_| reply.is_success());
            Ok((url.clone(), Arc::new(keys.ok_or_else(|| Reason::Unavailable.because(why))?)))
        };
        let fetched = self.entry.platform_keys.read(fetch).await;
        fetched
            .map(|fetched| fetched.1.clone())
            .or_else(|refusal| self.keys_within(KEYS_USABLE).ok_or(refusal))
    }
}
