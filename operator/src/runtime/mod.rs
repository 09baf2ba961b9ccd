//! What every controller runs on: watch caches, work queues, API calls, Events and the lease.
//!
//! kube's `Controller` is not used, because its stores hold whole objects and never see our own writes.
//! These caches keep only what a decision needs and are written through, which is what stops a lagging
//! watch from making a pool overshoot or a session start twice.

pub mod api;
pub mod cache;
pub mod events;
pub mod lease;
pub mod queue;

use std::fmt;

use kube::api::ObjectMeta;

/// Names an object within its kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(meta: &ObjectMeta) -> Self {
        Self::new(meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default())
    }

    /// Another object in the same namespace.
    pub fn sibling(&self, name: &str) -> Self {
        Self::new(&self.namespace, name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}
