//! What to do about one object: make it, mend it, report it or leave it alone.

use std::fmt;

use labyard_api::{Drift, DriftPolicy, OwnedKind, names};
use serde_json::{Value, json};

use super::diff::{Difference, differences};
use super::live::Live;
use crate::build::{self, RENDERED};

/// How hand edits to an object are treated.
#[derive(Clone, Copy, Default)]
pub struct Rules<'a> {
    pub drift: Option<&'a Drift>,
    /// The object has existed, so its absence is a hand edit too.
    pub established: bool,
}

/// A hand edit to one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drifted {
    pub kind: OwnedKind,
    pub name: String,
    /// Empty if the object was deleted.
    pub differences: Vec<Difference>,
}

impl Drifted {
    pub fn is_deleted_disk(&self) -> bool {
        self.kind == OwnedKind::PersistentVolumeClaim && self.differences.is_empty()
    }
}

impl fmt::Display for Drifted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths: Vec<String> = self.differences.iter().map(Difference::path).collect();
        let what = if paths.is_empty() { "deleted".to_owned() } else { paths.join(", ") };
        write!(formatter, "{:?}/{} ({what})", self.kind, self.name)
    }
}

#[derive(Debug, PartialEq)]
pub enum Write {
    Nothing,
    Create,
    Patch(Vec<Difference>),
    /// The name belongs to somebody else's object.
    Foreign,
}

#[derive(Debug, PartialEq)]
pub struct Plan {
    pub write: Write,
    /// What `write` repairs, or under the policy Report leaves alone.
    pub drifted: Option<Drifted>,
}

impl Rules<'_> {
    pub fn repairs(&self) -> bool {
        self.drift.and_then(|drift| drift.policy) != Some(DriftPolicy::Report)
    }

    fn ignores(&self, kind: OwnedKind, difference: Option<&Difference>) -> bool {
        self.drift.iter().flat_map(|drift| &drift.ignore).any(|rule| match difference {
            Some(difference) => difference.is_ignored_by(kind, rule),
            None => rule.kind == kind && rule.path.is_none(),
        })
    }
}

pub fn object(kind: OwnedKind, wanted: &Value, live: Option<&Live>, rules: Rules<'_>) -> Plan {
    let name = wanted["metadata"]["name"].as_str().unwrap_or_default();
    let drifted = |differences| Some(Drifted { kind, name: name.to_owned(), differences });
    let Some(live) = live else {
        return match rules.established {
            false => Plan { write: Write::Create, drifted: None },
            true if rules.ignores(kind, None) => Plan { write: Write::Nothing, drifted: None },
            true => Plan {
                write: if rules.repairs() { Write::Create } else { Write::Nothing },
                drifted: drifted(vec![]),
            },
        };
    };
    if !is_ours(wanted, live) {
        return Plan { write: Write::Foreign, drifted: None };
    }
    if live.terminating {
        // A deleted claim lingers until its guest stops, and that is the time that there is to copy files off it.
        let is_doomed_disk = kind == OwnedKind::PersistentVolumeClaim && !rules.ignores(kind, None);
        return Plan { write: Write::Nothing, drifted: drifted(vec![]).filter(|_| is_doomed_disk) };
    }
    // What the operator itself wants has changed: by a stop, a closing network or an upgrade.
    let is_update = live.rendered.as_deref() != wanted["metadata"]["annotations"][RENDERED].as_str();
    let is_new_template =
        is_update && kind == OwnedKind::VirtualMachine && has_earlier_template(wanted, live);
    let is_own = |difference: &Difference| {
        // Without these two the object could be neither watched nor cleaned up, so no policy keeps them off.
        difference.is_at(&["metadata", "ownerReferences"])
            || difference.is_at(&["metadata", "labels", names::MANAGED_BY])
            || difference.is_at(&["metadata", "annotations", RENDERED])
            || is_update && (kind != OwnedKind::VirtualMachine || difference.is_at(&["spec", "runStrategy"]))
            || is_new_template && !rules.ignores(kind, Some(difference))
    };
    let (mut changes, mut edits): (Vec<_>, Vec<_>) =
        differences(kind, wanted, live).into_iter().partition(is_own);
    // A volume can grow but never shrink, so there is no undoing that edit.
    let is_growth =
        |edit: &Difference| kind == OwnedKind::PersistentVolumeClaim && edit.is_at(&["spec", "resources"]);
    edits.retain(|edit| !rules.ignores(kind, Some(edit)) && !is_growth(edit));
    if rules.repairs() {
        changes.extend(edits.iter().cloned());
    }
    Plan {
        write: if changes.is_empty() { Write::Nothing } else { Write::Patch(changes) },
        drifted: if edits.is_empty() { None } else { drifted(edits) },
    }
}

/// Whether the operator last wrote another template to this VM, and not just another run strategy.
fn has_earlier_template(wanted: &Value, live: &Live) -> bool {
    let hash_with = |strategy: &str| {
        let mut spec = wanted["spec"].clone();
        spec["runStrategy"] = json!(strategy);
        build::content_hash(&spec)
    };
    live.rendered
        .as_ref()
        .is_some_and(|written| *written != hash_with("Halted") && *written != hash_with("Always"))
}

/// Ours if its owner is, or if we made it and it has no owner or that of an earlier VM of this name.
pub fn is_ours(wanted: &Value, live: &Live) -> bool {
    let owner = &wanted["metadata"]["ownerReferences"][0];
    match &live.owner {
        Some(found) if owner["uid"] == found.uid => true,
        Some(found) => {
            live.rendered.is_some() && found.kind == "VirtualMachine" && owner["name"] == found.name
        }
        None => live.rendered.is_some() && live.vm().is_none(),
    }
}

#[cfg(test)]
mod tests {
    use labyard_api::{LabSession, Machine};

    use super::*;
    use crate::build::{Blueprint, Holder};
    use crate::runtime::Key;

    fn live(kind: OwnedKind, mut object: Value, edit: impl FnOnce(&mut Value)) -> Live {
        edit(&mut object);
        Live::new(kind, &serde_json::from_value(object).unwrap())
    }

    fn patched(plan: &Plan) -> Vec<String> {
        if let Write::Patch(changes) = &plan.write {
            changes.iter().map(Difference::path).collect()
        } else {
            vec![]
        }
    }

    #[test]
    fn report_leaves_a_hand_edit_but_never_blocks_a_stop() {
        let holder = Holder::session(&LabSession::new("alice", Default::default()));
        let blueprint = Blueprint { key: Key::new("labs", "vm"), machine: &Machine::standard(), holder };
        let vm = live(OwnedKind::VirtualMachine, build::virtual_machine(&blueprint, true), |vm| {
            vm["spec"]["template"]["spec"]["domain"]["cpu"]["cores"] = json!(8);
        });
        let drift = serde_yaml::from_str("policy: Report").unwrap();
        let rules = Rules { drift: Some(&drift), established: true };
        let plan =
            object(OwnedKind::VirtualMachine, &build::virtual_machine(&blueprint, false), Some(&vm), rules);
        assert_eq!(patched(&plan), ["metadata.annotations.labyard.dev/rendered", "spec.runStrategy"]);
        assert_eq!(
            plan.drifted.unwrap().to_string(),
            "VirtualMachine/vm (spec.template.spec.domain.cpu.cores)"
        );
    }

    #[test]
    fn a_new_template_after_an_upgrade_is_written_and_is_not_drift() {
        let holder = Holder::session(&LabSession::new("alice", Default::default()));
        let blueprint = Blueprint { key: Key::new("labs", "vm"), machine: &Machine::standard(), holder };
        let wanted = build::virtual_machine(&blueprint, true);
        let old = live(OwnedKind::VirtualMachine, wanted.clone(), |vm| {
            vm["spec"]["template"]["spec"]["hostname"] = json!("earlier");
            vm["metadata"]["annotations"][RENDERED] = json!(build::content_hash(&vm["spec"]));
            vm["spec"]["template"]["spec"]["domain"]["cpu"]["cores"] = json!(8);
        });
        for policy in ["Repair", "Report"] {
            let ignore = "[{kind: VirtualMachine, path: spec.template.spec.domain.cpu}]";
            let drift = serde_yaml::from_str(&format!("{{policy: {policy}, ignore: {ignore}}}")).unwrap();
            let rules = Rules { drift: Some(&drift), established: true };
            let plan = object(OwnedKind::VirtualMachine, &wanted, Some(&old), rules);
            assert_eq!(
                patched(&plan),
                ["metadata.annotations.labyard.dev/rendered", "spec.template.spec.hostname"]
            );
            assert_eq!(plan.drifted, None);
        }
    }

    #[test]
    fn new_user_data_after_an_upgrade_is_written_and_is_not_drift() {
        let secret = |user_data| build::secret(&Key::new("labs", "vm"), "uid", user_data, "token");
        let drift = serde_yaml::from_str("{policy: Report, ignore: [{kind: Secret}]}").unwrap();
        let old = live(OwnedKind::Secret, secret("old agent"), |_| {});
        let plan = object(
            OwnedKind::Secret,
            &secret("new agent"),
            Some(&old),
            Rules { drift: Some(&drift), established: true },
        );
        assert!(patched(&plan).contains(&"data".to_owned()));
        assert_eq!(plan.drifted, None);
    }

    #[test]
    fn an_object_that_we_did_not_make_is_foreign() {
        let wanted = build::service(&Key::new("labs", "vm"), "uid");
        let write = |edit: fn(&mut Value)| {
            let found = live(OwnedKind::Service, wanted.clone(), edit);
            object(OwnedKind::Service, &wanted, Some(&found), Rules::default()).write
        };
        assert_eq!(write(|_| {}), Write::Nothing);
        assert_eq!(write(|service| service["metadata"] = json!({"name": "vm"})), Write::Foreign);
        assert!(matches!(
            write(|service| service["metadata"]["ownerReferences"][0]["uid"] = json!("old")),
            Write::Patch(_)
        ));
    }
}
