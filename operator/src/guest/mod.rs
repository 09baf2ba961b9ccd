//! Talks to guests on their way to Ready.
//!
//! Guests are slow and untrusted, so no reconcile waits for one to boot. Each has an attendant task that is given an
//! [`Errand`] and keeps a [`Report`]; a change in the report wakes whoever holds the VM.

mod attendant;
mod report;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use labyard_api::Reason;
use labyard_protocol::{Agent, Setup};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

pub use report::{Report, log_tail};

use crate::machine::Outcome;
use crate::runtime::Key;
use crate::site::Site;

#[derive(Clone, PartialEq, Eq)]
pub struct Contact {
    pub address: SocketAddr,
    pub token: String,
}

impl Contact {
    pub fn agent(&self) -> Agent {
        Agent::new(self.address, &self.token)
    }
}

#[derive(Clone, PartialEq)]
struct Errand {
    contact: Contact,
    /// Provisioning egress is closed, so the guest may be tested and told so.
    may_seal: bool,
    setup: Option<Setup>,
}

/// Dropping this ends the attendant.
struct Attendant {
    instance: String,
    errand: watch::Sender<Errand>,
    report: Arc<Mutex<Option<Arc<Report>>>>,
}

pub struct Guests {
    attendants: Mutex<HashMap<Key, Attendant>>,
    /// Receives the VMs whose report has changed.
    changes: mpsc::UnboundedSender<Key>,
}

impl Guests {
    pub fn new(changes: mpsc::UnboundedSender<Key>) -> Self {
        Self { attendants: Mutex::default(), changes }
    }

    /// What the agent of this boot of the VM has said, if anything.
    pub fn report(&self, vm: &Key, instance: &str) -> Option<Arc<Report>> {
        self.attendants
            .lock()
            .get(vm)
            .filter(|attendant| attendant.instance == instance)?
            .report
            .lock()
            .clone()
    }

    /// Sees the machine's guest through provisioning, and through `setup` if there is one.
    pub fn attend(&self, site: &Site, vm: &Key, machine: &Outcome, setup: Option<Setup>) {
        let (Some(instance), Some(contact)) = (&machine.instance, &machine.contact) else {
            return self.dismiss(vm);
        };
        let errand = Errand { contact: contact.clone(), may_seal: machine.is_closed, setup };
        let mut attendants = self.attendants.lock();
        if let Some(attendant) = attendants.get(vm).filter(|attendant| attendant.instance == instance.uid) {
            attendant.errand.send_if_modified(|old| std::mem::replace(old, errand) != *old);
        } else if matches!(machine.vm_finding().reason, Reason::Booting | Reason::Running) {
            let (errand, errands) = watch::channel(errand);
            let report = Arc::new(Mutex::new(None));
            let (slot, changes, key) = (report.clone(), self.changes.clone(), vm.clone());
            let publish = move |report: &Report| {
                *slot.lock() = Some(Arc::new(report.clone()));
                changes.send(key.clone()).ok();
            };
            let accepts_leaks = site.config.network.allow_unenforced_policies;
            tokio::spawn(attendant::attend(errands, site.canary(), accepts_leaks, publish));
            attendants.insert(vm.clone(), Attendant { instance: instance.uid.clone(), errand, report });
        }
    }

    pub fn dismiss(&self, vm: &Key) {
        self.attendants.lock().remove(vm);
    }
}
