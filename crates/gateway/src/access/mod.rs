//! Who may do what, and how much of it. Kubernetes decides: `tokens` asks who calls, and `grants` what they may do.
//! The holder of a signed link has no account there, and is judged in `holder`.
//!
//! A handler's first argument is an [`Allowed`], which is also its only source of the namespace.

mod grants;
mod holder;
mod issuer;
mod permissions;
mod tokens;

use std::future::{pending, ready};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{FromRequestParts, MatchedPath, Path, Query};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use futures::{FutureExt, Stream, StreamExt};
use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::{LabSession, ObjectName};

use self::grants::{Caller, Grants};
use self::holder::Subjects;
pub use self::permissions::*;
use self::tokens::{Fingerprint, Tokens};
use crate::Gateway;
use crate::api::{Clients, Connection, Share};
use crate::cache::{Cache, Caches};
use crate::limits::{self, CallerQuota, LargeReplies, Quotas, SessionQuota, Slot};
use crate::link::{self, Claims, Holder};
use crate::problem::{Error, Result};
use crate::readiness::Chosen;
use crate::store::Store;
use crate::wire::MachineQuery;

/// What a replica knows of its callers.
pub struct Access {
    tokens: Tokens,
    grants: Grants,
    caches: Caches,
    links: Quotas<Fingerprint, CallerQuota>,
    users: Quotas<String, CallerQuota>,
    /// By UID, and for a session's further machines by their name too.
    sessions: Quotas<String, SessionQuota>,
    share_of_links: Arc<Share>,
    share_of_users: Arc<Share>,
}

impl Access {
    pub fn new(clients: Clients) -> Self {
        Self {
            tokens: Tokens::new(clients.retrying.clone()),
            grants: Grants::default(),
            caches: Caches::new(clients.without_retries.clone()),
            links: Quotas::default(),
            users: Quotas::default(),
            sessions: Quotas::default(),
            share_of_links: Share::new(clients.clone()),
            share_of_users: Share::new(clients),
        }
    }

    /// For a caller who has been let into the namespace, since it starts watches there.
    pub fn cache(&self, namespace: &str) -> Arc<Cache> {
        self.caches.of(namespace, Instant::now())
    }

    /// The quota of a session or a class.
    pub fn quota(&self, subject: &impl ResourceExt) -> Arc<SessionQuota> {
        self.sessions.of(subject.uid().unwrap_or_default(), Instant::now(), SessionQuota::default)
    }

    /// Each machine has an agent of its own, and so a quota of its own. The first has its session's.
    pub fn machine_quota(&self, machine: Chosen<'_>) -> Arc<SessionQuota> {
        let Some(name) = machine.other_name() else { return self.quota(machine.session) };
        let key = format!("{}/{name}", machine.session.uid().unwrap_or_default());
        self.sessions.of(key, Instant::now(), SessionQuota::default)
    }
}

/// Proof that the caller has permission `P` on what the path names, and is within their limits.
pub struct Allowed<P> {
    /// Reaches only the path's namespace.
    pub store: Store,
    credential: Credential,
    target: Target,
    /// The parameter `machine`, which only a route that declares it is ever given.
    machine: Option<String>,
    quota: Arc<CallerQuota>,
    _in_flight: Slot,
    permission: PhantomData<fn() -> P>,
}

enum Credential {
    Kubernetes(Caller),
    Link(Claims, Subjects),
}

impl<P: 'static> Allowed<P> {
    /// The session or class that the path names.
    pub fn name(&self) -> &str {
        &self.target.name
    }

    /// The session that the path names.
    pub async fn session(&self) -> Result<Arc<LabSession>> {
        match &self.credential {
            Credential::Link(_, Subjects { session: Some(session), .. }) => Ok(session.clone()),
            _ => self.store.get(&self.target.name).await,
        }
    }

    pub fn machine_name(&self) -> Option<&str> {
        self.machine.as_deref()
    }

    /// The machine of the session that the request names.
    pub fn machine<'a>(&self, session: &'a LabSession) -> Result<Chosen<'a>> {
        Chosen::named(session, self.machine_name())
    }

    /// The caller's link, if that is what let them in.
    pub fn link(&self) -> Option<&Claims> {
        if let Credential::Link(claims, _) = &self.credential { Some(claims) } else { None }
    }

    pub fn is_learner(&self) -> bool {
        self.link().is_some_and(|link| link.holder == Holder::Learner)
    }

    /// Who calls, as Kubernetes knows them. For a link, who made it.
    pub fn caller(&self) -> &str {
        match &self.credential {
            Credential::Kubernetes(caller) => caller.user.username.as_deref().unwrap_or_default(),
            Credential::Link(claims, _) => claims.by.as_deref().unwrap_or_default(),
        }
    }

    /// Requires a second permission on the same target.
    pub async fn also<Q: Permission>(&self, gateway: &Gateway) -> Result<()> {
        match &self.credential {
            Credential::Kubernetes(caller) => {
                gateway.access.grants.authorize::<Q>(caller, &self.target).await
            }
            Credential::Link(..) => Err(holder::beyond_link()),
        }
    }

    /// Takes one of the connections that a session or a class may have open.
    pub fn connect(&self, gateway: &Gateway, subject: &impl ResourceExt) -> Result<Slot> {
        // In a session an instructor's link is staff, so its learner cannot leave it without a slot.
        let is_capped = self.is_learner() || self.link().is_some() && self.target.is_class;
        Ok(gateway.access.quota(subject).connect(is_capped)?)
    }

    /// Takes one of the connections that a machine may have open.
    pub fn connect_to(&self, gateway: &Gateway, machine: Chosen<'_>) -> Result<Slot> {
        Ok(gateway.access.machine_quota(machine).connect(self.is_learner())?)
    }

    pub fn large_replies(&self) -> &LargeReplies {
        &self.quota.large_replies
    }

    /// Counts a reply with so many of a class's rows against the caller's rate.
    pub fn charge_for_rows(&self, rows: usize) {
        self.quota.charge(rows / limits::ROWS_PER_REQUEST, Instant::now());
    }

    /// [`Store::watch`], which also ends when the caller's link expires or is revoked.
    pub fn watch(
        &self,
        gateway: &Gateway,
        session: Arc<LabSession>,
    ) -> impl Stream<Item = Option<Arc<LabSession>>> + Send + use<P> {
        // Revoking a member's link raises their session's counter too.
        let signed = self.link().map(|_| link::revocations(&*session));
        let stands = move |state: &Option<Arc<LabSession>>| {
            ready(signed.zip(state.as_deref()).is_none_or(|(signed, now)| link::revocations(now) == signed))
        };
        let lapse = match &self.credential {
            Credential::Link(claims, Subjects { class, .. }) => {
                holder::lapse(claims.clone(), class.clone(), self.store.clone(), gateway.config.clone())
                    .boxed()
            }
            Credential::Kubernetes(_) => pending().boxed(),
        };
        self.store.watch(session).take_while(stands).take_until(lapse)
    }

    /// Resolves when the caller's link stops being good for the session. For other callers it never does.
    pub fn lapse(&self, gateway: &Gateway) -> impl Future<Output = ()> + Send + use<P> {
        let states = match &self.credential {
            Credential::Link(_, Subjects { session: Some(session), .. }) => {
                Some(self.watch(gateway, session.clone()).boxed())
            }
            _ => None,
        };
        async move {
            let Some(mut states) = states else { return pending().await };
            while let Some(Some(_)) = states.next().await {}
        }
    }
}

impl<P: Permission> FromRequestParts<Arc<Gateway>> for Allowed<P> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self> {
        holder::check_origin(&parts.headers, &gateway.config.links)?;
        let token = parts.headers.get(header::AUTHORIZATION).and_then(|value| bearer(value.to_str().ok()?));
        let token = token
            .or_else(|| holder::offered_token(&parts.headers))
            .ok_or(Error::Unauthenticated("send a Kubernetes token as `Authorization: Bearer TOKEN`"))?
            .to_owned();
        match token.starts_with(link::PREFIX) {
            true => Self::by_link(&token, parts, gateway).await,
            false => Self::by_kubernetes(&token, parts, gateway).await,
        }
    }
}

impl<P: Permission> Allowed<P> {
    async fn by_link(token: &str, parts: &mut Parts, gateway: &Gateway) -> Result<Self> {
        let (access, now) = (&gateway.access, Instant::now());
        let mut claims = gateway.link_key.verify(token, Timestamp::now())?;
        let limits = if claims.holder == Holder::Learner { &limits::LEARNER } else { &limits::INSTRUCTOR };
        let quota = access.links.of(tokens::fingerprint(token), now, || CallerQuota::new(limits));
        let in_flight = quota.admit(now)?;

        let target = target(parts).await?;
        holder::check_request::<P>(&claims, &target, &parts.uri)?;
        let store = store(gateway, connection(&access.share_of_links, &quota), &target);
        let (writes, settings) = (!parts.method.is_safe(), &gateway.config.links);
        let subjects = match holder::admit(&mut claims, &target, &store, writes, settings).await {
            // The link may be newer than the cache, if another replica made it a moment ago.
            Err(Error::Link(_)) if quota.confirmations.take(now).is_ok() => {
                holder::admit(&mut claims, &target, &store.uncached(), writes, settings).await?
            }
            subjects => subjects?,
        };
        let credential = Credential::Link(claims, subjects);
        let machine = machine(parts)?;
        Ok(Self { store, credential, target, machine, quota, _in_flight: in_flight, permission: PhantomData })
    }

    async fn by_kubernetes(token: &str, parts: &mut Parts, gateway: &Gateway) -> Result<Self> {
        let access = &gateway.access;
        let (user, now) = (access.tokens.authenticate(token).await?, Instant::now());
        let name = user.username.clone().unwrap_or_default();
        let quota = access.users.of(name, now, || CallerQuota::new(&limits::KUBERNETES_USER));
        let in_flight = quota.admit(now)?;

        let (target, connection) = (target(parts).await?, connection(&access.share_of_users, &quota));
        let caller = Caller { token: tokens::fingerprint(token), user, connection: connection.clone() };
        access.grants.authorize::<P>(&caller, &target).await?;
        let mut store = store(gateway, connection, &target);
        // A write may build on what its caller has just applied with kubectl.
        if !parts.method.is_safe() || asks_for_no_cache(&parts.headers) {
            store = store.uncached();
        }
        let credential = Credential::Kubernetes(caller);
        let machine = machine(parts)?;
        Ok(Self { store, credential, target, machine, quota, _in_flight: in_flight, permission: PhantomData })
    }
}

fn connection(share: &Arc<Share>, quota: &CallerQuota) -> Connection {
    Connection { share: share.clone(), own_turns: quota.api_calls.clone(), cache: None }
}

fn store(gateway: &Gateway, connection: Connection, target: &Target) -> Store {
    let cache = gateway.access.cache(&target.ns);
    Store::new(connection, cache, &target.ns, gateway.shutdown.begun.clone())
}

async fn target(parts: &mut Parts) -> Result<Target> {
    let path = Path::<Target>::from_request_parts(parts, &()).await;
    let Path(mut target) = path.map_err(|rejection| Error::Invalid(rejection.body_text()))?;
    let route = parts.extensions.get::<MatchedPath>();
    target.is_class = route.is_some_and(|route| route.as_str().contains("/classes/{name}"));
    // These go into the API server's paths unescaped.
    object_name(&target.ns)?;
    if !target.name.is_empty() {
        object_name(&target.name)?;
    }
    Ok(target)
}

fn machine(parts: &Parts) -> Result<Option<String>> {
    let query = Query::<MachineQuery>::try_from_uri(&parts.uri);
    Ok(query.map_err(|rejection| Error::Invalid(rejection.body_text()))?.0.machine)
}

fn asks_for_no_cache(headers: &HeaderMap) -> bool {
    let lists = headers.get_all(header::CACHE_CONTROL).iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|directive| directive.trim().eq_ignore_ascii_case("no-cache"))
}

pub fn object_name(text: &str) -> Result<ObjectName> {
    text.parse::<ObjectName>().map_err(|malformed| Error::Invalid(malformed.to_string()))
}

/// A user as a request names one.
pub fn check_user(user: &str) -> Result<()> {
    let longest = labyard_api::limits::USER;
    match (1..=longest).contains(&user.chars().count()) {
        true => Ok(()),
        false => Err(Error::Invalid(format!("user must be 1 to {longest} characters"))),
    }
}

fn bearer(header: &str) -> Option<&str> {
    let (scheme, token) = header.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}
