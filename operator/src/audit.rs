//! Finds hand edits and strays from outside the operator, by its own builders and rules. It only reads.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client};
use labyard_api::{LabSession, Machine, OwnedKind, Phase, names};
use serde::Serialize;
use serde_json::{Value, json};

use crate::build::{self, Blueprint, Holder, Tenancy};
use crate::cluster::OWNED_KINDS;
use crate::machine::diff::Difference;
use crate::machine::live::Live;
use crate::machine::plan::{self, Rules, Write};
use crate::runtime::Key;
use crate::runtime::api::call;
use crate::site::{Site, read_config};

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
}

/// What repair would undo. Null stands for an absent field, and a Secret's data is only ever a hash.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Edit {
    pub path: String,
    pub found: Value,
    pub wanted: Value,
}

/// The deviations in one namespace or in all, sorted. Whatever cannot be read is an error.
pub async fn audit(client: &Client, namespace: Option<&str>) -> Result<Vec<Deviation>> {
    let site =
        Site::placeholder(read_config(client, names::SYSTEM_NAMESPACE).await?, names::SYSTEM_NAMESPACE);
    let api =
        namespace.map_or_else(|| Api::all(client.clone()), |name| Api::namespaced(client.clone(), name));
    let sessions =
        async || call("list LabSessions", api.list(&ListParams::default())).await.map(|list| list.items);
    let before: Vec<LabSession> = sessions().await?;
    let objects = read_objects(client, namespace, &before).await?;
    // A session that was reset or ended meanwhile has lost its objects, but not to a hand edit.
    let state = |session: &LabSession| (session.metadata.uid.clone(), vm_of(session).map(|(key, _)| key));
    let after: BTreeSet<_> = sessions().await?.iter().map(state).collect();
    let steady: Vec<_> = before.into_iter().filter(|session| after.contains(&state(session))).collect();
    Ok(deviations(&site, &steady, &objects))
}

type Objects = BTreeMap<(OwnedKind, Key), DynamicObject>;

async fn read_objects(client: &Client, namespace: Option<&str>, sessions: &[LabSession]) -> Result<Objects> {
    let mut objects = Objects::new();
    for kind in OWNED_KINDS {
        let resource = build::resource(kind);
        let within =
            |namespace: &str| Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
        let api = namespace.map_or_else(|| Api::all_with(client.clone(), &resource), within);
        let listed = call(
            format!("list {}", resource.plural),
            api.list(&ListParams::default().labels(names::MANAGED)),
        )
        .await?;
        objects.extend(listed.into_iter().map(|object| ((kind, Key::of(&object.metadata)), object)));

        // An object that has lost our label is missing from the list, but not from the cluster.
        let expected: BTreeSet<Key> =
            sessions.iter().filter_map(vm_of).flat_map(|(vm, machine)| expected(kind, vm, machine)).collect();
        for key in expected {
            if !objects.contains_key(&(kind, key.clone()))
                && let Some(object) =
                    call(format!("read {key}"), within(&key.namespace).get_opt(&key.name)).await?
            {
                objects.insert((kind, key), object);
            }
        }
    }
    Ok(objects)
}

fn expected(kind: OwnedKind, vm: Key, machine: &Machine) -> Vec<Key> {
    let is_closed = machine.egress.mode == labyard_api::EgressMode::None;
    match kind {
        OwnedKind::NetworkPolicy if is_closed => vec![vm.sibling(names::NAMESPACE_POLICY)],
        OwnedKind::NetworkPolicy => vec![vm.sibling(names::NAMESPACE_POLICY), vm],
        OwnedKind::PersistentVolumeClaim if !machine.is_persistent() => Vec::new(),
        _ => vec![vm],
    }
}

/// The machine that a session has and is meant to keep.
fn vm_of(session: &LabSession) -> Option<(Key, &Machine)> {
    let status = session.status.as_ref()?;
    let is_leaving =
        session.is_reset_pending() || session.is_ended() || session.metadata.deletion_timestamp.is_some();
    let name = status.vm_name.as_ref().filter(|_| !is_leaving)?;
    Some((Key::of(&session.metadata).sibling(name), status.machine.as_ref()?))
}

fn deviations(site: &Site, sessions: &[LabSession], objects: &Objects) -> Vec<Deviation> {
    let mut audit = Audit { site, objects, found: BTreeMap::new() };
    for session in sessions {
        let (Some((key, machine)), Some(status)) = (vm_of(session), &session.status) else { continue };
        let subject = Subject {
            session: session.metadata.name.as_deref(),
            rules: Rules { drift: session.spec.drift.as_ref(), established: status.in_use == Some(true) },
            running: !matches!(session.phase(), Phase::Stopped | Phase::Pending),
            proven: status.ready_guest.as_deref(),
        };
        audit.machine(&Blueprint { key, machine, holder: Holder::session(session) }, subject);
    }
    let mut guarded = BTreeSet::new();
    for ((kind, key), object) in objects {
        let live = Live::new(*kind, object);
        match &live.owner {
            _ if live.terminating || key.name == names::NAMESPACE_POLICY => {}
            None if names::is_managed(&object.metadata) => {
                audit.note(*kind, key, None, Problem::Stray, Vec::new())
            }
            Some(pool) if pool.kind == "LabPool" => {
                let Some(machine) = &live.machine() else { continue };
                let holder =
                    Holder { name: pool.name.clone(), uid: pool.uid.clone(), tenancy: Tenancy::Spare };
                let subject = Subject { running: true, ..Subject::default() };
                audit.machine(&Blueprint { key: key.clone(), machine, holder }, subject);
            }
            _ => {}
        }
        guarded.extend(live.vm().and(live.rendered.as_ref()).map(|_| &key.namespace));
    }
    for namespace in guarded {
        let subject = Subject { rules: Rules { drift: None, established: true }, ..Subject::default() };
        audit.object(OwnedKind::NetworkPolicy, &build::namespace_policy(site, namespace), subject);
    }
    audit.found.into_values().collect()
}

/// Whose machine is being audited, and on what terms.
#[derive(Clone, Copy, Default)]
struct Subject<'a> {
    session: Option<&'a str>,
    rules: Rules<'a>,
    running: bool,
    /// An instance that is past provisioning.
    proven: Option<&'a str>,
}

struct Audit<'a> {
    site: &'a Site,
    objects: &'a Objects,
    found: BTreeMap<(String, OwnedKind, String), Deviation>,
}

impl<'a> Audit<'a> {
    fn stored(&self, kind: OwnedKind, key: &Key) -> Option<&'a DynamicObject> {
        self.objects.get(&(kind, key.clone()))
    }

    fn machine(&mut self, blueprint: &Blueprint<'_>, subject: Subject<'_>) {
        let (key, machine) = (&blueprint.key, blueprint.machine);
        self.object(OwnedKind::VirtualMachine, &build::virtual_machine(blueprint, subject.running), subject);
        // The rest goes with its VM.
        let vm =
            self.stored(OwnedKind::VirtualMachine, key).filter(|vm| vm.metadata.deletion_timestamp.is_none());
        let Some(uid) = vm.and_then(|vm| vm.metadata.uid.as_deref()) else { return };

        self.object(OwnedKind::Secret, &self.wanted_secret(key, uid), subject);
        self.object(OwnedKind::Service, &build::service(key, uid), subject);
        if let Some(claim) = build::volume_claim(key, uid, machine) {
            self.object(OwnedKind::PersistentVolumeClaim, &claim, subject);
        }
        let policy = self.stored(OwnedKind::NetworkPolicy, key);
        let open_to = policy.and_then(|policy| {
            policy.data["spec"]["podSelector"]["matchLabels"][names::VMI_UID_LABEL].as_str()
        });
        let provisioning = open_to.filter(|_| open_to != subject.proven);
        match build::egress_policy(self.site, key, uid, machine, provisioning) {
            Some(wanted) => self.object(OwnedKind::NetworkPolicy, &wanted, subject),
            None if policy
                .is_some_and(|policy| Live::new(OwnedKind::NetworkPolicy, policy).rendered.is_some()) =>
            {
                self.note(OwnedKind::NetworkPolicy, key, subject.session, Problem::Unwanted, Vec::new());
            }
            None => {}
        }
    }

    /// Only the operator has the key behind a token, so a Secret's data is judged by the hash that it carries.
    fn wanted_secret(&self, key: &Key, vm_uid: &str) -> Value {
        let mut wanted = build::secret(key, vm_uid, "", "");
        let Some(stored) = self.stored(OwnedKind::Secret, key) else { return wanted };
        let live = Live::new(OwnedKind::Secret, stored);
        if live.token().is_some() {
            wanted["data"] = stored.data["data"].clone();
        }
        if let Some(hash) = live.rendered {
            wanted["metadata"]["annotations"][build::RENDERED] = json!(hash);
        }
        wanted
    }

    fn object(&mut self, kind: OwnedKind, wanted: &Value, subject: Subject<'_>) {
        let text = |field: &str| wanted["metadata"][field].as_str().unwrap_or_default();
        let key = Key::new(text("namespace"), text("name"));
        let live = self.stored(kind, &key).map(|object| Live::new(kind, object));
        let plan = plan::object(kind, wanted, live.as_ref(), subject.rules);
        let is_unmarked = live.as_ref().is_some_and(|live| live.rendered.is_none());
        let (problem, differences) = match (plan.write, plan.drifted) {
            (Write::Foreign, _)
                if self.stored(kind, &key).is_some_and(|object| names::is_managed(&object.metadata))
                    && live.is_some_and(|live| live.owner.is_none()) =>
            {
                (Problem::Stray, Vec::new())
            }
            // Until a session has claimed the spare that it names, that VM is still its pool's.
            (Write::Foreign, _) if subject.rules.established => (Problem::Foreign, Vec::new()),
            // The operator takes an object without its hash for outdated, but only a hand removes that.
            (Write::Patch(changes), _) if is_unmarked => (Problem::Edited, changes),
            (_, Some(drifted)) if drifted.differences.is_empty() => (Problem::Deleted, Vec::new()),
            (_, Some(drifted)) => (Problem::Edited, drifted.differences),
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The problems of a ready session after `edit` has had its way with the VM, Secret, Service and namespace policy.
    fn problems(spec: Value, edit: impl FnOnce(&mut Vec<Value>)) -> Vec<(OwnedKind, Problem)> {
        let (machine, key) = (Machine::standard(), Key::new("labs", "vm"));
        let status = json!({"phase": "Ready", "vmName": "vm", "machine": machine, "inUse": true, "readyGuest": "ready"});
        let session = json!({"metadata": {"name": "a", "namespace": "labs", "uid": "a"}, "spec": spec, "status": status});
        let session: LabSession = serde_json::from_value(session).unwrap();
        let mut vm = build::virtual_machine(
            &Blueprint { key: key.clone(), machine: &machine, holder: Holder::session(&session) },
            true,
        );
        vm["metadata"]["uid"] = json!("uid");
        let secret = build::secret(&key, "uid", "#cloud-config", "token");
        let mut stored =
            vec![vm, secret, build::service(&key, "uid"), build::namespace_policy(&site(), "labs")];
        edit(&mut stored);
        let entry = |value: Value| {
            let kind = serde_json::from_value(value["kind"].clone()).unwrap();
            let object: DynamicObject = serde_json::from_value(value).unwrap();
            ((kind, Key::of(&object.metadata)), object)
        };
        let found = deviations(&site(), &[session], &stored.into_iter().map(entry).collect());
        found.into_iter().map(|deviation| (deviation.kind, deviation.problem)).collect()
    }

    fn site() -> Site {
        Site::placeholder(Default::default(), names::SYSTEM_NAMESPACE)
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
        let open_to = |instance| {
            let policy = build::egress_policy(
                &site(),
                &Key::new("labs", "vm"),
                "uid",
                &Machine::standard(),
                Some(instance),
            );
            problems(json!({}), |objects| objects.extend(policy))
        };
        assert_eq!(open_to("fresh"), []);
        assert_eq!(open_to("ready"), [(OwnedKind::NetworkPolicy, Problem::Unwanted)]);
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
