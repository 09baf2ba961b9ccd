//! The API server's objects, and what KubeVirt and the garbage collector do to them.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use labyard_api::{Finding, LabSession, LabSessionSpec, Reason, names, stored_time};
use labyard_machine::objects::{Egress, Holder, Tenancy};
use labyard_machine::observed::{BootAnnotations, Instance, Meta, Owner, Vm};
use labyard_machine::{Key, kubevirt};
use labyard_protocol::Peer;

use super::guest::Guest;

pub const NAMESPACE: &str = "labs";
pub const POOL: &str = "pool";

/// What a VM owns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Children {
    pub has_secret: bool,
    /// Of its Service.
    pub address: Option<IpAddr>,
    pub disk_uid: Option<String>,
    pub egress_policy: Option<Egress>,
    /// The instances that the private network's policy admits.
    pub admitted: Vec<String>,
}

/// The objects by name, as the API server or a cache has them.
#[derive(Clone, Default, PartialEq)]
pub struct Objects {
    pub sessions: BTreeMap<String, Arc<LabSession>>,
    pub vms: BTreeMap<String, Arc<Vm>>,
    pub instances: BTreeMap<String, Instance>,
    pub children: BTreeMap<String, Children>,
}

#[derive(Default)]
pub struct Cluster {
    pub now: Timestamp,
    pub objects: Objects,
    /// By their VM's name.
    pub guests: BTreeMap<String, Guest>,
    serial: u64,
}

impl Cluster {
    /// A UID or resourceVersion that has not been used.
    pub fn fresh(&mut self) -> String {
        self.serial += 1;
        self.serial.to_string()
    }

    pub fn create_session(&mut self, name: &str, spec: LabSessionSpec) {
        let metadata = ObjectMeta {
            name: Some(name.into()),
            namespace: Some(NAMESPACE.into()),
            uid: Some(self.fresh()),
            resource_version: Some(self.fresh()),
            generation: Some(1),
            creation_timestamp: Some(stored_time(self.now)),
            ..ObjectMeta::default()
        };
        self.objects.sessions.insert(name.into(), Arc::new(LabSession { metadata, spec, status: None }));
    }

    pub fn edit_session(&mut self, name: &str, edit: impl FnOnce(&mut LabSession)) {
        let version = self.fresh();
        let session = Arc::make_mut(self.objects.sessions.get_mut(name).unwrap());
        edit(session);
        session.metadata.resource_version = Some(version);
    }

    pub fn create_vm(&mut self, name: &str, holder: &Holder) {
        let (key, uid) = (Key::new(NAMESPACE, name), self.fresh());
        let vm = Vm {
            meta: Arc::new(Meta { key, uid, created: stored_time(self.now).0, ..Meta::default() }),
            finding: kubevirt::starting(),
            is_halted: true,
            has_instance: false,
            is_pod_terminating: false,
            annotations: BootAnnotations::default(),
            session_label: None,
            tenant: None,
            place: None,
            fingerprint: None,
        };
        self.objects.vms.insert(name.into(), Arc::new(vm));
        self.give_vm(name, holder);
    }

    pub fn give_vm(&mut self, name: &str, holder: &Holder) {
        self.edit_vm(name, |vm| {
            let kind = match &holder.tenancy {
                Tenancy::Spare => "LabPool",
                Tenancy::Session(tenant) => {
                    vm.session_label = Some(names::label_value(&holder.name));
                    vm.tenant = Some(tenant.clone());
                    "LabSession"
                }
            };
            vm.place.clone_from(&holder.place);
            let owner = Owner { kind: kind.into(), name: holder.name.clone(), uid: holder.uid.clone() };
            Arc::make_mut(&mut vm.meta).owner = Some(owner);
        });
    }

    pub fn delete_vm(&mut self, name: &str) {
        self.edit_vm(name, |vm| Arc::make_mut(&mut vm.meta).is_terminating = true);
    }

    pub fn edit_vm(&mut self, name: &str, edit: impl FnOnce(&mut Vm)) {
        let version = self.fresh();
        let vm = Arc::make_mut(self.objects.vms.get_mut(name).unwrap());
        edit(vm);
        Arc::make_mut(&mut vm.meta).version = version;
    }

    /// A crash, an eviction or a `poweroff`.
    pub fn lose_instance(&mut self, name: &str) {
        self.objects.instances.get_mut(name).into_iter().for_each(|instance| instance.is_terminating = true);
    }

    /// KubeVirt or the garbage collector takes one step with this VM. False if neither has anything to do.
    pub fn tend(&mut self, name: &str, new_guest: impl FnOnce() -> Guest) -> bool {
        let Some(vm) = self.objects.vms.get(name).cloned() else { return false };
        let is_wanted = !vm.is_halted && !vm.meta.is_terminating;
        let is_garbage = vm.meta.owner_of_kind("LabSession").is_some_and(|owner| {
            let session = self.objects.sessions.get(&owner.name);
            session.is_none_or(|session| session.metadata.uid.as_ref() != Some(&owner.uid))
        });
        let finding = match self.guests.get(name) {
            Some(guest) if guest.passes_probe() => Finding::yes(Reason::Running, ""),
            Some(_) => Finding::no(Reason::Booting, ""),
            None => kubevirt::starting(),
        };
        let has_instance = self.guests.contains_key(name);
        match self.objects.instances.get(name) {
            _ if is_garbage && !vm.meta.is_terminating => self.delete_vm(name),
            Some(instance) if instance.is_terminating => {
                self.objects.instances.remove(name);
                self.guests.remove(name);
            }
            Some(_) if !is_wanted => self.lose_instance(name),
            None if vm.meta.is_terminating => {
                self.objects.vms.remove(name);
                self.objects.children.remove(name);
            }
            None if is_wanted => {
                let instance =
                    Instance { uid: self.fresh(), created: stored_time(self.now).0, is_terminating: false };
                self.objects.instances.insert(name.into(), instance);
                self.guests.insert(name.into(), new_guest());
            }
            _ if (&vm.finding, vm.has_instance) != (&finding, has_instance) => {
                self.edit_vm(name, |vm| (vm.finding, vm.has_instance) = (finding, has_instance));
            }
            _ => return false,
        }
        true
    }

    /// The peers that this VM's guest gets no answer from. Answers need the same join, the right address and a policy.
    pub fn silent_peers(&self, name: &str) -> Vec<String> {
        let Some(join) = self.guests.get(name).and_then(|guest| guest.join.as_ref()) else {
            return Vec::new();
        };
        let is_admitted = |vm: &str, policy: &Children| {
            self.objects.instances.get(vm).is_some_and(|instance| policy.admitted.contains(&instance.uid))
        };
        // A VM's name is its agent's token here.
        let answers = |peer: &Peer| {
            let theirs = self.guests.get(&peer.token).and_then(|guest| guest.join.as_ref());
            theirs.is_some_and(|theirs| theirs.generation == join.generation)
                && self.objects.children.get(&peer.token).is_some_and(|it| it.address == Some(peer.endpoint))
                && self
                    .objects
                    .children
                    .values()
                    .any(|it| is_admitted(name, it) && is_admitted(&peer.token, it))
        };
        let silent = join.machines.iter().filter(|peer| peer.name != join.name && !answers(peer));
        silent.map(|peer| peer.name.clone()).collect()
    }

    /// Whether a policy lets this VM's guest reach the canary.
    pub fn is_egress_open(&self, name: &str) -> bool {
        let policy = self.objects.children.get(name).and_then(|children| children.egress_policy.as_ref());
        match (policy, self.objects.instances.get(name)) {
            (Some(Egress::Provisioning(uid) | Egress::Resume(uid) | Egress::Canary(uid)), Some(instance)) => {
                *uid == instance.uid
            }
            _ => false,
        }
    }
}
