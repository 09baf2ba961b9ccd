//! How an observed object differs from the desired one, and the patch that undoes it.
//!
//! Sent and stored objects are never equal, since platforms fill in values. So only the fields that we set are
//! compared, except in the specs of policies and Services, where an added field can open a way in or out.

use std::fmt;

use labyard_api::{DriftIgnore, OwnedKind};
use serde_json::{Value, json};

use crate::objects::Object;
use crate::observed::{ObservedObject, comparable};

/// One field that is not as it should be. A list counts as one field, as it does in a merge patch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    path: Vec<String>,
    /// Null if the field is missing.
    pub found: Value,
    /// Null if the field should not be there.
    pub wanted: Value,
}

impl Difference {
    pub fn path(&self) -> String {
        self.path.join(".")
    }

    /// Whether `rule` names this field or one above it. Naming something inside a list covers the list.
    pub fn is_ignored_by(&self, kind: OwnedKind, rule: &DriftIgnore) -> bool {
        let covers = |path: &String| {
            let rule = match path.strip_prefix('/') {
                Some(pointer) => pointer.replace('/', ".").replace("~1", "/").replace("~0", "~"),
                None => path.trim_start_matches('.').to_owned(),
            };
            let is_within = |inner: &str, outer: &str| {
                inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
            };
            is_within(&self.path(), &rule) || is_within(&rule, &self.path())
        };
        rule.kind == kind && rule.path.as_ref().is_none_or(covers)
    }

    pub fn is_at(&self, path: &[&str]) -> bool {
        self.path.len() >= path.len() && self.path.iter().zip(path).all(|(own, field)| own == field)
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.path())
    }
}

pub fn differences(desired: &Object, observed: &ObservedObject) -> Vec<Difference> {
    let (wanted, stored) =
        (comparable(desired.kind, &desired.metadata, &desired.content), observed.comparable());
    let mut found = Vec::new();
    for (field, wanted) in wanted.as_object().into_iter().flatten() {
        let is_exact = is_compared_exactly(desired.kind) && field == "spec";
        collect(&mut vec![field.clone()], wanted, &stored[field], is_exact, &mut found);
    }
    found
}

/// Whether a field that somebody adds to this kind's spec is a difference too.
pub(super) fn is_compared_exactly(kind: OwnedKind) -> bool {
    matches!(kind, OwnedKind::NetworkPolicy | OwnedKind::Service)
}

fn collect(
    path: &mut Vec<String>,
    wanted: &Value,
    stored: &Value,
    is_exact: bool,
    found: &mut Vec<Difference>,
) {
    let (Some(wanted_fields), Some(stored_fields)) = (wanted.as_object(), stored.as_object()) else {
        if !(if is_exact { wanted == stored } else { contains(stored, wanted) }) {
            found.push(Difference { path: path.clone(), found: stored.clone(), wanted: wanted.clone() });
        }
        return;
    };
    let added = stored_fields.keys().filter(|field| is_exact && !wanted_fields.contains_key(*field));
    for field in wanted_fields.keys().chain(added) {
        path.push(field.clone());
        collect(path, &wanted[field], &stored[field], is_exact, found);
        path.pop();
    }
}

fn contains(stored: &Value, wanted: &Value) -> bool {
    match (stored, wanted) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(field, value)| contains(&stored[field], value))
        }
        (Value::Array(stored), Value::Array(wanted)) => {
            stored.len() == wanted.len()
                && stored.iter().zip(wanted).all(|(stored, wanted)| contains(stored, wanted))
        }
        _ => stored == wanted,
    }
}

/// The merge patch that undoes `differences`.
pub fn patch(desired: &Object, observed: &ObservedObject, differences: &[Difference]) -> Value {
    let wanted = &desired.to_json();
    let mut patch = json!({"metadata": {"uid": observed.meta.uid}});
    // A version precondition would lose to every status write, so it guards only what says whose the object is.
    if differences
        .iter()
        .any(|found| found.is_at(&["metadata", "labels"]) || found.is_at(&["metadata", "ownerReferences"]))
    {
        patch["metadata"]["resourceVersion"] = json!(observed.meta.version);
    }
    for difference in differences {
        // From `wanted` itself, because a Secret's difference holds only hashes.
        let value = difference.path.iter().fold(wanted, |parent, field| &parent[field]);
        *difference.path.iter().fold(&mut patch, |parent, field| &mut parent[field]) = value.clone();
    }
    patch
}
