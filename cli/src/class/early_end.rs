//! The mark that `class end` leaves, by which `apply` tells a file that has not changed from a new `endsAt`.

use jiff::Timestamp;
use serde_json::Value;

/// The `endsAt` that the command wrote, a slash, and the one that it replaced, if any.
pub const ANNOTATION: &str = "labyard.dev/ended-early";

pub fn mark(ended: Timestamp, planned: Option<Timestamp>) -> String {
    format!("{ended:.0}/{}", planned.map(|planned| format!("{planned:.0}")).unwrap_or_default())
}

/// When the command ended the `live` class, unless it has had another `endsAt` since or `wanted` is a new one.
pub fn standing(live: &Value, wanted: Option<Timestamp>) -> Option<Timestamp> {
    let found = live["metadata"]["annotations"][ANNOTATION].as_str()?;
    let ended = live["spec"]["endsAt"].as_str()?.parse().ok()?;
    let is_same =
        if wanted.is_some() { found == mark(ended, wanted) } else { found.starts_with(&mark(ended, None)) };
    is_same.then_some(ended)
}
