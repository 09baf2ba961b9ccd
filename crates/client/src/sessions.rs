//! Single requests about one namespace's sessions. Every request has a timeout.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::core::{DeserializeGuard, NamespaceResourceScope};
use kube::{Api, Client, Resource, ResourceExt};
use labyard_api::{LabSession, ObjectName, members, starting};
use serde::de::DeserializeOwned;

use crate::change::Change;
use crate::decode::{self, Listing};
use crate::error::Error;
use crate::lifecycle::Edit;

/// One of Labyard's kinds.
pub(crate) trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned
{
}

impl<K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned> Kind
    for K
{
}

/// The LabSessions of one namespace, with their results and classes.
#[derive(Clone)]
pub struct Sessions {
    pub(crate) client: Client,
    without_retries: Client,
    namespace: String,
    timeout: Duration,
    cache: Option<Arc<CachedSessions>>,
}

type CachedSessions = dyn Fn(&str) -> Option<Vec<Arc<LabSession>>> + Send + Sync;

impl Sessions {
    /// `client` may retry requests by itself, but `without_retries` must not: if it sent an update again after a
    /// 503 or 504, one that had been stored would look like a conflict and be applied twice.
    pub fn new(client: Client, without_retries: Client, namespace: &str, timeout: Duration) -> Self {
        Self { client, without_retries, namespace: namespace.into(), timeout, cache: None }
    }

    /// Spares a start its lists, whose cost grows with all the sessions in the namespace.
    ///
    /// `of_user` gives a user's sessions, or `None` if it does not know them. It may lag behind other writers, but
    /// must show all that was stored up to the latest write through this client.
    pub fn with_cache(
        self,
        of_user: impl Fn(&str) -> Option<Vec<Arc<LabSession>>> + Send + Sync + 'static,
    ) -> Self {
        Self { cache: Some(Arc::new(of_user)), ..self }
    }

    pub async fn get(&self, name: &str) -> Result<LabSession, Error> {
        Ok(decode::object(self.call(self.reader::<LabSession>().get(name)).await?)?)
    }

    /// The sessions that [`Edit::change`] has to know about. Only the reset of a failed session needs any.
    pub async fn others_for(&self, edit: &Edit, session: &LabSession) -> Result<Listing<LabSession>, Error> {
        match (edit, &session.spec.user) {
            (Edit::Reset, Some(user)) if !session.is_live() => {
                self.of_user(session.spec.lab.as_ref(), user).await
            }
            _ => Ok(Listing::default()),
        }
    }

    pub(crate) async fn find<K: Kind>(&self, name: &str) -> Result<Option<K>, Error> {
        Ok(self.call(self.reader::<K>().get_opt(name)).await?.map(decode::object).transpose()?)
    }

    pub(crate) async fn list<K: Kind>(&self, params: ListParams) -> Result<Listing<K>, Error> {
        Ok(self.call(self.reader::<K>().list(&params)).await?.into_iter().collect())
    }

    /// The session and all others of the same learner's work.
    pub(crate) async fn with_relatives(&self, session: &LabSession) -> Result<Vec<LabSession>, Error> {
        let user = session.spec.user.as_deref().unwrap_or_default();
        let mut sessions = self.of_user(session.spec.lab.as_ref(), user).await?.items;
        sessions.retain(|other| members::are_related(session, other));
        Ok(sessions)
    }

    /// A user's sessions of a lab, including ended ones and those that kubectl or a class made.
    pub(crate) async fn of_user(
        &self,
        lab: Option<&ObjectName>,
        user: &str,
    ) -> Result<Listing<LabSession>, Error> {
        let selector = starting::selector(Some(lab.map_or("", ObjectName::as_str)), Some(user));
        self.list(ListParams::default().fields(&selector)).await
    }

    /// [`Self::of_user`] by way of the cache, which may lack a session that somebody else has only just made.
    pub(crate) async fn recent_of_user(
        &self,
        lab: Option<&ObjectName>,
        user: &str,
    ) -> Result<Listing<LabSession>, Error> {
        let Some(cached) = self.cached_of_user(lab, user) else { return self.of_user(lab, user).await };
        let mut items = Vec::new();
        for session in cached {
            // An ended session stays ended. Any other may have been ended or reset a moment ago.
            items.extend(if session.is_ended() {
                Some(session)
            } else {
                self.find(&session.name_any()).await?
            });
        }
        Ok(Listing { items, undecodable: Vec::new() })
    }

    pub(crate) fn cached_of_user(&self, lab: Option<&ObjectName>, user: &str) -> Option<Vec<LabSession>> {
        let of_lab =
            self.cache.as_ref()?(user)?.into_iter().filter(|session| session.spec.lab.as_ref() == lab);
        Some(of_lab.map(Arc::unwrap_or_clone).collect())
    }

    /// `None` if the name is taken.
    pub(crate) async fn create(&self, session: &LabSession) -> Result<Option<LabSession>, Error> {
        unless_conflict(self.call(self.api().create(&PostParams::default(), session)).await)
    }

    /// For a change that does no harm if it is sent twice. `None` if the session has changed since it was read.
    pub(crate) async fn patch(
        &self,
        read: &LabSession,
        change: &Change,
    ) -> Result<Option<LabSession>, Error> {
        self.patch_through(&self.client, read, change).await
    }

    /// Like [`Self::patch`], but the request is sent at most once.
    pub(crate) async fn patch_once(
        &self,
        read: &LabSession,
        change: &Change,
    ) -> Result<Option<LabSession>, Error> {
        self.patch_through(&self.without_retries, read, change).await
    }

    async fn patch_through(
        &self,
        client: &Client,
        read: &LabSession,
        change: &Change,
    ) -> Result<Option<LabSession>, Error> {
        let api = Api::namespaced(client.clone(), &self.namespace);
        let (name, params) = (read.name_any(), PatchParams::default());
        let patch = Patch::Merge(change.patch(read.resource_version()));
        unless_conflict(match change {
            Change::Grades(_) => self.call(api.patch_status(&name, &params, &patch)).await,
            _ => self.call(api.patch(&name, &params, &patch)).await,
        })
    }

    pub(crate) fn api<K: Kind>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub(crate) fn reader<K: Kind>(&self) -> Api<DeserializeGuard<K>> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub(crate) async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
        Ok(tokio::time::timeout(self.timeout, request).await.map_err(|_| Error::Timeout(self.timeout))??)
    }
}

pub(crate) fn unless_conflict<T>(written: Result<T, Error>) -> Result<Option<T>, Error> {
    match written {
        Err(Error::Api(kube::Error::Api(status))) if status.code == 409 => Ok(None),
        written => written.map(Some),
    }
}
