//! The writes of a launch from a learning platform. Each is conditional, so that any replica can take any launch.

use std::fmt::Debug;

use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::core::NamespaceResourceScope;
use kube::{Resource, ResourceExt};
use labyard_api::{Duration, LabClass, LabSession, NonceRefusal, UsedNonce, names};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::decode;
use crate::error::Error;
use crate::retry::Retry;
use crate::sessions::{Sessions, unless_conflict};

impl Sessions {
    /// Gives a member their live session, and records the launch on it. A new one is made with the record, and with
    /// `idle_timeout`, so a first launch costs no more writes than any start.
    pub async fn launch(
        &self,
        class: &LabClass,
        user: &str,
        nonce: &UsedNonce,
        idle_timeout: Option<&Duration>,
    ) -> Result<Result<LabSession, NonceRefusal>, Error> {
        let (earlier, now) =
            (self.recent_of_user(Some(&class.spec.lab), user).await?.items, Timestamp::now());
        if earlier.iter().any(|session| nonce.added_to(&session.metadata, now) == Err(NonceRefusal::Replayed))
        {
            return Ok(Err(NonceRefusal::Replayed));
        }
        let prepare = |next: &mut LabSession| {
            next.spec.idle_timeout = idle_timeout.cloned();
            let record = nonce.added_to(&next.metadata, now).ok();
            next.annotations_mut().extend(record.map(|record| (names::LTI_NONCES.to_owned(), record)));
        };
        let started = self.admit_as(class, user, earlier, prepare).await?;
        match started.is_new {
            true => Ok(Ok(started.session)),
            false => self.use_nonce(&started.session.name_any(), nonce, json!({})).await,
        }
    }

    /// Records a launch on the object that it opens, along with these other `annotations`.
    pub async fn use_nonce<K>(
        &self,
        name: &str,
        nonce: &UsedNonce,
        annotations: Value,
    ) -> Result<Result<K, NonceRefusal>, Error>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
    {
        let record = |object: &K| {
            let mut annotations = annotations.clone();
            annotations[names::LTI_NONCES] = nonce.added_to(object.meta(), Timestamp::now())?.into();
            Ok(Some(json!({"metadata": {"annotations": annotations}})))
        };
        self.update_object(name, record).await
    }

    /// Applies the merge patch, if any, that `decide` gives for the object as it is at that moment.
    pub async fn update_object<K, R>(
        &self,
        name: &str,
        decide: impl Fn(&K) -> Result<Option<Value>, R>,
    ) -> Result<Result<K, R>, Error>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
    {
        let mut retry = Retry::new(&K::kind(&()), name);
        loop {
            let attempt = async {
                let object: K = decode::object(self.call(self.reader::<K>().get(name)).await?)?;
                let mut patch = match decide(&object) {
                    Ok(Some(patch)) => patch,
                    settled => return Ok(Some(settled.map(|_| object))),
                };
                patch["metadata"]["resourceVersion"] = json!(object.resource_version());
                let (api, params) = (self.api::<K>(), PatchParams::default());
                Ok(unless_conflict(self.call(api.patch(name, &params, &Patch::Merge(patch))).await)?.map(Ok))
            };
            if let Some(outcome) = retry.settle(attempt.await).await? {
                return Ok(outcome);
            }
        }
    }
}
