//! Finds hand edits and strays among stored objects, by the operator's own builders and rules.

use std::collections::{BTreeMap, BTreeSet};

use kube_core::DynamicObject;
use labyard_api::{EgressMode, LabSession, OwnedKind, Phase, names};
use serde::Serialize;
use serde_json::Value;

use crate::drift::{self, Difference, Rules, Write};
use crate::objects::{self, Builder, Desired, Egress, Holder, Object, Part, RENDERED};
use crate::observed::ObservedObject;
use crate::{Installation, Key, recorded};

/// One object that is not as the operator would have it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Deviation {
    pub namespace: String,
    pub kind: OwnedKind,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    pub problem: Problem,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Problem {
    Edited,
    Deleted,
    /// An egress policy on a machine that should have none.
    Unwanted,
    /// Somebody else's object has its name.
    Foreign,
    /// It has our label and no owner.
    Stray,
    /// Another version or other settings rendered it, and whether it was edited since cannot be told.
    Unknown,
}

/// What repair would undo. Null stands for an absent field, and a Secret's data is only ever a hash.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Edit {
    pub path: String,
    pub found: Value,
    pub wanted: Value,
}

pub type StoredObjects = BTreeMap<(OwnedKind, Key), DynamicObject>;

/// The objects that a session should have.
pub fn expected(session: &LabSession) -> Vec<(OwnedKind, Key)> {
    let mut objects = Vec::new();
    for (index, Desired { key, machine, .. }) in machines_of(session).into_iter().enumerate() {
        let exists = |part: &Part| match part {
            Part::VolumeClaim => machine.is_persistent(),
            Part::EgressPolicy(_) => machine.egress.mode != EgressMode::None,
            Part::NamespacePolicy => index == 0,
            _ => true,
        };
        let parts = Part::all(true, Egress::Closed).into_iter().chain(private_policy(session, index));
        objects.extend(parts.filter(exists).map(|part| (part.kind(), part.key(&key))));
    }
    objects
}

/// The machines that a session has and is meant to keep.
fn machines_of(session: &LabSession) -> Vec<Desired> {
    let is_leaving =
        session.is_reset_pending() || session.is_ended() || session.metadata.deletion_timestamp.is_some();
    let status = session.status.as_ref().filter(|_| !is_leaving);
    status.map(|status| recorded::desired(session, status)).unwrap_or_default()
}

/// It belongs to the first machine. Until all have joined, the operator may be about to write it.
fn private_policy(session: &LabSession, index: usize) -> Option<Part> {
    let network = session.status.as_ref()?.private_network.as_ref()?;
    (index == 0 && network.joined).then(|| Part::private_policy(session.machines(), network))
}

/// Sorted by namespace, kind and name.
pub fn deviations(
    installation: &Installation,
    sessions: &[LabSession],
    objects: &StoredObjects,
) -> Vec<Deviation> {
    let mut audit = Audit { installation, objects, found: BTreeMap::new() };
    for session in sessions {
        let Some(status) = &session.status else { continue };
        for (index, (desired, recorded)) in
            machines_of(session).iter().zip(recorded::machines(status)).enumerate()
        {
            let subject = Subject {
                session: session.metadata.name.as_deref(),
                rules: Rules { drift: session.spec.drift.as_ref(), in_use: status.in_use == Some(true) },
                running: !matches!(session.phase(), Phase::Stopped | Phase::Pending),
                ready_guest: recorded.ready_guest.map(String::as_str),
            };
            audit.machine(desired, private_policy(session, index), subject);
        }
    }
    let mut guarded = BTreeSet::new();
    for ((kind, key), object) in objects {
        let observed = ObservedObject::new(*kind, object);
        match &observed.meta.owner {
            _ if observed.meta.is_terminating || key.name == names::NAMESPACE_POLICY => {}
            None if names::is_managed(&object.metadata) => {
                audit.note(*kind, key, None, Problem::Stray, Vec::new())
            }
            Some(pool) if pool.kind == "LabPool" => {
                let Some(machine) = observed.machine() else { continue };
                let holder = Holder::of_spares(&pool.name, &pool.uid);
                let subject = Subject { running: true, ..Subject::default() };
                audit.machine(&Desired { key: key.clone(), machine, holder }, None, subject);
            }
            _ => {}
        }
        guarded.extend(observed.vm().and(observed.rendered.as_ref()).map(|_| &key.namespace));
    }
    for namespace in guarded {
        let subject = Subject { rules: Rules { drift: None, in_use: true }, ..Subject::default() };
        audit.object(&objects::namespace_policy(installation, namespace), subject);
    }
    audit.found.into_values().collect()
}

/// Whose machine is being audited, and on what terms.
#[derive(Clone, Copy, Default)]
struct Subject<'a> {
    session: Option<&'a str>,
    rules: Rules<'a>,
    running: bool,
    ready_guest: Option<&'a str>,
}

struct Audit<'a> {
    installation: &'a Installation,
    objects: &'a StoredObjects,
    found: BTreeMap<(String, OwnedKind, String), Deviation>,
}

impl<'a> Audit<'a> {
    fn stored(&self, kind: OwnedKind, key: &Key) -> Option<&'a DynamicObject> {
        self.objects.get(&(kind, key.clone()))
    }

    fn machine(&mut self, desired: &Desired, private_policy: Option<Part>, subject: Subject<'_>) {
        let key = &desired.key;
        let vm =
            self.stored(OwnedKind::VirtualMachine, key).filter(|vm| vm.metadata.deletion_timestamp.is_none());
        // The other objects go with their VM.
        let Some(vm_uid) = vm.and_then(|vm| vm.metadata.uid.as_deref()) else {
            return self.object(&desired.vm(&self.installation.config, subject.running), subject);
        };
        let policy = self.stored(OwnedKind::NetworkPolicy, key);
        let open_to = policy.and_then(|policy| {
            policy.data["spec"]["podSelector"]["matchLabels"][names::VMI_UID_LABEL].as_str()
        });
        let opening = open_to.filter(|_| open_to != subject.ready_guest);
        let egress = opening.map_or(Egress::Closed, |instance| Egress::Provisioning(instance.to_owned()));

        let builder = Builder { installation: self.installation, desired, vm_uid, token: "" };
        for part in Part::all(subject.running, egress).into_iter().chain(private_policy) {
            let object = match part {
                Part::NamespacePolicy => continue,
                Part::Secret => Some(self.desired_secret(&builder)),
                _ => builder.build(&part).ok().flatten(),
            };
            let is_ours = |policy| ObservedObject::new(OwnedKind::NetworkPolicy, policy).rendered.is_some();
            match object {
                Some(object) => self.object(&object, subject),
                None if part.kind() == OwnedKind::NetworkPolicy && policy.is_some_and(is_ours) => {
                    self.note(part.kind(), key, subject.session, Problem::Unwanted, Vec::new());
                }
                None => {}
            }
        }
    }

    /// Only the operator has the key behind a token, so a Secret's data is judged by the hash that it carries.
    fn desired_secret(&self, builder: &Builder<'_>) -> Object {
        let mut desired = builder.secret("");
        let Some(stored) = self.stored(OwnedKind::Secret, &builder.desired.key) else { return desired };
        let observed = ObservedObject::new(OwnedKind::Secret, stored);
        if observed.token().is_some() {
            desired.content = stored.data["data"].clone();
        }
        if let Some(hash) = observed.rendered {
            desired.metadata.annotations.get_or_insert_default().insert(RENDERED.into(), hash);
        }
        desired
    }

    fn object(&mut self, desired: &Object, subject: Subject<'_>) {
        let (kind, key) = (desired.kind, desired.key());
        let stored = self.stored(kind, &key);
        let observed = stored.map(|object| ObservedObject::new(kind, object));
        let plan = drift::plan(desired, observed.as_ref(), subject.rules);
        let is_stray = stored.is_some_and(|object| names::is_managed(&object.metadata))
            && observed.as_ref().is_some_and(|observed| observed.meta.owner.is_none());
        let (problem, differences) = match (plan.write, plan.drifted, observed) {
            (Write::Foreign, ..) if is_stray => (Problem::Stray, Vec::new()),
            // Until a session has claimed the spare that it names, that VM is still its pool's.
            (Write::Foreign, ..) if subject.rules.in_use => (Problem::Foreign, Vec::new()),
            // The operator takes an object without its hash for outdated, but only a hand removes that.
            (Write::Patch(changes), _, Some(observed)) if observed.rendered.is_none() => {
                (Problem::Edited, changes)
            }
            (_, Some(drifted), _) if drifted.differences.is_empty() => (Problem::Deleted, Vec::new()),
            (_, Some(drifted), _) => (Problem::Edited, drifted.differences),
            (Write::Patch(changes), None, Some(observed))
                if may_hide_an_edit(desired, &observed, &changes, subject.rules) =>
            {
                (Problem::Unknown, Vec::new())
            }
            _ => return,
        };
        let edit = |difference: Difference| Edit {
            path: difference.path(),
            found: difference.found,
            wanted: difference.wanted,
        };
        self.note(kind, &key, subject.session, problem, differences.into_iter().map(edit).collect());
    }

    fn note(
        &mut self,
        kind: OwnedKind,
        key: &Key,
        session: Option<&str>,
        problem: Problem,
        edits: Vec<Edit>,
    ) {
        let Key { namespace, name } = key.clone();
        let deviation =
            Deviation { namespace, kind, name, session: session.map(str::to_owned), problem, edits };
        self.found.entry((key.namespace.clone(), kind, key.name.clone())).or_insert(deviation);
    }
}

/// The operator would overwrite an object that was rendered differently, and call none of `changes` drift. But the
/// operator may be another version than this program, and then it is this program that is out of date.
fn may_hide_an_edit(
    desired: &Object,
    observed: &ObservedObject,
    changes: &[Difference],
    rules: Rules<'_>,
) -> bool {
    let is_tolerated = |change: &Difference| {
        change.is_at(&["metadata", "annotations", RENDERED])
            || change.is_at(&["metadata", "ownerReferences"])
            || change.is_at(&["metadata", "labels", names::MANAGED_BY])
            || rules.ignores(desired.kind, Some(change))
    };
    let is_intact = drift::matches_own_hash(desired, observed);
    changes
        .iter()
        .filter(|change| !is_tolerated(change))
        .any(|change| !is_intact || change.is_at(&["metadata"]))
}

#[cfg(test)]
mod tests {
    use labyard_api::Machine;
    use serde_json::json;

    use super::*;
    use crate::resolve::ValidMachine;

    fn with_builder<T>(session: &LabSession, build: impl FnOnce(&Builder<'_>) -> T) -> T {
        let machine = ValidMachine::recorded(Machine::standard());
        let desired = &Desired { key: Key::new("labs", "vm"), machine, holder: Holder::session(session) };
        let installation = &Installation::placeholder(Default::default());
        build(&Builder { installation, desired, vm_uid: "uid", token: "token" })
    }

    /// The problems of a ready session after `edit` has changed its VM, Secret, Service and namespace policy.
    fn problems(spec: Value, edit: impl FnOnce(&mut Vec<Value>)) -> Vec<(OwnedKind, Problem)> {
        let status = json!({"phase": "Ready", "vmName": "vm", "machine": Machine::standard(), "inUse": true, "readyGuest": "ready"});
        let session = json!({"metadata": {"name": "a", "namespace": "labs", "uid": "a"}, "spec": spec, "status": status});
        let session: LabSession = serde_json::from_value(session).unwrap();
        with_builder(&session.clone(), |builder| {
            let objects = Part::all(true, Egress::Closed).map(|part| builder.build(&part).unwrap());
            let mut stored: Vec<_> = objects.iter().flatten().map(Object::to_json).collect();
            stored[0]["metadata"]["uid"] = json!("uid");
            edit(&mut stored);
            let entry = |value: Value| {
                let kind = serde_json::from_value(value["kind"].clone()).unwrap();
                let object: DynamicObject = serde_json::from_value(value).unwrap();
                ((kind, Key::of(&object.metadata)), object)
            };
            let found =
                deviations(builder.installation, &[session], &stored.into_iter().map(entry).collect());
            found.into_iter().map(|deviation| (deviation.kind, deviation.problem)).collect()
        })
    }

    #[test]
    fn another_versions_object_is_fine_while_it_matches_its_hash_and_is_never_passed_once_it_does_not() {
        for (index, kind, old, edited) in [
            (
                0,
                OwnedKind::VirtualMachine,
                "/spec/template/spec/hostname",
                "/spec/template/spec/domain/cpu/cores",
            ),
            (2, OwnedKind::Service, "/spec/ports/0/name", "/spec/type"),
            (3, OwnedKind::NetworkPolicy, "/spec/ingress/0/ports/0/port", "/spec/policyTypes"),
        ] {
            let problems_if = |is_edited: bool| {
                problems(json!({}), |objects| {
                    let object = &mut objects[index];
                    *object.pointer_mut(old).unwrap() = json!("earlier");
                    object["metadata"]["annotations"][RENDERED] =
                        json!(objects::content_hash(&object["spec"]));
                    if is_edited {
                        *object.pointer_mut(edited).unwrap() = json!("edited");
                    }
                })
            };
            assert_eq!((problems_if(false), problems_if(true)), (vec![], vec![(kind, Problem::Unknown)]));
        }
    }

    #[test]
    fn a_secret_is_judged_without_the_key() {
        let edit = |objects: &mut Vec<Value>| objects[1]["data"]["token"] = json!("eA==");
        assert_eq!(problems(json!({}), |_| {}), []);
        assert_eq!(problems(json!({}), edit), [(OwnedKind::Secret, Problem::Edited)]);
        assert_eq!(problems(json!({"drift": {"ignore": [{"kind": "Secret"}]}}), edit), []);
    }

    #[test]
    fn egress_may_be_open_only_to_a_guest_that_is_still_provisioning() {
        let open_to = |egress| {
            let session = LabSession::new("a", Default::default());
            let policy = with_builder(&session, |builder| {
                builder.build(&Part::EgressPolicy(egress)).unwrap().unwrap()
            });
            problems(json!({}), |objects| objects.push(policy.to_json()))
        };
        for opening in [Egress::Provisioning, Egress::Resume, Egress::Canary] {
            assert_eq!(open_to(opening("fresh".into())), []);
            assert_eq!(open_to(opening("ready".into())), [(OwnedKind::NetworkPolicy, Problem::Unwanted)]);
        }
    }

    #[test]
    fn lost_objects_and_lost_owners_are_found_unless_the_session_is_over() {
        let lost = [(OwnedKind::NetworkPolicy, Problem::Deleted), (OwnedKind::Service, Problem::Deleted)];
        assert_eq!(problems(json!({}), |objects| objects.truncate(2)), lost);
        assert_eq!(problems(json!({"state": "Ended"}), Vec::clear), []);
        let orphan = |objects: &mut Vec<Value>| objects[0]["metadata"]["ownerReferences"] = json!([]);
        assert_eq!(problems(json!({}), orphan), [(OwnedKind::VirtualMachine, Problem::Stray)]);
    }
}
