//! What every controller runs on: watch caches, the work queue, API calls, Events and the lease.
//!
//! kube's `Controller` is not used, because its stores hold whole objects and never see our own writes.
//! These caches keep only what a decision needs and are written through, which is what stops a lagging
//! watch from making a pool overshoot or a session start twice.

pub mod api;
pub mod cache;
pub mod events;
pub mod lease;
pub mod queue;
