//! What an operator process has in memory. Its caches learn of others' writes only when a watch delivers them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use labyard_machine::guest::{Conversation, Goal};
use labyard_machine::observed::Vm;

use super::cluster::{Objects, POOL};
use crate::pool::plan::{Backoff, SpareState};
use crate::runtime::lease::Outage;

/// All that a process has in memory, and loses when it dies.
#[derive(Default)]
pub struct Operator {
    pub since: Timestamp,
    pub outage: Option<Outage>,
    pub cache: Objects,
    /// What is to be reconciled, and when.
    pub queue: BTreeMap<Item, Timestamp>,
    pub watchers: BTreeMap<String, Watcher>,
    pub warned: BTreeMap<String, Timestamp>,
    pub spares: BTreeMap<String, (SpareState, Timestamp)>,
    pub backoff: Backoff,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Item {
    Session(String),
    Spare(String),
    Pool,
}

pub struct Watcher {
    pub instance: String,
    pub conversation: Conversation,
    pub goal: Goal,
    /// When its last call was answered.
    pub heard_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Stale,
    Unanswered,
    Crash,
}

impl Operator {
    pub fn new(since: Timestamp, outage: Option<Outage>) -> Self {
        Self { since, outage, ..Self::default() }
    }

    /// Makes the cache's view of one kind current, and queues whoever holds what has changed. False if nothing has.
    pub fn sync(&mut self, stored: &Objects, kind: usize, now: Timestamp) -> bool {
        let names = match kind {
            0 => {
                let names = replace(&mut self.cache.sessions, &stored.sessions);
                self.queue.extend(names.iter().map(|name| (Item::Session(name.clone()), now)));
                return !names.is_empty();
            }
            1 => {
                let changed = |(name, vm): &(&String, &Arc<Vm>)| stored.vms.get(*name) != Some(vm);
                let earlier: Vec<_> =
                    self.cache.vms.iter().filter(changed).map(|(name, _)| name.clone()).collect();
                earlier.iter().for_each(|name| self.wake_holder(name, now));
                replace(&mut self.cache.vms, &stored.vms)
            }
            2 => replace(&mut self.cache.instances, &stored.instances),
            _ => replace(&mut self.cache.children, &stored.children),
        };
        names.iter().for_each(|name| self.wake_holder(name, now));
        !names.is_empty()
    }

    pub fn wake_holder(&mut self, vm: &str, now: Timestamp) {
        match self.cache.vms.get(vm).and_then(|vm| vm.meta.owner.as_ref()) {
            Some(owner) if owner.uid == POOL => {
                self.queue.extend([(Item::Spare(vm.into()), now), (Item::Pool, now)])
            }
            Some(owner) => drop(self.queue.insert(Item::Session(owner.name.clone()), now)),
            None => drop(self.watchers.remove(vm)),
        }
    }

    pub fn vms_of(&self, owner: &str) -> Vec<Arc<Vm>> {
        self.cache.vms.values().filter(|vm| vm.meta.is_owned_by(owner)).cloned().collect()
    }

    pub fn spare_state(&self, vm: &Vm) -> SpareState {
        let new = || SpareState::Booting { progress: 0, finding: vm.finding.clone() };
        match self.spares.get(&vm.meta.key.name) {
            _ if vm.meta.is_terminating => SpareState::Terminating,
            known => known.map_or_else(new, |(state, _)| state.clone()),
        }
    }
}

/// Returns the names whose object has changed.
fn replace<T: Clone + PartialEq>(
    cache: &mut BTreeMap<String, T>,
    stored: &BTreeMap<String, T>,
) -> BTreeSet<String> {
    let differs = |name: &&String| cache.get(*name) != stored.get(*name);
    let changed: BTreeSet<_> = cache.keys().chain(stored.keys()).filter(differs).cloned().collect();
    changed.iter().for_each(|name| refresh(cache, stored, name));
    changed
}

pub fn refresh<T: Clone>(cache: &mut BTreeMap<String, T>, stored: &BTreeMap<String, T>, name: &str) {
    match stored.get(name) {
        Some(object) => cache.insert(name.into(), object.clone()),
        None => cache.remove(name),
    };
}
