//! Makes one machine's objects match its blueprint. Sessions and spares share this.

pub mod diagnose;
pub mod diff;
mod egress;
pub mod live;
pub mod plan;

use std::net::SocketAddr;
use std::sync::Arc;

use jiff::Timestamp;
use labyard_api::{Finding, OwnedKind, Reason, names};
use serde_json::Value;

use self::live::{Instance, Live};
use self::plan::{Drifted, Rules, Write};
use crate::build::{self, Blueprint, Tenancy};
use crate::cluster::Cluster;
use crate::guest::{Contact, Report};
use crate::runtime::Key;
use crate::runtime::api::Error;

pub struct Wish<'a> {
    pub blueprint: Blueprint<'a>,
    pub running: bool,
    pub rules: Rules<'a>,
    /// An instance that is known to be past provisioning, whatever its VM's annotations say.
    pub proven: Option<&'a str>,
    /// When a session's start began, which for a claimed spare is later than its boot.
    pub started_at: Option<Timestamp>,
}

/// The machine as it is after [`apply`].
#[derive(Default)]
pub struct Outcome {
    pub vm: Option<Arc<Live>>,
    /// The current boot, unless it is shutting down.
    pub instance: Option<Arc<Instance>>,
    pub contact: Option<Contact>,
    /// Of a persistent disk's claim.
    pub disk_uid: Option<String>,
    /// What the current boot's agent has said.
    pub guest: Option<Arc<Report>>,
    /// When provisioning egress runs out, while it is open.
    pub open_until: Option<Timestamp>,
    /// The current boot's provisioning egress is known to be closed.
    pub is_closed: bool,
    /// What keeps the machine from working until somebody acts.
    pub obstacle: Option<Finding>,
    pub drifted: Vec<Drifted>,
    pub repaired: Vec<Drifted>,
}

impl Outcome {
    /// The VMReady condition.
    pub fn vm_finding(&self) -> Finding {
        match self.vm.as_deref().and_then(|live| Some((live.terminating, live.vm()?))) {
            Some((true, _)) => {
                Finding::no(Reason::Starting, "The VM was deleted, and is made again once it has gone.")
            }
            // A VM's status can be older than the loss of its instance.
            Some((_, vm)) if vm.finding.holds != Some(true) || self.instance.is_some() => vm.finding.clone(),
            _ => diagnose::starting(),
        }
    }
}

pub async fn apply(cluster: &Cluster, wish: &Wish<'_>, now: Timestamp) -> Result<Outcome, Error> {
    let mut pass = Pass { cluster, wish, outcome: Outcome::default() };
    pass.run(now).await?;
    Ok(pass.outcome)
}

struct Pass<'a> {
    cluster: &'a Cluster,
    wish: &'a Wish<'a>,
    outcome: Outcome,
}

impl Pass<'_> {
    /// The VM is made halted and started last: it must exist to own its Secret, and must not boot without it.
    async fn run(&mut self, now: Timestamp) -> Result<(), Error> {
        let Wish { blueprint, running, rules, .. } = self.wish;
        let (key, site) = (&blueprint.key, &self.cluster.site);
        // One session's drift policy does not speak for the whole namespace.
        self.ensure(
            OwnedKind::NetworkPolicy,
            &build::namespace_policy(site, &key.namespace),
            Rules::default(),
        )
        .await?;

        let vm = match self.cluster.owned(OwnedKind::VirtualMachine).get(key) {
            Some(vm) if vm.is_owned_by(&blueprint.holder.uid) => Some(vm),
            // Only a pool makes spares. This one has been claimed or removed since it was read.
            _ if blueprint.holder.tenancy == Tenancy::Spare => return Err(Error::Stale),
            _ => self.find_or_make_vm().await?,
        };
        self.outcome.vm = vm.clone();
        let Some(vm) = vm.filter(|vm| !vm.terminating) else { return Ok(()) };

        let is_complete = self.ensure_children(&vm).await?;
        self.outcome.instance = self.cluster.instances.get(key).filter(|instance| !instance.terminating);
        let report = |instance: &Arc<Instance>| self.cluster.guests.report(key, &instance.uid);
        self.outcome.guest = self.outcome.instance.as_ref().and_then(report);
        self.ensure_egress(&vm, now).await?;

        let may_start = is_complete && self.outcome.obstacle.is_none();
        let is_started = vm.vm().is_some_and(|vm| !vm.is_halted);
        let wanted = build::virtual_machine(blueprint, *running && (may_start || is_started));
        match self.carry_out(OwnedKind::VirtualMachine, key, &wanted, Some(vm), *rules).await {
            Err(error) if error.is_conflict() || error.is_not_found() => {
                self.cluster.fetch(OwnedKind::VirtualMachine, key).await?;
                return Err(Error::Stale);
            }
            vm => self.outcome.vm = vm?,
        }
        Ok(())
    }

    /// The halted form is only ever used to create: as a patch it would stop a running guest.
    async fn find_or_make_vm(&mut self) -> Result<Option<Arc<Live>>, Error> {
        let (kind, Wish { blueprint, rules, .. }) = (OwnedKind::VirtualMachine, self.wish);
        let halted = build::virtual_machine(blueprint, false);
        if !rules.established {
            match self.carry_out(kind, &blueprint.key, &halted, None, *rules).await {
                Err(error) if error.is_conflict() => {}
                made => return made,
            }
        }
        match self.cluster.fetch(kind, &blueprint.key).await? {
            Some(vm) if vm.is_owned_by(&blueprint.holder.uid) => Ok(Some(vm)),
            foreign_or_none => self.carry_out(kind, &blueprint.key, &halted, foreign_or_none, *rules).await,
        }
    }

    /// Returns whether they all exist.
    async fn ensure_children(&mut self, vm: &Live) -> Result<bool, Error> {
        let (key, machine, rules) = (&vm.key, self.wish.blueprint.machine, self.wish.rules);
        let token = self.cluster.token(key);
        let secret = self.ensure_secret(vm, &token).await?;
        let service = self.ensure(OwnedKind::Service, &build::service(key, &vm.uid), rules).await?;
        if let Some(claim) = build::volume_claim(key, &vm.uid, machine) {
            let claim = self.ensure(OwnedKind::PersistentVolumeClaim, &claim, rules).await?;
            self.outcome.disk_uid = claim.map(|claim| claim.uid.clone());
        }
        let has_disk = self.outcome.disk_uid.is_some() || !machine.is_persistent();
        let address = service.and_then(|service| service.address()).filter(|_| secret.is_some());
        self.outcome.contact =
            address.map(|ip| Contact { address: SocketAddr::new(ip, labyard_protocol::PORT), token });
        Ok(self.outcome.contact.is_some() && has_disk)
    }

    async fn ensure_secret(&mut self, vm: &Live, token: &str) -> Result<Option<Arc<Live>>, Error> {
        let kind = OwnedKind::Secret;
        let stored = self.cluster.owned(kind).get(&vm.key);
        // User-data is large, and what a VM's should be does not change while this process lives.
        if stored.as_ref().is_some_and(|secret| secret.verified_for.get() == Some(&vm.uid)) {
            return Ok(stored);
        }
        let wanted = match build::user_data(&self.cluster.site, self.wish.blueprint.machine, token) {
            Ok(user_data) => build::secret(&vm.key, &vm.uid, &user_data, token),
            Err(error) => {
                // A running guest has read its user-data already, and is none the worse.
                if stored.is_none() {
                    self.outcome.obstacle =
                        Some(diagnose::invalid("The machine cannot be provisioned", &error));
                }
                return Ok(stored);
            }
        };
        let secret = self.ensure(kind, &wanted, self.wish.rules).await?;
        if let Some(secret) =
            secret.as_ref().filter(|secret| diff::differences(kind, &wanted, secret).is_empty())
        {
            secret.verified_for.get_or_init(|| vm.uid.clone());
        }
        Ok(secret)
    }

    /// Brings one object into line, and returns it if it exists and is ours.
    async fn ensure(
        &mut self,
        kind: OwnedKind,
        wanted: &Value,
        rules: Rules<'_>,
    ) -> Result<Option<Arc<Live>>, Error> {
        let name = wanted["metadata"]["name"].as_str().unwrap_or_default();
        let key = self.wish.blueprint.key.sibling(name);
        let mut live = self.cluster.owned(kind).get(&key);
        // An object that has lost our label is missing from the cache, but not from the cluster.
        if live.is_none() && rules.established {
            live = self.cluster.fetch(kind, &key).await?;
        }
        match self.carry_out(kind, &key, wanted, live, rules).await {
            Err(error) if error.is_conflict() || error.is_not_found() => {
                let live = self.cluster.fetch(kind, &key).await?;
                self.carry_out(kind, &key, wanted, live, rules).await
            }
            result => result,
        }
    }

    async fn carry_out(
        &mut self,
        kind: OwnedKind,
        key: &Key,
        wanted: &Value,
        live: Option<Arc<Live>>,
        rules: Rules<'_>,
    ) -> Result<Option<Arc<Live>>, Error> {
        let plan = plan::object(kind, wanted, live.as_deref(), rules);
        let written = match (&plan.write, &live) {
            (Write::Foreign, _) => {
                self.outcome.obstacle.get_or_insert(diagnose::name_taken(kind, &key.name));
                return Ok(None);
            }
            (Write::Create, _) => self.cluster.create(kind, key, wanted).await,
            (Write::Patch(changes), Some(live)) => {
                self.cluster.patch(kind, key, &diff::patch(wanted, live, changes)).await
            }
            _ => {
                self.outcome.drifted.extend(plan.drifted);
                return Ok(live);
            }
        };
        match written {
            Ok(written) => {
                let list =
                    if rules.repairs() { &mut self.outcome.repaired } else { &mut self.outcome.drifted };
                list.extend(plan.drifted);
                Ok(Some(written))
            }
            Err(error) => {
                let Some(message) = error.refusal() else { return Err(error) };
                // An edit that cannot be undone leaves a machine that still works, unless it is the one that isolates it.
                if live.is_none() || plan.drifted.is_none() || key.name == names::NAMESPACE_POLICY {
                    self.outcome
                        .obstacle
                        .get_or_insert(diagnose::refusal(&build::resource(kind).kind, message));
                }
                self.outcome.drifted.extend(plan.drifted);
                Ok(live)
            }
        }
    }
}
