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
use labyard_api::{Lab, LabClass, LabSession, gradebook, names};
use labyard_protocol::Agent;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};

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

/// A merge patch to one part of a session.
pub enum Change {
    Spec(Value),
    Status(Value),
}

/// A kind of object that lives in a namespace.
pub trait Kind:
    kube::Resource<Scope = kube::core::NamespaceResourceScope, DynamicType = ()>
    + Clone
    + DeserializeOwned
    + std::fmt::Debug
{
}

impl Kind for Lab {}
impl Kind for LabClass {}
impl Kind for LabSession {}

#[derive(Clone)]
pub struct Store {
    client: Client,
    namespace: String,
}

impl Store {
    pub fn new(client: Client, namespace: &str) -> Self {
        Self { client, namespace: namespace.into() }
    }

    fn api<K: kube::Resource<Scope = kube::core::NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Leaves out a Lab that cannot be read, which must not hide the others.
    pub async fn labs(&self) -> Result<Vec<Lab>> {
        let labs = call(self.api::<DeserializeGuard<Lab>>().list(&ListParams::default())).await?;
        Ok(labs.into_iter().filter_map(|lab| lab.0.ok()).collect())
    }

    pub async fn lab(&self, name: &str) -> Result<Lab> {
        call(self.api().get_opt(name)).await?.ok_or_else(|| self.missing("Lab", name))
    }

    /// The session's Lab, if it has one and that still exists.
    pub async fn lab_of(&self, session: &LabSession) -> Result<Option<Lab>> {
        let Some(name) = &session.spec.lab else { return Ok(None) };
        call(self.api().get_opt(name.as_str())).await
    }

    pub async fn session(&self, name: &str) -> Result<LabSession> {
        call(self.api().get_opt(name)).await?.ok_or_else(|| self.missing("session", name))
    }

    pub async fn find<K: Kind>(&self, name: &str) -> Result<Option<K>> {
        call(self.api().get_opt(name)).await
    }

    pub async fn class(&self, name: &str) -> Result<LabClass> {
        self.find(name).await?.ok_or_else(|| self.missing("class", name))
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
            let subject: K = self.find(name).await?.ok_or_else(|| self.missing(&K::kind(&()), name))?;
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
        let escape = |value: &str| value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let fields = [("spec.lab", &query.lab), ("spec.user", &query.user)];
        let terms =
            fields.iter().filter_map(|(field, value)| Some(format!("{field}={}", escape(value.as_ref()?))));
        let mut params =
            ListParams::default().fields(&terms.collect::<Vec<_>>().join(",")).limit(limits::PAGE);
        params.continue_token.clone_from(&query.page);
        let page: ObjectList<DeserializeGuard<LabSession>> = call(self.api().list(&params)).await?;
        let next = page.metadata.continue_.filter(|token| !token.is_empty());
        Ok((page.items.into_iter().filter_map(|session| session.0.ok()).collect(), next))
    }

    /// `None` if the name is taken.
    pub async fn create(&self, session: &LabSession) -> Result<Option<LabSession>> {
        call(async { unless_raced(self.api().create(&PostParams::default(), session).await) }).await
    }

    /// Writes what `decide` makes of the session, on condition that nobody wrote since it was read. After
    /// a lost race or a failed call it reads and decides again. Returns the session as stored.
    pub async fn update(
        &self,
        session: LabSession,
        decide: impl Fn(&LabSession) -> Result<Change>,
    ) -> Result<LabSession> {
        let (name, uid) = (session.name_any(), session.uid());
        let deadline = Instant::now() + WRITE_TIME;
        let (mut known, mut longest_pause) = (Some(session), 10);
        loop {
            let attempt = async {
                let current = match known.take() {
                    Some(session) => session,
                    None => self.session(&name).await?,
                };
                if current.uid() != uid {
                    return Err(deleted());
                }
                self.patch(&current, decide(&current)?).await
            };
            let failure = match attempt.await {
                Ok(Some(stored)) => return Ok(stored),
                Ok(None) => {
                    Error::Unavailable("the session kept changing, so nothing was stored; try again".into())
                }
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

    async fn patch(&self, read: &LabSession, change: Change) -> Result<Option<LabSession>> {
        let (api, name, params) = (self.api(), read.name_any(), PatchParams::default());
        let conditional = |part: &str, value: Value| {
            Patch::Merge(json!({"metadata": {"resourceVersion": read.resource_version()}, part: value}))
        };
        call(async {
            unless_raced(match change {
                Change::Spec(spec) => api.patch(&name, &params, &conditional("spec", spec)).await,
                Change::Status(status) => {
                    api.patch_status(&name, &params, &conditional("status", status)).await
                }
            })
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
        let ip = service.filter(is_ours).and_then(|service| service.spec?.cluster_ip?.parse().ok());
        let token = secret.filter(is_ours).and_then(|secret| secret.data?.remove(names::TOKEN_KEY));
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

    fn missing(&self, kind: &str, name: &str) -> Error {
        Error::NotFound(format!("there is no {kind} {name} in the namespace {}", self.namespace))
    }
}

fn is_ours(object: &impl ResourceExt) -> bool {
    object.labels().get(names::MANAGED_BY).is_some_and(|manager| manager == names::MANAGER)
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
