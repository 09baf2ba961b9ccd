//! Kubernetes Events, sent in the background so that they never delay or fail a reconcile.
//!
//! kube's `Recorder` would fold a new message under a known reason into the old one. The controllers
//! only announce changes, so there is nothing to fold.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime};
use kube::api::ObjectMeta;
use kube::{Api, Client};
use labyard_api::{Finding, Reason, names};
use labyard_machine::Key;
use parking_lot::Mutex;
use tracing::{debug, info};

use super::api::{Error, call, post_params};
use super::queue::{Lane, Next, Priority, Turn};

/// Of each type. Any more are dropped.
const BACKLOG: usize = 1000;
const NOTE_BYTES: usize = 1000;
/// The two types of Event, which are also the two keys of this lane.
const WARNING: &str = "Warning";
const NORMAL: &str = "Normal";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub is_warning: bool,
    pub reason: Reason,
    pub note: String,
}

impl Notice {
    /// A warning, if `finding` is a problem that `conditions` do not show yet.
    pub fn of_new_problem(conditions: &[Condition], finding: &Finding) -> Option<Self> {
        let is_new = conditions.iter().all(|condition| condition.reason != finding.reason.as_str());
        (is_new && finding.reason.is_problem()).then(|| Self {
            is_warning: true,
            reason: finding.reason,
            note: finding.message.clone(),
        })
    }
}

struct Queued {
    notice: Notice,
    regarding: ObjectReference,
    time: Timestamp,
}

pub struct Events {
    client: Client,
    identity: String,
    lane: Arc<Lane>,
    warnings: Mutex<VecDeque<Queued>>,
    normal: Mutex<VecDeque<Queued>>,
}

impl Events {
    pub fn new(client: Client, identity: &str, lane: Arc<Lane>) -> Self {
        Self {
            client,
            identity: identity.to_owned(),
            lane,
            warnings: Mutex::default(),
            normal: Mutex::default(),
        }
    }

    /// A warning is sent at once. A normal Event is background work.
    pub fn announce(&self, regarding: ObjectReference, mut notice: Notice) {
        notice.note.truncate(notice.note.floor_char_boundary(NOTE_BYTES));
        info!(reason = notice.reason.as_str(), note = notice.note);
        let (kind, priority) =
            if notice.is_warning { (WARNING, Priority::Normal) } else { (NORMAL, Priority::Background) };
        let mut backlog = self.backlog(kind).lock();
        if backlog.len() < BACKLOG {
            backlog.push_back(Queued { notice, regarding, time: Timestamp::now() });
        }
        self.lane.add(Key::new("", kind), priority);
    }

    /// Sends the Events of one type that have been announced so far.
    pub async fn send(self: Arc<Self>, kind: Key, _: Turn) -> Result<Next, Error> {
        let backlog = std::mem::take(&mut *self.backlog(&kind.name).lock());
        for Queued { notice, regarding, time } in backlog {
            let api = Api::<Event>::namespaced(
                self.client.clone(),
                regarding.namespace.as_deref().unwrap_or_default(),
            );
            let name = names::hashed(
                regarding.name.as_deref().unwrap_or_default(),
                &[&fastrand::u64(..).to_string()],
            );
            let event = Event {
                metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
                type_: Some(kind.name.clone()),
                reason: Some(notice.reason.as_str().into()),
                note: Some(notice.note),
                action: Some("Reconcile".into()),
                regarding: Some(regarding),
                event_time: Some(MicroTime(time)),
                reporting_controller: Some("labyard.dev/operator".into()),
                reporting_instance: Some(self.identity.clone()),
                ..Event::default()
            };
            if let Err(error) = call("record an Event", api.create(&post_params(), &event)).await {
                debug!(%error);
            }
        }
        Ok(Next::NEVER)
    }

    fn backlog(&self, kind: &str) -> &Mutex<VecDeque<Queued>> {
        if kind == WARNING { &self.warnings } else { &self.normal }
    }
}
