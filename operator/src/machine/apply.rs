//! Carries out a boot's actions, and notes what comes of each in what is observed.

use std::sync::Arc;

use labyard_api::{OwnedKind, names};
use labyard_machine::boot::{Action, Boot, Observed};
use labyard_machine::drift::{self, Drifted, Rules, Write};
use labyard_machine::objects::{self, Builder, Desired, Egress, OUTDATED_INSTANCE, Object, Part, Tenancy};
use labyard_machine::observed::{BootAnnotations, ObservedObject};
use labyard_machine::problems;
use serde_json::json;

use super::Machines;
use crate::runtime::api::Error;

const VM: OwnedKind = OwnedKind::VirtualMachine;

/// An object, if it exists and is ours.
type Ours = Option<Arc<ObservedObject>>;

pub struct Applier<'a> {
    pub machines: &'a Machines,
    pub desired: &'a Desired,
    pub boot: Boot<'a>,
    pub observed: Observed,
    pub repaired: Vec<Drifted>,
}

impl<'a> Applier<'a> {
    pub async fn apply(&mut self, action: Action) -> Result<(), Error> {
        let rules = self.rules();
        match action {
            Action::CreateVm => self.observed.vm = self.create_vm().await?.and_then(|vm| vm.vm().cloned()),
            Action::Annotate(annotations) => self.annotate(&annotations).await?,
            Action::Apply(Part::Vm { running }) => self.update_vm(running).await?,
            Action::Apply(Part::Secret) => self.observed.has_secret = self.ensure_secret().await?.is_some(),
            Action::Apply(part @ Part::Service) => {
                let service = self.ensure_part(&part, rules).await?;
                self.observed.address = service.and_then(|service| service.address());
            }
            Action::Apply(part @ Part::VolumeClaim) => {
                self.observed.disk_uid =
                    self.ensure_part(&part, rules).await?.map(|claim| claim.meta.uid.clone());
            }
            // One session's drift policy does not speak for the whole namespace.
            Action::Apply(part @ Part::NamespacePolicy) => {
                drop(self.ensure_part(&part, Rules::default()).await?)
            }
            Action::Apply(Part::EgressPolicy(egress)) => self.ensure_egress(egress).await?,
            Action::Apply(part @ Part::PrivatePolicy { .. }) => {
                // No drift policy may keep the machines from joining.
                let is_joined =
                    self.boot.member.and_then(|member| member.network).is_some_and(|it| it.joined);
                let policy =
                    self.ensure_part(&part, if is_joined { rules } else { Rules::default() }).await?;
                self.observed.is_private_policy_applied =
                    policy.is_some() && self.observed.obstacle.is_none();
            }
        }
        Ok(())
    }

    fn rules(&self) -> Rules<'a> {
        Rules { drift: self.boot.drift, in_use: self.boot.record.in_use }
    }

    fn vm_uid(&self) -> &str {
        self.observed.vm.as_ref().map_or("", |vm| &vm.meta.uid)
    }

    fn build(&self, part: &Part) -> Result<Option<Object>, labyard_cloud_init::Error> {
        let token =
            &if *part == Part::Secret { self.machines.token(&self.desired.key) } else { String::new() };
        let installation = &self.machines.installation;
        Builder { installation, desired: self.desired, vm_uid: self.vm_uid(), token }.build(part)
    }

    async fn create_vm(&mut self) -> Result<Ours, Error> {
        let (Desired { key, holder, .. }, rules) = (self.desired, self.rules());
        // Only a pool makes spares. This one has been claimed or removed since it was read.
        if holder.tenancy == Tenancy::Spare {
            return Err(Error::Stale);
        }
        let halted = self.desired.vm(self.boot.config, false);
        if !rules.in_use {
            match self.write(&halted, None, rules).await {
                Err(error) if error.is_conflict() => {}
                created => return created,
            }
        }
        match self.machines.objects.fetch(VM, key).await? {
            Some(vm) if vm.meta.is_owned_by(&holder.uid) => Ok(Some(vm)),
            foreign_or_none => self.write(&halted, foreign_or_none, rules).await,
        }
    }

    async fn update_vm(&mut self, running: bool) -> Result<(), Error> {
        let (objects, Desired { key, holder, .. }) = (&self.machines.objects, self.desired);
        // A VM that has lost our label is missing from the cache, but not from the cluster.
        let stored = match objects.vms().get(key) {
            None => objects.fetch(VM, key).await?,
            cached => cached,
        };
        let is_same =
            |vm: &Arc<ObservedObject>| vm.meta.uid == self.vm_uid() && vm.meta.is_owned_by(&holder.uid);
        let stored = stored.filter(is_same).ok_or(Error::Stale)?;
        let written =
            self.write(&self.desired.vm(self.boot.config, running), Some(stored), self.rules()).await;
        self.observed.vm = objects.or_stale(VM, key, written).await?.and_then(|vm| vm.vm().cloned());
        Ok(())
    }

    async fn annotate(&mut self, annotations: &BootAnnotations) -> Result<(), Error> {
        let (objects, key) = (&self.machines.objects, &self.desired.key);
        let written = objects.patch(VM, key, &annotations.patch(self.vm_uid())).await;
        match objects.or_stale(VM, key, written).await {
            Ok(vm) => self.observed.vm = vm.vm().cloned(),
            Err(error) => {
                let Some(message) = error.refusal() else { return Err(error) };
                self.observed.obstacle.get_or_insert(problems::refusal("VirtualMachine", message));
            }
        }
        Ok(())
    }

    async fn ensure_secret(&mut self) -> Result<Ours, Error> {
        let stored = self.machines.objects.cache(OwnedKind::Secret).get(&self.desired.key);
        // User-data is large, and what a VM's should be does not change while this process lives.
        if stored
            .as_ref()
            .is_some_and(|secret| secret.verified_for.get().is_some_and(|uid| uid == self.vm_uid()))
        {
            return Ok(stored);
        }
        let desired = match self.build(&Part::Secret) {
            Ok(Some(desired)) => desired,
            Err(error) if stored.is_none() => {
                self.observed.obstacle = Some(problems::unprovisionable(&error));
                return Ok(None);
            }
            // A running guest has read its user-data already, and is none the worse.
            _ => return Ok(stored),
        };
        let secret = self.ensure(&desired, self.rules()).await?;
        if let Some(secret) = secret.as_ref().filter(|secret| drift::differences(&desired, secret).is_empty())
        {
            secret.verified_for.get_or_init(|| self.vm_uid().to_owned());
        }
        Ok(secret)
    }

    async fn ensure_egress(&mut self, egress: Egress) -> Result<(), Error> {
        // No drift policy may keep an opening from being made, or widen it.
        let rules = if egress == Egress::Closed { self.rules() } else { Rules::default() };
        let (objects, kind) = (&self.machines.objects, OwnedKind::NetworkPolicy);
        if let Ok(Some(policy)) = self.build(&Part::EgressPolicy(egress)) {
            self.ensure(&policy, rules).await?;
            self.observed.is_egress_applied = self.observed.obstacle.is_none();
            return Ok(());
        }
        let policy = objects.cache(kind).get(&self.desired.key);
        if let Some(policy) = policy.filter(|policy| policy.rendered.is_some() && !policy.meta.is_terminating)
        {
            objects.delete(kind, &policy.meta, false).await?;
        }
        self.observed.is_egress_applied = true;
        Ok(())
    }

    async fn ensure_part(&mut self, part: &Part, rules: Rules<'_>) -> Result<Ours, Error> {
        match self.build(part) {
            Ok(Some(desired)) => self.ensure(&desired, rules).await,
            _ => Ok(None),
        }
    }

    /// Brings one object into line, reading it from the API server where the cache may be wrong.
    async fn ensure(&mut self, desired: &Object, rules: Rules<'_>) -> Result<Ours, Error> {
        let (objects, kind, key) = (&self.machines.objects, desired.kind, &desired.key());
        let mut stored = objects.cache(kind).get(key);
        // An object that has lost our label is missing from the cache, but not from the cluster.
        if stored.is_none() && rules.in_use {
            stored = objects.fetch(kind, key).await?;
        }
        match self.write(desired, stored, rules).await {
            Err(error) if error.is_conflict() || error.is_not_found() => {
                let stored = objects.fetch(kind, key).await?;
                self.write(desired, stored, rules).await
            }
            result => result,
        }
    }

    /// Makes the write that [`drift::plan`] asks for, if any.
    async fn write(&mut self, desired: &Object, stored: Ours, rules: Rules<'_>) -> Result<Ours, Error> {
        let (objects, kind, key) = (&self.machines.objects, desired.kind, &desired.key());
        let plan = drift::plan(desired, stored.as_deref(), rules);
        let written = match (&plan.write, &stored) {
            (Write::Foreign, _) => {
                self.observed.obstacle.get_or_insert(problems::name_taken(kind, &key.name));
                return Ok(None);
            }
            (Write::Create, _) => objects.create(desired).await,
            (Write::Patch(changes), Some(stored)) => {
                let mut patch = drift::patch(desired, stored, changes);
                if let Some(instance) = self.booting_instance().filter(|_| patch.get("data").is_some()) {
                    patch["metadata"]["annotations"][OUTDATED_INSTANCE] = json!(instance);
                }
                // Tracking who set which field is a third of what a write of a VM costs the API server, and a boot
                // makes several. This value turns it off for the object, which a create cannot do.
                if kind == VM && !rules.in_use {
                    patch["metadata"]["managedFields"] = json!([{}]);
                }
                objects.patch(kind, key, &patch).await
            }
            _ => {
                self.observed.drifted.extend(plan.drifted);
                return Ok(stored);
            }
        };
        match written {
            Ok(written) => {
                let list = if rules.repairs() { &mut self.repaired } else { &mut self.observed.drifted };
                list.extend(plan.drifted);
                Ok(Some(written))
            }
            Err(error) => {
                let Some(message) = error.refusal() else { return Err(error) };
                if kind == OwnedKind::PersistentVolumeClaim && stored.is_none() {
                    self.observed.disk_refusal = Some(message.to_owned());
                }
                // An edit that cannot be undone leaves a machine that still works, unless it is to the policy that isolates it.
                if stored.is_none() || plan.drifted.is_none() || key.name == names::NAMESPACE_POLICY {
                    self.observed
                        .obstacle
                        .get_or_insert(problems::refusal(&objects::resource(kind).kind, message));
                }
                self.observed.drifted.extend(plan.drifted);
                Ok(stored)
            }
        }
    }

    fn booting_instance(&self) -> Option<&String> {
        let uid = &self.observed.live_instance()?.uid;
        Some(uid).filter(|_| self.boot.record.ready_guest.as_ref() != Some(uid))
    }
}
