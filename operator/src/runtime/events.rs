//! Kubernetes Events, sent in the background so that they never delay or fail a reconcile.
//!
//! kube's `Recorder` would fold a new message under a known reason into the old one. The controllers
//! only announce changes, so there is nothing to fold.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime};
use kube::api::ObjectMeta;
use kube::{Api, Client};
use labyard_api::{Finding, Reason, names};
use tokio::sync::{Mutex, mpsc};
use tracing::{debug, info};

use super::api::{call, post_params};

const BACKLOG: usize = 2000;
const NOTE_BYTES: usize = 1000;
/// Good news waits up to this long for a rush of starts to pass.
const COURTESY: Duration = Duration::from_secs(5);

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
    sender: mpsc::Sender<Queued>,
    receiver: Mutex<mpsc::Receiver<Queued>>,
}

impl Default for Events {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        Self { sender, receiver: Mutex::new(receiver) }
    }
}

impl Events {
    pub fn announce(&self, regarding: ObjectReference, mut notice: Notice) {
        notice.note.truncate(notice.note.floor_char_boundary(NOTE_BYTES));
        info!(reason = notice.reason.as_str(), note = notice.note);
        // The last half of the backlog is kept for warnings.
        if notice.is_warning || self.sender.capacity() > BACKLOG / 2 {
            self.sender.try_send(Queued { notice, regarding, time: Timestamp::now() }).ok();
        }
    }

    /// Sends what is announced, for as long as the future is polled.
    pub async fn publish(&self, client: &Client, identity: &str, is_busy: impl Fn() -> bool) {
        let mut receiver = self.receiver.lock().await;
        while let Some(Queued { notice, regarding, time }) = receiver.recv().await {
            while !notice.is_warning && is_busy() && Timestamp::now() < time + COURTESY {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            let api =
                Api::<Event>::namespaced(client.clone(), regarding.namespace.as_deref().unwrap_or_default());
            let name = names::hashed(
                regarding.name.as_deref().unwrap_or_default(),
                &[&fastrand::u64(..).to_string()],
            );
            let event = Event {
                metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
                type_: Some(if notice.is_warning { "Warning" } else { "Normal" }.into()),
                reason: Some(notice.reason.as_str().into()),
                note: Some(notice.note),
                action: Some("Reconcile".into()),
                regarding: Some(regarding),
                event_time: Some(MicroTime(time)),
                reporting_controller: Some("labyard.dev/operator".into()),
                reporting_instance: Some(identity.into()),
                ..Event::default()
            };
            if let Err(error) = call("record an Event", api.create(&post_params(), &event)).await {
                debug!(%error);
            }
        }
    }
}
