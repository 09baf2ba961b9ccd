//! One namespace's objects on the API server.
//!
//! Nothing is cached, so that every replica answers from the same facts, and every call has a deadline.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::{Secret, Service};
use kube::api::{ListParams, ObjectList, Patch, PatchParams, PostParams};
use kube::core::DeserializeGuard;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use labyard_api::{Lab, LabClass, LabSession, ObjectName, State, gradebook, names, starting};
use labyard_protocol::Agent;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::change::Change;
use crate::problem::{Error, Result};
use crate::wire::ListQuery;
use crate::{limits, link, view};

const CALL_TIME: Duration = Duration::from_secs(15);
/// How long a write keeps trying against other writers and a failing API server.
const WRITE_TIME: Duration = Duration::from_secs(30);

/// One call to the API server, whose client would otherwise retry for minutes.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let late = |_| Error::Unavailable("the Kubernetes API did not answer in time; try again".into());
    Ok(timeout(CALL_TIME, request).await.map_err(late)??)
}

/// A kind of object that lives in a namespace.
pub trait Kind:
    kube::Resource<Scope = kube::core::NamespaceResourceScope, DynamicType = ()>
    + Clone
    + DeserializeOwned
    + std::fmt::Debug
{
    /// What an error calls it.
    const NOUN: &str;
}

impl Kind for Lab {
    const NOUN: &str = "lab";
}

impl Kind for LabClass {
    const NOUN: &str = "class";
}

impl Kind for LabSession {
    const NOUN: &str = "session";
}

#[derive(Clone)]
pub struct Clients {
    pub retrying: Client,
    /// For writes that must count once. Sent again after a 503 or 504, one that had landed would seem to have lost a race.
    once: Client,
}

impl Clients {
    pub fn new(mut config: kube::Config) -> kube::Result<Self> {
        let retrying = config.clone().try_into()?;
        config.default_retry = false;
        Ok(Self { retrying, once: config.try_into()? })
    }
}

#[derive(Clone)]
pub struct Store {
    clients: Clients,
    namespace: String,
}

impl Store {
    pub fn new(clients: Clients, namespace: &str) -> Self {
        Self { clients, namespace: namespace.into() }
    }

    fn api<K: kube::Resource<Scope = kube::core::NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.clients.retrying.clone(), &self.namespace)
    }

    /// Leaves out a Lab that cannot be read, which must not hide the others.
    pub async fn labs(&self) -> Result<Vec<Lab>> {
        let labs = call(self.api::<DeserializeGuard<Lab>>().list(&ListParams::default())).await?;
        Ok(labs.into_iter().filter_map(|lab| lab.0.ok()).collect())
    }

    pub async fn find<K: Kind>(&self, name: &str) -> Result<Option<K>> {
        call(self.api().get_opt(name)).await
    }

    pub async fn get<K: Kind>(&self, name: &str) -> Result<K> {
        let missing = || format!("there is no {} {name} in the namespace {}", K::NOUN, self.namespace);
        self.find(name).await?.ok_or_else(|| Error::NotFound(missing()))
    }

    /// The session's Lab, if it has one and that still exists.
    pub async fn lab_of(&self, session: &LabSession) -> Result<Option<Lab>> {
        let Some(name) = &session.spec.lab else { return Ok(None) };
        self.find(name.as_str()).await
    }

    /// Every session that the class has had, ended ones included.
    pub async fn sessions_of(&self, class: &LabClass) -> Result<Vec<LabSession>> {
        let params = ListParams::default().labels(&gradebook::selector(&class.name_any()));
        let sessions = call(self.api::<DeserializeGuard<LabSession>>().list(&params)).await?;
        Ok(sessions.into_iter().filter_map(|session| session.0.ok()).collect())
    }

    /// Raises the counter that an object's links sign.
    pub async fn revoke_links<K: Kind>(&self, name: &str) -> Result<()> {
        loop {
            let subject: K = self.get(name).await?;
            let annotations =
                json!({names::LINKS_REVOKED: link::revocations(&subject).wrapping_add(1).to_string()});
            let metadata = json!({"resourceVersion": subject.resource_version(), "annotations": annotations});
            let (api, patch) = (self.api::<K>(), Patch::Merge(json!({"metadata": metadata})));
            if call(async { unless_raced(api.patch(name, &PatchParams::default(), &patch).await) })
                .await?
                .is_some()
            {
                return Ok(());
            }
        }
    }

    /// A page of sessions, and the token of the next.
    pub async fn sessions(&self, query: &ListQuery) -> Result<(Vec<LabSession>, Option<String>)> {
        let selector = starting::selector(query.lab.as_deref(), query.user.as_deref());
        let mut params = ListParams::default().fields(&selector).limit(limits::PAGE);
        params.continue_token.clone_from(&query.page);
        let page: ObjectList<DeserializeGuard<LabSession>> = call(self.api().list(&params)).await?;
        let next = page.metadata.continue_.filter(|token| !token.is_empty());
        Ok((page.items.into_iter().filter_map(|session| session.0.ok()).collect(), next))
    }

    /// A user's sessions of a lab, with those that were made with kubectl or by a class.
    pub async fn sessions_for(&self, lab: Option<&ObjectName>, user: &str) -> Result<Vec<LabSession>> {
        let lab = lab.map_or("", ObjectName::as_str);
        let mut query = ListQuery { lab: Some(lab.into()), user: Some(user.into()), page: None };
        let mut all = Vec::new();
        loop {
            let (sessions, next) = self.sessions(&query).await?;
            all.extend(sessions);
            if next.is_none() {
                return Ok(all);
            }
            query.page = next;
        }
    }

    /// `None` if the name is taken.
    pub async fn create(&self, session: &LabSession) -> Result<Option<LabSession>> {
        call(async { unless_raced(self.api().create(&PostParams::default(), session).await) }).await
    }

    /// Writes what `decide` makes of the session, on condition that nobody wrote since it was read. After
    /// a lost race or a failed call it reads and decides again, unless the failed call turns out to have
    /// landed. Returns the session as stored.
    pub async fn update(
        &self,
        session: LabSession,
        decide: impl Fn(&LabSession) -> Result<Change>,
    ) -> Result<LabSession> {
        let (name, uid) = (session.name_any(), session.uid());
        let deadline = Instant::now() + WRITE_TIME;
        let (mut known, mut longest_pause) = (Some(session), 10);
        // A write that got no answer can land for as long as the session stays at the version that it names.
        let mut unanswered: Option<(Option<String>, Change)> = None;
        loop {
            let attempt = async {
                let current = match known.take() {
                    Some(session) => session,
                    None => self.get(&name).await?,
                };
                if current.uid() != uid {
                    return Err(deleted());
                }
                let outdated = unanswered.take_if(|(version, _)| *version != current.resource_version());
                if outdated.is_some_and(|(_, change)| change.is_in(&current)) {
                    return Ok(Some(current));
                }
                let change = decide(&current)?;
                let written = self.patch_once(&current, &change).await;
                if written.is_err() {
                    unanswered = Some((current.resource_version(), change));
                }
                written
            };
            let failure = match attempt.await {
                Ok(Some(stored)) => return Ok(stored),
                Ok(None) => Error::Unavailable(
                    "the session kept changing or the Kubernetes API is busy, so nothing was stored; try again".into(),
                ),
                Err(error @ Error::Unavailable(_)) => error,
                Err(error) => return Err(error),
            };
            if Instant::now() >= deadline {
                return Err(failure);
            }
            sleep(Duration::from_millis(fastrand::u64(..=longest_pause))).await;
            longest_pause = (longest_pause * 2).min(500);
        }
    }

    /// Does nothing if the session has changed since it was read.
    pub async fn end(&self, read: &LabSession) -> Result<()> {
        let ended = Change::State(State::Ended);
        call(async { unless_raced(patch(&self.api(), read, &ended).await) }).await.map(drop)
    }

    /// `None` if it surely did not land: the session has changed since it was read, or the API server is too busy.
    async fn patch_once(&self, read: &LabSession, change: &Change) -> Result<Option<LabSession>> {
        let api = Api::namespaced(self.clients.once.clone(), &self.namespace);
        call(async {
            match patch(&api, read, change).await {
                Err(kube::Error::Api(status)) if status.code == 429 => Ok(None),
                written => unless_raced(written),
            }
        })
        .await
    }

    /// The session as it is and after each change, or `None` once it is deleted. A successor of the same
    /// name is not this session.
    pub fn watch(&self, session: &LabSession) -> impl Stream<Item = Option<LabSession>> + Send + use<> {
        let uid = session.uid();
        let states = watcher::watch_object(self.api::<LabSession>(), &session.name_any()).default_backoff();
        states
            .filter_map(|state| std::future::ready(state.ok()))
            .map(move |state| state.filter(|session| session.uid() == uid))
    }

    /// The session once it is `wanted`, or as it is after `patience`.
    pub async fn wait(
        &self,
        mut session: LabSession,
        patience: Duration,
        wanted: impl Fn(&LabSession) -> bool,
    ) -> Result<LabSession> {
        let deadline = Instant::now() + patience;
        let mut states = pin!(self.watch(&session));
        while !patience.is_zero()
            && !wanted(&session)
            && let Ok(state) = timeout_at(deadline, states.next()).await
        {
            session = state.flatten().ok_or_else(deleted)?;
        }
        Ok(session)
    }

    /// The agent of a session that a learner may use now.
    pub async fn ready_agent(&self, session: &LabSession) -> Result<Agent> {
        if view::is_ready(session) { self.agent(session).await } else { Err(view::not_ready(session)) }
    }

    /// The agent of a session that has a machine, ready or not.
    pub async fn agent(&self, session: &LabSession) -> Result<Agent> {
        let status = session.status.as_ref();
        let names = status.and_then(|status| status.service_name.as_ref().zip(status.vm_name.as_ref()));
        let (service, secret) = names.ok_or_else(|| view::not_ready(session))?;
        let (services, secrets) = (self.api::<Service>(), self.api::<Secret>());
        let (service, secret) =
            tokio::try_join!(call(services.get_opt(service)), call(secrets.get_opt(secret)))?;
        // Somebody else's object that took the name must not be dialled, nor its contents sent.
        let ip = service
            .filter(|service| names::is_managed(&service.metadata))
            .and_then(|service| service.spec?.cluster_ip?.parse().ok());
        let token = secret
            .filter(|secret| names::is_managed(&secret.metadata))
            .and_then(|secret| secret.data?.remove(names::TOKEN_KEY));
        match ip.zip(token) {
            Some((ip, token)) => {
                Ok(Agent::new(SocketAddr::new(ip, labyard_protocol::PORT), String::from_utf8_lossy(&token.0)))
            }
            None if view::is_ready(session) => Err(Error::NotReady(
                "the machine's Service or Secret is missing; see `labyard status`".into(),
            )),
            None => Err(view::not_ready(session)),
        }
    }
}

async fn patch(api: &Api<LabSession>, read: &LabSession, change: &Change) -> kube::Result<LabSession> {
    let (name, params) = (read.name_any(), PatchParams::default());
    let patch = Patch::Merge(change.patch(read.resource_version()));
    match change {
        Change::Grade { .. } => api.patch_status(&name, &params, &patch).await,
        _ => api.patch(&name, &params, &patch).await,
    }
}

fn deleted() -> Error {
    Error::NotFound("the session was deleted".into())
}

fn unless_raced<K>(written: kube::Result<K>) -> kube::Result<Option<K>> {
    match written {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(None),
        written => written.map(Some),
    }
}
