//! What a Kubernetes user may do, by a SubjectAccessReview. A yes is remembered briefly, and a no never.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Resource};
use labyard_api::LabSession;
use parking_lot::Mutex;

use super::permissions::{Permission, Target};
use super::tokens::{CACHE_TIME, Fingerprint};
use crate::api::{Connection, call};
use crate::problem::{Error, Result};

const CACHE_ENTRIES: usize = 10_000;

pub struct Caller {
    pub token: Fingerprint,
    pub user: Arc<UserInfo>,
    pub connection: Connection,
}

#[derive(Default)]
pub struct Grants(Cache<(Fingerprint, String), ()>);

impl Grants {
    pub async fn authorize<P: Permission>(&self, caller: &Caller, target: &Target) -> Result<()> {
        // A member's link opens sessions of any name, so a right to the one that is named like the class will not do.
        let name = if target.is_class && P::RESOURCE.starts_with("labsessions") { "" } else { &target.name };
        let key = (caller.token, format!("{} {} {} {name}", P::VERB, P::RESOURCE, target.ns));
        if self.0.get(&key, Instant::now()).is_some() {
            return Ok(());
        }
        let (resource, subresource) = P::RESOURCE.split_once('/').unwrap_or((P::RESOURCE, ""));
        let UserInfo { username, uid, groups, extra } = UserInfo::clone(&caller.user);
        let spec = SubjectAccessReviewSpec {
            user: username.clone(),
            uid,
            groups,
            extra,
            resource_attributes: Some(ResourceAttributes {
                group: Some(LabSession::group(&()).into()),
                verb: Some(P::VERB.into()),
                resource: Some(resource.into()),
                subresource: Some(subresource.into()),
                namespace: Some(target.ns.clone()),
                name: Some(name.into()),
                ..ResourceAttributes::default()
            }),
            non_resource_attributes: None,
        };
        let question = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let review =
            call(Api::all(caller.connection.client()).create(&PostParams::default(), &question)).await?;
        if !review.status.is_some_and(|status| status.allowed) {
            let is_instructors =
                ["labclasses/link", "labsessions/override", "labsessions/review"].contains(&P::RESOURCE);
            let role = if is_instructors { "labyard-instructor" } else { "labyard-backend" };
            return Err(Error::Forbidden(format!(
                "{} may not {} {} in the namespace {}; a RoleBinding there to {role} would allow it",
                username.unwrap_or_default(),
                P::VERB,
                P::RESOURCE,
                target.ns,
            )));
        }
        self.0.insert(key, (), Instant::now());
        Ok(())
    }
}

/// Forgets everything at once, when it is old or full. That bounds both age and size without a sweep.
struct Cache<K, V>(Mutex<(Instant, HashMap<K, V>)>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::new((Instant::now(), HashMap::new())))
    }
}

impl<K: Eq + std::hash::Hash, V: Clone> Cache<K, V> {
    fn get(&self, key: &K, now: Instant) -> Option<V> {
        let (since, entries) = &*self.0.lock();
        entries.get(key).filter(|_| now < *since + CACHE_TIME).cloned()
    }

    fn insert(&self, key: K, value: V, now: Instant) {
        let (since, entries) = &mut *self.0.lock();
        if now >= *since + CACHE_TIME || entries.len() >= CACHE_ENTRIES {
            (*since, *entries) = (now, HashMap::new());
        }
        entries.insert(key, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_is_bounded_in_age_and_size() {
        let (cache, now) = (Cache::default(), Instant::now() + CACHE_TIME);
        cache.insert(0, (), now);
        assert!(cache.get(&0, now + CACHE_TIME / 2).is_some());
        assert!(cache.get(&0, now + CACHE_TIME).is_none());
        (0..3 * CACHE_ENTRIES).for_each(|key| cache.insert(key, (), now));
        assert!(cache.0.lock().1.len() <= CACHE_ENTRIES);
    }
}
