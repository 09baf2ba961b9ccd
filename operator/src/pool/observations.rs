//! What has happened to each pool that has `autoscale`, until its status has taken that in.

use std::collections::HashMap;
use std::sync::Arc;

use labyard_machine::Key;
use parking_lot::Mutex;

use super::autoscale::Observation;
use crate::runtime::queue::Lane;

/// For one pool. Any more are dropped, which happens only while its status cannot be written.
const BACKLOG: usize = 10_000;

pub struct Observations {
    pool_lane: Arc<Lane>,
    pools: Mutex<HashMap<Key, Backlog>>,
}

#[derive(Default)]
struct Backlog {
    /// Of the pool's set of machines, if that is known.
    fingerprint: Option<String>,
    observations: Vec<Observation>,
}

impl Observations {
    pub fn new(pool_lane: Arc<Lane>) -> Self {
        Self { pool_lane, pools: Mutex::default() }
    }

    /// A pool's backlog. None is kept for a pool until it has asked.
    pub fn read(&self, pool: &Key, fingerprint: Option<&str>) -> Vec<Observation> {
        let mut pools = self.pools.lock();
        let backlog = pools.entry(pool.clone()).or_default();
        backlog.fingerprint = fingerprint.map(str::to_owned);
        backlog.observations.clone()
    }

    /// Drops the oldest of a pool's backlog.
    pub fn consume(&self, pool: &Key, count: usize) {
        if let Some(Backlog { observations, .. }) = self.pools.lock().get_mut(pool) {
            observations.drain(..count.min(observations.len()));
        }
    }

    pub fn forget(&self, pool: &Key) {
        self.pools.lock().remove(pool);
    }

    pub fn add(&self, pool: &Key, observation: Observation) {
        if let Some(backlog) = self.pools.lock().get_mut(pool) {
            backlog.observations.extend((backlog.observations.len() < BACKLOG).then_some(observation));
            self.pool_lane.add_after(pool.clone(), super::BATCH);
        }
    }

    /// The pools in a namespace that keep a backlog and have the set with this fingerprint.
    pub fn pools_with(&self, namespace: &str, fingerprint: &str) -> Vec<Key> {
        let pools = self.pools.lock();
        let has_machine = |backlog: &Backlog| backlog.fingerprint.as_deref() == Some(fingerprint);
        let found =
            pools.iter().filter(|(pool, backlog)| pool.namespace == namespace && has_machine(backlog));
        found.map(|(pool, _)| pool.clone()).collect()
    }
}
