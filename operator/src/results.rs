//! The cache of LabResults. It holds what a status needs of each, and none of their attempts.

use std::sync::Arc;

use kube::api::{ObjectMeta, Patch};
use kube::core::DeserializeGuard;
use kube::{Api, Client};
use labyard_api::{Grades, LabResult, LabResultSpec, LabSession, LtiActivity, Passback, names};
use labyard_machine::Key;
use serde_json::json;

use crate::runtime::api::{Error, call, merge_patch, patch_params};
use crate::runtime::cache::{Cache, Summary, Synced};

/// `None` if the result cannot be decoded.
pub type CachedResult = Option<ResultSummary>;

impl Summary for CachedResult {}

#[derive(Clone)]
pub struct ResultSummary {
    /// Just enough of it to tell whose it is.
    head: LabResult,
    pub grades: Grades,
    pub is_paused: bool,
    pub activity: Option<Box<LtiActivity>>,
}

impl ResultSummary {
    pub fn new(result: &LabResult) -> Self {
        let owner_references = result.metadata.owner_references.clone();
        let (lab, user) = (result.spec.lab.clone(), result.spec.user.clone());
        let head = LabResult {
            metadata: ObjectMeta { owner_references, ..ObjectMeta::default() },
            spec: LabResultSpec { lab, user, ..LabResultSpec::default() },
        };
        let (is_paused, activity) = (names::is_paused(&result.metadata), result.spec.activity.clone());
        Self { head, grades: result.spec.grades(), is_paused, activity }
    }

    pub fn has_owner(&self) -> bool {
        self.head.metadata.owner_references.iter().flatten().next().is_some()
    }
}

pub struct Results {
    client: Client,
    pub cache: Arc<Cache<CachedResult>>,
}

impl Results {
    pub fn new(client: &Client, namespaces: &[String]) -> Arc<Self> {
        Arc::new(Self { client: client.clone(), cache: Cache::new(namespaces).into() })
    }

    /// Keeps the cache current for as long as the future is polled.
    pub async fn watch(&self, relisted: impl Fn()) {
        let summarize = |stored: DeserializeGuard<LabResult>| stored.0.as_ref().ok().map(ResultSummary::new);
        self.cache.watch(&self.client, &(), None, summarize, relisted).await;
    }

    pub fn of(&self, session: &LabSession) -> Option<ResultSummary> {
        let cached = self.cache.get(&Key::of(&session.metadata))?;
        cached.as_ref().clone().filter(|summary| summary.head.belongs_to(session))
    }

    /// Reads the session's result from the API server.
    pub async fn refresh(&self, session: &LabSession) -> Result<(), Error> {
        let key = Key::of(&session.metadata);
        let stored = call(format!("read the result of {key}"), self.api(&key).get_opt(&key.name)).await?;
        stored.iter().for_each(|result| self.remember(result));
        Ok(())
    }

    /// Makes the session own a result that has all that its status knows.
    pub async fn store(&self, session: &LabSession) -> Result<(), Error> {
        let key = Key::of(&session.metadata);
        // Sessions go on working while the CRDs are an upgrade behind.
        if self.cache.synced(&key.namespace).0 == Synced::NoSuchKind {
            return Ok(());
        }
        let write = async {
            let stored = self.api(&key).get_opt(&key.name).await?;
            let result = LabResult::of(session, stored.clone());
            labyard_client::results::write(&self.client, stored.as_ref(), &result).await
        };
        self.remember(&call(format!("write the result of {key}"), write).await?.ok_or(Error::Stale)?);
        Ok(())
    }

    /// Replaces the record of what the learner's platform is owed, unless that is no longer `old`. Attempts that are
    /// added meanwhile do not make it stale, or a busy learner's score would be sent again and again.
    pub async fn replace_passback(
        &self,
        session: &LabSession,
        old: Option<&Passback>,
        new: &Passback,
        activity: &LtiActivity,
    ) -> Result<(), Error> {
        let key = Key::of(&session.metadata);
        let (api, action) = (self.api(&key), format!("write the passback of {key}"));
        for _ in 0..labyard_api::starting::RACES {
            let stored = call(&action, api.get_opt(&key.name)).await?.ok_or(Error::Stale)?;
            if !stored.belongs_to(session) || stored.spec.passback.as_deref() != old {
                self.remember(&stored);
                break;
            }
            let before = json!({"passback": old, "activity": stored.spec.activity});
            let spec = merge_patch(&before, &json!({"passback": new, "activity": activity}));
            let patch =
                json!({"metadata": {"resourceVersion": stored.metadata.resource_version}, "spec": spec});
            match call(&action, api.patch(&key.name, &patch_params(), &Patch::Merge(patch))).await {
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                written => return written.map(|result| self.remember(&result)),
            }
        }
        Err(Error::Stale)
    }

    fn remember(&self, result: &LabResult) {
        self.cache.put(&result.metadata, Arc::new(Some(ResultSummary::new(result))));
    }

    fn api(&self, key: &Key) -> Api<LabResult> {
        Api::namespaced(self.client.clone(), &key.namespace)
    }
}
