//! A copy, on its class, of each learner's used launch. The record on their session decides between replicas, but goes
//! when the session is deleted or the learner is erased.
//!
//! No launch waits for the copy, and a room's launches share one write a second.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use labyard_api::{LabClass, NonceRefusal, UsedNonce, names};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::Gateway;
use crate::limits::Expires;
use crate::store::Store;

const PAUSE: Duration = Duration::from_secs(1);
/// About half of what the record holds, so that learners cannot fill it and keep their teacher out.
const RECORD_BYTES: usize = 12 << 10;

#[derive(Default)]
pub struct Copies {
    waiting: Mutex<Vec<UsedNonce>>,
    turn: tokio::sync::Mutex<()>,
}

impl Expires for Copies {
    fn has_expired(&self, _: Instant) -> bool {
        true
    }
}

pub fn is_on(class: &LabClass, nonce: &UsedNonce) -> bool {
    nonce.added_to(&class.metadata, Timestamp::now()) == Err(NonceRefusal::Replayed)
}

pub fn copy(gateway: &Gateway, store: &Store, class: &LabClass, nonce: &UsedNonce) {
    let (sessions, name) = (store.sessions(), class.name_any());
    let key = (class.namespace().unwrap_or_default(), name.clone());
    let copies: Arc<Copies> = gateway.lti.copies.of(key, Instant::now(), Copies::default);
    copies.waiting.lock().push(nonce.clone());
    tokio::spawn(async move {
        let _turn = copies.turn.lock().await;
        let nonces = std::mem::take(&mut *copies.waiting.lock());
        if nonces.is_empty() {
            return;
        }
        let record = |class: &LabClass| Ok(with(&class.metadata, &nonces, Timestamp::now()));
        if let Err(error) = sessions.update_class(&name, record).await {
            tracing::debug!(%error, class = name, "cannot copy used launches to their class");
        }
        tokio::time::sleep(PAUSE).await;
    });
}

/// The merge patch that adds those which fit.
fn with(class: &ObjectMeta, nonces: &[UsedNonce], now: Timestamp) -> Option<Value> {
    let (mut class, mut patch) = (class.clone(), None);
    for nonce in nonces {
        let Some(record) = nonce.added_to(&class, now).ok().filter(|it| it.len() <= RECORD_BYTES) else {
            continue;
        };
        patch = Some(json!({"metadata": {"annotations": {names::LTI_NONCES: record}}}));
        class.annotations.get_or_insert_default().insert(names::LTI_NONCES.to_owned(), record);
    }
    patch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn learners_leave_room_for_their_teachers_launch() {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let nonces: Vec<_> = (0..1000).map(|number| UsedNonce::new(&number.to_string(), now)).collect();
        let patch = with(&ObjectMeta::default(), &nonces, now).unwrap();
        let class: ObjectMeta = serde_json::from_value(patch["metadata"].clone()).unwrap();
        assert_eq!(nonces[299].added_to(&class, now), Err(NonceRefusal::Replayed));
        assert!(UsedNonce::new("teacher", now).added_to(&class, now).is_ok());
        assert_eq!(with(&class, &nonces[..300], now), None);
    }
}
