//! One namespace's objects, as one request reads and writes them.
//!
//! A read is answered from the cache. The API server is asked if the cache may be out of date or lacks the object,
//! which may have been made a moment ago.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::{Secret, Service};
use k8s_openapi::api::events::v1::Event;
use kube::api::{ListParams, ObjectList, Patch, PatchParams, PostParams};
use kube::core::{DeserializeGuard, NamespaceResourceScope};
use kube::{Api, Resource, ResourceExt};
use labyard_api::{Blob, Lab, LabClass, LabSession, gradebook, members, names, starting};
use labyard_client::blob_cache::BlobCache;
use labyard_client::decode::Listing;
use labyard_client::{Sessions, console};
use labyard_protocol::Agent;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::api::{CALL_TIME, Connection, call};
use crate::cache::{self, Cache, Key, Kind, Stored, Subscription};
use crate::problem::{Error, Result};
use crate::readiness::Chosen;
use crate::wire::ListQuery;
use crate::{limits, link};

/// How long a stream waits before it reads again after a failure.
pub const RETRY: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Store {
    connection: Connection,
    cache: Arc<Cache>,
    reads_cache: bool,
    namespace: String,
    /// Ends waits and streams when the replica shuts down.
    pub shutdown: CancellationToken,
}

impl Store {
    pub fn new(
        connection: Connection,
        cache: Arc<Cache>,
        namespace: &str,
        shutdown: CancellationToken,
    ) -> Self {
        let connection = Connection { cache: Some(cache.clone()), ..connection };
        Self { connection, cache, reads_cache: true, namespace: namespace.into(), shutdown }
    }

    /// The same store, reading labs, classes and sessions from the API server.
    pub fn uncached(&self) -> Self {
        Self { reads_cache: false, ..self.clone() }
    }

    /// The same store, reading from the cache.
    pub fn cached(&self) -> Self {
        Self { reads_cache: true, ..self.clone() }
    }

    fn cache(&self) -> Option<&Cache> {
        self.reads_cache.then_some(&self.cache)
    }

    /// For a read that would otherwise list. When a class's pages all reconnect to a new replica, their lists would
    /// keep the API server from finishing the one that can answer them all.
    async fn cache_after_its_list<K: Kind>(&self) -> Option<&Cache> {
        let cache = self.cache()?;
        timeout(CALL_TIME, K::watched(cache).wait_for_list()).await.ok().map(|()| cache)
    }

    fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.connection.client(), &self.namespace)
    }

    /// For starting and editing sessions.
    pub fn sessions(&self) -> Sessions {
        let (connection, cache) = (&self.connection, self.cache.clone());
        Sessions::new(connection.client(), connection.client_without_retries(), &self.namespace, CALL_TIME)
            .with_cache(move |user| cache.sessions_of(user))
    }

    pub async fn labs(&self) -> Result<Listing<Arc<Lab>>> {
        match self.cache_after_its_list::<Lab>().await.and_then(|cache| Lab::watched(cache).all()) {
            Some(labs) => Ok(labs.into_iter().collect()),
            None => self.list(ListParams::default()).await,
        }
    }

    /// Every session that a class has had, ended ones included.
    pub async fn class_sessions(&self, class: &str) -> Result<Listing<Arc<LabSession>>> {
        let key = Key::Class(names::label_value(class));
        let cache = self.cache_after_its_list::<LabSession>().await;
        match cache.and_then(|cache| LabSession::watched(cache).with_key(&key)) {
            Some(sessions) => Ok(sessions.into_iter().collect()),
            None => self.list(ListParams::default().labels(&gradebook::selector(class))).await,
        }
    }

    async fn list<K: Kind>(&self, params: ListParams) -> Result<Listing<Arc<K>>> {
        Ok(call(self.api::<DeserializeGuard<K>>().list(&params))
            .await?
            .into_iter()
            .map(cache::stored)
            .collect())
    }

    pub async fn find<K: Kind>(&self, name: &str) -> Result<Option<Arc<K>>> {
        Ok(self.find_stored(name).await?.transpose()?)
    }

    /// Like [`Self::find`], for a caller that can do without an object that cannot be decoded.
    pub async fn find_stored<K: Kind>(&self, name: &str) -> Result<Option<Stored<K>>> {
        if let Some(object) = self.cache().and_then(|cache| K::watched(cache).get(name)) {
            return Ok(Some(object));
        }
        let api = self.api::<DeserializeGuard<K>>();
        // Boxed, or every open stream would carry the room for a call that it hardly ever makes.
        Box::pin(call(async { Ok(api.get_opt(name).await?.map(cache::stored)) })).await
    }

    pub async fn get<K: Kind>(&self, name: &str) -> Result<Arc<K>> {
        self.find(name).await?.ok_or_else(|| self.not_found::<K>(name))
    }

    /// [`Self::get`] for what is asked once for each member. A large class is so much work for the API server that
    /// reading it for many requests at once would make some of them time out.
    pub async fn class_for_a_member(&self, name: &str) -> Result<Arc<LabClass>> {
        if self.reads_cache {
            return self.get(name).await;
        }
        let read = timeout(CALL_TIME, self.cache.class_read.get(name, self.get(name)));
        read.await.map_err(|_| labyard_client::Error::Timeout(CALL_TIME))?
    }

    fn not_found<K: Kind>(&self, name: &str) -> Error {
        Error::NotFound(format!("there is no {} {name} in the namespace {}", K::NOUN, self.namespace))
    }

    /// The session's Lab, if it has one and that still exists.
    pub async fn lab_of(&self, session: &LabSession) -> Result<Option<Arc<Lab>>> {
        let Some(name) = &session.spec.lab else { return Ok(None) };
        self.find(name.as_str()).await
    }

    /// The bytes of one of a Lab's images.
    pub async fn blob(&self, cache: &BlobCache, blob: &Blob) -> Result<Bytes> {
        let client = self.connection.client();
        match timeout(CALL_TIME, cache.get(&client, &self.namespace, blob)).await {
            Ok(read) => read.map_err(|why| Error::Unavailable(why.to_string())),
            Err(_) => Err(Error::Unavailable("the image could not be read in time; try again".into())),
        }
    }

    /// The sessions that one member of the class has had.
    pub async fn sessions_of(&self, class: &LabClass, user: &str) -> Result<Vec<Arc<LabSession>>> {
        let cache = self.cache_after_its_list::<LabSession>().await;
        let mut sessions = match cache.and_then(|cache| cache.sessions_of(user)) {
            Some(sessions) => sessions,
            None => {
                self.list(ListParams::default().fields(&starting::selector(None, Some(user)))).await?.items
            }
        };
        sessions.retain(|session| members::is_in(session, class));
        Ok(sessions)
    }

    /// The object as the cache last had it, for a reader that would rather be late than make a call.
    pub fn last_seen<K: Kind>(&self, name: &str) -> Option<Arc<K>> {
        K::watched(&self.cache).last_seen(name)?.ok()
    }

    pub fn subscribe<K: Kind>(&self, key: Key) -> Subscription<Stored<K>> {
        K::watched(&self.cache).subscribe(key)
    }

    /// `None` if the name is taken.
    pub async fn create_class(&self, class: &LabClass) -> Result<Option<LabClass>> {
        call(async { unless_conflict(self.api().create(&PostParams::default(), class).await) }).await
    }

    /// Does nothing if there is one of that name.
    pub async fn create_event(&self, event: &Event) -> Result<()> {
        call(async { unless_conflict(self.api().create(&PostParams::default(), event).await) })
            .await
            .map(drop)
    }

    /// Writes down the identity that a link signs, so that any backup tool carries it.
    pub async fn pin_identity<K: Kind>(&self, subject: &K) -> Result<()> {
        if names::annotation(subject.meta(), names::IDENTITY).is_none() {
            let patch =
                json!({"metadata": {"uid": subject.uid(), "annotations": {names::IDENTITY: subject.uid()}}});
            call(self.api::<K>().patch(&subject.name_any(), &PatchParams::default(), &Patch::Merge(patch)))
                .await?;
        }
        Ok(())
    }

    /// Raises the counter that an object's links sign. It needs only metadata, so the object need not decode.
    pub async fn revoke_links<K: Kind>(&self, name: &str) -> Result<()> {
        let api = self.api::<DeserializeGuard<K>>();
        loop {
            let subject = call(api.get_opt(name)).await?.ok_or_else(|| self.not_found::<K>(name))?;
            let annotations =
                json!({names::LINKS_REVOKED: link::revocations(&subject).wrapping_add(1).to_string()});
            let metadata = json!({"resourceVersion": subject.resource_version(), "annotations": annotations});
            let patch = Patch::Merge(json!({"metadata": metadata}));
            if call(async { unless_conflict(api.patch(name, &PatchParams::default(), &patch).await) })
                .await?
                .is_some()
            {
                return Ok(());
            }
        }
    }

    /// A page of sessions, and the token of the next.
    pub async fn session_page(&self, query: &ListQuery) -> Result<(Listing<LabSession>, Option<String>)> {
        let selector = starting::selector(query.lab.as_deref(), query.user.as_deref());
        let mut params = ListParams::default().fields(&selector).limit(limits::PAGE);
        params.label_selector = query.class.as_deref().map(gradebook::selector);
        params.continue_token.clone_from(&query.page);
        let page: ObjectList<DeserializeGuard<LabSession>> = call(self.api().list(&params)).await?;
        let next = page.metadata.continue_.filter(|token| !token.is_empty());
        let mut sessions: Listing<LabSession> = page.items.into_iter().collect();
        // A backend would take a review for the learner's own session.
        sessions.items.retain(|session| !session.is_review());
        sessions.items.retain(|session| query.phase.is_none_or(|phase| session.summary().phase == phase));
        Ok((sessions, next))
    }

    /// The session as given and after each change, or `None` once it is deleted. A successor of the same name is not
    /// this session. The stream ends only when the replica shuts down.
    pub fn watch(
        &self,
        session: Arc<LabSession>,
    ) -> impl Stream<Item = Option<Arc<LabSession>>> + Send + use<> {
        let changes = self.subscribe::<LabSession>(Key::Name(session.name_any()));
        let later =
            stream::unfold((self.cached(), changes, session.clone()), async |(store, mut changes, last)| {
                let next = store.after(&last, &mut changes).await;
                Some((next.clone(), (store, changes, next.unwrap_or(last))))
            });
        stream::iter([Some(session)]).chain(later).take_until(self.shutdown.clone().cancelled_owned())
    }

    /// Waits for a later version of the session than `last`, or for its deletion.
    async fn after(
        &self,
        last: &LabSession,
        changes: &mut Subscription<Stored<LabSession>>,
    ) -> Option<Arc<LabSession>> {
        let name = last.name_any();
        loop {
            match self.find_stored::<LabSession>(&name).await {
                Ok(None) => return None,
                // The cache can be behind a session that was read from the API server, or that was just written.
                Ok(Some(Ok(found))) if cache::version(&*found) > cache::version(last) => {
                    return (found.uid() == last.uid()).then_some(found);
                }
                Ok(Some(_)) => changes.changed().await,
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    /// The session once it is `wanted`, or as it is after `patience` or when the replica shuts down.
    pub async fn wait(
        &self,
        mut session: Arc<LabSession>,
        patience: Duration,
        wanted: impl Fn(&LabSession) -> bool,
    ) -> Result<Arc<LabSession>> {
        let deadline = Instant::now() + patience;
        let mut states = pin!(self.watch(session.clone()));
        while !patience.is_zero()
            && !wanted(&session)
            && let Ok(Some(state)) = timeout_at(deadline, states.next()).await
        {
            session = state.ok_or_else(Error::session_deleted)?;
        }
        Ok(session)
    }

    /// The end of the serial console of a machine's guest.
    pub async fn console(&self, machine: Chosen<'_>) -> Result<String> {
        let vm =
            labyard_machine::Key::new(&self.namespace, machine.vm_name().ok_or_else(|| machine.not_ready())?);
        match call(async { Ok(console::read(&self.connection.client(), &vm, None).await) }).await? {
            Ok(Some(text)) => Ok(text),
            // The API server's answer for a container that the pod lacks, or that has not started.
            Err(kube::Error::Api(status)) if status.code == 400 => Err(Error::NotReady(
                "the guest has no console yet, or KubeVirt's disableSerialConsoleLog is set".into(),
            )),
            Err(error) => Err(error.into()),
            Ok(None) => Err(Error::NotReady("the guest is not running, so it has no console".into())),
        }
    }

    /// The agent of a machine that has a VM, ready or not.
    pub async fn agent(&self, machine: Chosen<'_>) -> Result<Agent> {
        let (service, secret) =
            machine.service_name().zip(machine.vm_name()).ok_or_else(|| machine.not_ready())?;
        let found = match self.cache.agent(machine) {
            None => self.read_agent(service, secret).await?,
            cached => cached,
        };
        match found {
            Some(agent) => Ok(agent),
            None if machine.is_ready() => Err(Error::NotReady(
                "the machine's Service or Secret is missing; see `labyard status`".into(),
            )),
            None => Err(machine.not_ready()),
        }
    }

    async fn read_agent(&self, service: &str, secret: &str) -> Result<Option<Agent>> {
        let (services, secrets) = (self.api::<Service>(), self.api::<Secret>());
        let (service, secret) =
            tokio::try_join!(call(services.get_opt(service)), call(secrets.get_opt(secret)))?;
        Ok(cache::agent(service.and_then(cache::address), secret.and_then(cache::token)))
    }
}

fn unless_conflict<K>(written: kube::Result<K>) -> kube::Result<Option<K>> {
    match written {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(None),
        written => written.map(Some),
    }
}
