//! Writes the status of a pool or a class: a few counts and a Ready condition.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use labyard_api::{ConditionType, Finding};
use serde::Serialize;

use crate::cluster::{Cluster, Kind};
use crate::runtime::api::Error;
use crate::runtime::events::Notice;

pub fn count(count: usize) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

/// Stores what `status` makes of the new conditions, unless it equals `old`, and announces a new problem.
pub async fn write<K: Kind, S: Serialize + PartialEq>(
    cluster: &Cluster,
    object: &K,
    old: Option<(&S, &[Condition])>,
    ready: Finding,
    now: Timestamp,
    status: impl FnOnce(Vec<Condition>) -> S,
) -> Result<(), Error> {
    let (old, conditions) = old.unzip();
    let mut conditions = conditions.unwrap_or_default().to_vec();
    let notice = Notice::of_new_problem(&conditions, &ready);
    ready.set(&mut conditions, ConditionType::Ready, object.meta().generation, now);
    let new = status(conditions);
    if old != Some(&new) {
        cluster.write_status(object, &old, &Some(&new)).await?;
        notice.into_iter().for_each(|notice| cluster.events.announce(object.object_ref(&()), notice));
    }
    Ok(())
}
