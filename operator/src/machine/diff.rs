//! How a live object differs from the one that is wanted, and the patch that undoes it.
//!
//! Sent and stored objects are never equal, since platforms fill in values. So only the fields that we set are
//! compared, except in the specs of policies and Services, where an added field can open a way in or out.

use std::fmt;

use labyard_api::{DriftIgnore, OwnedKind};
use serde_json::{Value, json};

use super::live::{Live, comparable};
use crate::build;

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

pub fn differences(kind: OwnedKind, wanted: &Value, live: &Live) -> Vec<Difference> {
    let wanted = comparable(kind, &wanted["metadata"], &wanted[build::content_field(kind)]);
    let is_closed = matches!(kind, OwnedKind::NetworkPolicy | OwnedKind::Service);
    let mut found = Vec::new();
    let live = live.comparable();
    for (field, wanted) in wanted.as_object().into_iter().flatten() {
        collect(&mut vec![field.clone()], wanted, &live[field], is_closed && field == "spec", &mut found);
    }
    found
}

fn collect(
    path: &mut Vec<String>,
    wanted: &Value,
    live: &Value,
    is_closed: bool,
    found: &mut Vec<Difference>,
) {
    let (Some(wanted_fields), Some(live_fields)) = (wanted.as_object(), live.as_object()) else {
        if !(if is_closed { wanted == live } else { contains(live, wanted) }) {
            found.push(Difference { path: path.clone(), found: live.clone(), wanted: wanted.clone() });
        }
        return;
    };
    let added = live_fields.keys().filter(|field| is_closed && !wanted_fields.contains_key(*field));
    for field in wanted_fields.keys().chain(added) {
        path.push(field.clone());
        collect(path, &wanted[field], &live[field], is_closed, found);
        path.pop();
    }
}

fn contains(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(field, value)| contains(&live[field], value))
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| contains(live, wanted))
        }
        _ => live == wanted,
    }
}

/// The merge patch that undoes `differences`.
pub fn patch(wanted: &Value, live: &Live, differences: &[Difference]) -> Value {
    let mut patch = json!({"metadata": {"uid": live.uid}});
    // A version precondition would lose to every status write, so it guards only what says whose the object is.
    if differences
        .iter()
        .any(|found| found.is_at(&["metadata", "labels"]) || found.is_at(&["metadata", "ownerReferences"]))
    {
        patch["metadata"]["resourceVersion"] = json!(live.version);
    }
    for difference in differences {
        // From `wanted` itself, because a Secret's difference holds only hashes.
        let value = difference.path.iter().fold(wanted, |parent, field| &parent[field]);
        *difference.path.iter().fold(&mut patch, |parent, field| &mut parent[field]) = value.clone();
    }
    patch
}

#[cfg(test)]
mod tests {
    use labyard_api::{LabSession, Machine};

    use super::*;
    use crate::build::{Blueprint, Holder};
    use crate::runtime::Key;

    fn edited(kind: OwnedKind, wanted: &Value, edit: impl FnOnce(&mut Value)) -> (Vec<Difference>, Value) {
        let mut stored = wanted.clone();
        edit(&mut stored);
        let live = Live::new(kind, &serde_json::from_value(stored).unwrap());
        let differences = differences(kind, wanted, &live);
        let patch = patch(wanted, &live, &differences);
        (differences, patch)
    }

    fn paths(differences: &[Difference]) -> Vec<String> {
        differences.iter().map(Difference::path).collect()
    }

    #[test]
    fn what_kubevirt_fills_in_is_no_difference_but_a_second_port_is() {
        let holder = Holder::session(&LabSession::new("alice", Default::default()));
        let blueprint = Blueprint { key: Key::new("labs", "vm"), machine: &Machine::standard(), holder };
        let (differences, _) =
            edited(OwnedKind::VirtualMachine, &build::virtual_machine(&blueprint, true), |vm| {
                let domain = &mut vm["spec"]["template"]["spec"]["domain"];
                domain["machine"] = json!({"type": "q35"});
                domain["devices"]["disks"][0]["cache"] = json!("none");
                domain["devices"]["interfaces"][0]["ports"].as_array_mut().unwrap().push(json!({"port": 22}));
                vm["metadata"]["labels"]["team"] = json!("blue");
            });
        assert_eq!(paths(&differences), ["spec.template.spec.domain.devices.interfaces"]);
    }

    #[test]
    fn a_field_added_to_a_service_is_removed_again() {
        let (_, patch) =
            edited(OwnedKind::Service, &build::service(&Key::new("labs", "vm"), "uid"), |service| {
                service["spec"]["clusterIP"] = json!("10.0.0.1");
                service["spec"]["externalIPs"] = json!(["192.0.2.1"]);
                service["spec"]["selector"]["app"] = json!("other");
            });
        assert_eq!(patch["spec"], json!({"externalIPs": null, "selector": {"app": null}}));
    }

    #[test]
    fn a_secrets_difference_shows_no_secret_and_its_patch_restores_it() {
        let wanted = build::secret(&Key::new("labs", "vm"), "uid", "#cloud-config", "hunter2");
        let (differences, patch) =
            edited(OwnedKind::Secret, &wanted, |secret| secret["data"]["token"] = json!("eA=="));
        assert_eq!(paths(&differences), ["data"]);
        assert!(!format!("{differences:?}").contains(wanted["data"]["token"].as_str().unwrap()));
        assert_eq!(patch["data"], wanted["data"]);
    }

    #[test]
    fn an_ignore_rule_covers_whole_fields_only() {
        let difference =
            Difference { path: vec!["spec".into(), "ports".into()], found: json!(1), wanted: json!(2) };
        let ignored = |kind, path: Option<&str>| {
            difference.is_ignored_by(OwnedKind::Service, &DriftIgnore { kind, path: path.map(Into::into) })
        };
        for path in ["spec", "spec.ports", ".spec.ports", "/spec/ports", "spec.ports[0].port"] {
            assert!(ignored(OwnedKind::Service, Some(path)), "{path}");
        }
        assert!(ignored(OwnedKind::Service, None));
        assert!(!ignored(OwnedKind::Service, Some("spec.port")));
        assert!(!ignored(OwnedKind::Secret, None));
    }
}
