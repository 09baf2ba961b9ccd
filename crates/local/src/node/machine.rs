//! virt-controller's part: one task for each VirtualMachine, which keeps its VMI and its status.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use kube::api::{DynamicObject, PartialObjectMeta, Patch};
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::launcher::Launcher;
use super::world::{Topic, namespace};
use super::{Backend, Node, api};
use crate::kubevirt::spec::{InstanceSpec, RunStrategy, needs_restart};
use crate::kubevirt::status::{Facts, InstanceFacts, PodState, StartFailure, VmStatus};
use crate::kubevirt::{self, VM_FINALIZER, VMI_FINALIZER, admission};

/// States that last less than this are not written, which spares the API server under load.
const SETTLE: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(1);
/// On a VMI, stands in for the eviction of its launcher pod, which does not exist here.
const EVICT: &str = "local.labyard.dev/evict";

struct Machine<B: Backend> {
    node: Arc<Node<B>>,
    vms: Api<DynamicObject>,
    vmis: Api<DynamicObject>,
    vm: Arc<DynamicObject>,
    /// As last written.
    status: VmStatus,
    instance: Option<Instance>,
    refusal: Option<String>,
    start_failure: Option<StartFailure>,
    /// RerunOnFailure has had its run.
    done: bool,
    quiet_until: Instant,
}

struct Instance {
    uid: String,
    spec: Value,
    launcher: Launcher,
    /// As last written to the VMI.
    reported: PodState,
    /// Until the watch has shown the VMI, its absence means nothing.
    seen: bool,
    terminating: bool,
}

/// Runs until the VM is gone.
pub async fn run<B: Backend>(node: Arc<Node<B>>, vm: Arc<DynamicObject>) {
    let (namespace, name) = (namespace(&*vm), vm.name_any());
    let changes = node.world.subscribe(vec![Topic::name(&namespace, &name)]);
    let status = VmStatus::deserialize(&vm.data["status"]).unwrap_or_default();
    let mut machine = Machine {
        vms: Api::namespaced_with(node.client.clone(), &namespace, &kubevirt::virtual_machines()),
        vmis: Api::namespaced_with(node.client.clone(), &namespace, &kubevirt::instances()),
        start_failure: status.start_failure.clone(),
        node,
        vm,
        status,
        instance: None,
        refusal: None,
        done: false,
        quiet_until: Instant::now() + SETTLE,
    };
    loop {
        let current = machine.node.world.vms.get(&namespace, &name).filter(|vm| vm.uid() == machine.vm.uid());
        let outcome = match current {
            Some(vm) => machine.reconcile(vm).await,
            // Somebody has removed our finalizer.
            None if machine.instance.is_some() => machine.end_instance().await.map(|()| Some(SETTLE)),
            None => return,
        };
        let again = outcome.unwrap_or_else(|error| {
            tracing::warn!(namespace, name, "{error:#}");
            Some(RETRY)
        });
        tokio::select! {
            () = changes.changed() => {}
            () = tokio::time::sleep(again.unwrap_or_default()), if again.is_some() => {}
            Some(()) = async { machine.instance.as_mut()?.launcher.changed().await } => {}
        }
    }
}

impl<B: Backend> Machine<B> {
    /// Gives the time after which to look again, if no event will say so.
    async fn reconcile(&mut self, vm: Arc<DynamicObject>) -> Result<Option<Duration>> {
        self.vm = vm;
        let deleting = self.vm.metadata.deletion_timestamp.is_some();
        if !self.vm.finalizers().iter().any(|finalizer| finalizer == VM_FINALIZER) && !deleting {
            return self.add_finalizer().await.map(|()| None);
        }
        let strategy = RunStrategy::of(&self.vm.data["spec"]).filter(|_| !deleting);
        let strategy = strategy.unwrap_or(RunStrategy::Halted);
        if strategy == RunStrategy::Halted {
            (self.refusal, self.start_failure, self.done) = (None, None, false);
        }

        self.adopt_instance().await?;
        self.evict_if_asked().await;
        if self.instance_must_end(strategy) {
            self.end_instance().await?;
        }
        if deleting && self.instance.is_none() {
            return api::remove_finalizers(&self.vms, &*self.vm, &[VM_FINALIZER]).await.map(|()| None);
        }
        let mut again = None;
        if self.instance.is_none()
            && !self.done
            && !matches!(strategy, RunStrategy::Halted | RunStrategy::Manual)
        {
            again = self.backoff();
            if again.is_none() {
                self.create_instance().await?;
                again = self.refusal.is_some().then_some(RETRY * 2);
            }
        }

        let fleeting = match &self.instance {
            Some(instance) => instance.launcher.state() == PodState::Starting,
            None => self.refusal.is_none(),
        };
        if fleeting && Instant::now() < self.quiet_until {
            return Ok(Some(SETTLE));
        }
        self.report(deleting).await?;
        Ok(again)
    }

    async fn add_finalizer(&self) -> Result<()> {
        let patch = json!({"metadata": {
            "resourceVersion": self.vm.resource_version(),
            "finalizers": ([self.vm.finalizers(), &[VM_FINALIZER.into()]].concat()),
            "annotations": {
                "kubevirt.io/latest-observed-api-version": "v1",
                "kubevirt.io/storage-observed-api-version": "v1",
            },
        }});
        api::settled(self.vms.patch(&self.vm.name_any(), &api::patch_params(), &Patch::Merge(patch)).await)
    }

    fn backoff(&self) -> Option<Duration> {
        let left = Timestamp::now().duration_until(self.start_failure.as_ref()?.retry_after_timestamp);
        left.try_into().ok()
    }

    /// Takes up a VMI that an earlier node process made, or that we made without hearing the answer.
    async fn adopt_instance(&mut self) -> Result<()> {
        let name = self.vm.name_any();
        if self.instance.is_some() || self.node.world.instances.get(&namespace(&*self.vm), &name).is_none() {
            return Ok(());
        }
        let owned = |vmi: &DynamicObject| vmi.finalizers().iter().any(|finalizer| finalizer == VMI_FINALIZER);
        if let Some(vmi) = self.vmis.get_opt(&name).await?.filter(owned) {
            self.launch(vmi, true)?;
        }
        Ok(())
    }

    async fn create_instance(&mut self) -> Result<()> {
        let template = &self.vm.data["spec"]["template"];
        let spec = InstanceSpec::deserialize(&template["spec"])?;
        let backend = &self.node.backend;
        let udp = if spec.listed_ports("UDP").is_empty() { Ok(()) } else { backend.admit_udp() };
        if let Err(error) = admission::check_instance(&spec).and(backend.admit(spec.image())).and(udp) {
            self.refusal = Some(format!("cannot create the VMI: {error:#}"));
            return Ok(());
        }
        let vmi = serde_json::from_value(json!({
            "apiVersion": "kubevirt.io/v1",
            "kind": "VirtualMachineInstance",
            "metadata": {
                "name": self.vm.name_any(),
                "labels": template["metadata"]["labels"],
                "annotations": template["metadata"]["annotations"],
                "finalizers": [VM_FINALIZER, VMI_FINALIZER],
                "ownerReferences": [api::controller("VirtualMachine", &self.vm)],
            },
            "spec": template["spec"],
            "status": {"phase": "Scheduling"},
        }))?;
        self.refusal = None;
        match self.vmis.create(&Default::default(), &vmi).await {
            Ok(vmi) => self.launch(vmi, false)?,
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 422) => {
                self.refusal = Some(format!("cannot create the VMI: {}", status.message));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn launch(&mut self, vmi: DynamicObject, adopted: bool) -> Result<()> {
        self.instance = Some(Instance {
            uid: vmi.uid().unwrap_or_default(),
            spec: vmi.data["spec"].clone(),
            reported: PodState::Starting,
            seen: adopted,
            terminating: false,
            launcher: Launcher::spawn(self.node.clone(), vmi, adopted)?,
        });
        self.quiet_until = Instant::now() + SETTLE;
        Ok(())
    }

    /// The instance's VMI, as the watch last showed it.
    fn watched_vmi(&self) -> Option<Arc<PartialObjectMeta<DynamicObject>>> {
        let instance = self.instance.as_ref()?;
        let vmi = self.node.world.instances.get(&namespace(&*self.vm), &self.vm.name_any());
        vmi.filter(|vmi| vmi.metadata.uid.as_ref() == Some(&instance.uid))
    }

    /// An eviction ends the pod alone: the VMI is not deleted until its guest has gone.
    async fn evict_if_asked(&mut self) {
        if self.watched_vmi().is_some_and(|vmi| vmi.annotations().contains_key(EVICT))
            && let Some(instance) = &mut self.instance
        {
            instance.launcher.stop(SETTLE).await;
        }
    }

    fn instance_must_end(&mut self, strategy: RunStrategy) -> bool {
        let vmi = self.watched_vmi();
        let Some(instance) = &mut self.instance else { return false };
        instance.seen |= vmi.is_some();
        let deleted = vmi.map_or(instance.seen, |vmi| vmi.metadata.deletion_timestamp.is_some());
        if instance.terminating || strategy == RunStrategy::Halted {
            return true;
        }

        let state = instance.launcher.state();
        let restarts = matches!(strategy, RunStrategy::Always | RunStrategy::RerunOnFailure);
        self.done = strategy == RunStrategy::RerunOnFailure && (deleted || state == PodState::Succeeded);
        if matches!(state, PodState::Running { .. }) {
            self.start_failure = None;
        } else if restarts && state == (PodState::Failed { ran: false }) {
            let (earlier, jitter) = (self.start_failure.as_ref(), fastrand::i64(0..5));
            self.start_failure = Some(StartFailure::after(earlier, &instance.uid, Timestamp::now(), jitter));
        }
        deleted || restarts && state.is_final()
    }

    /// Takes the next step of ending the guest and then its VMI.
    async fn end_instance(&mut self) -> Result<()> {
        let Some(instance) = &mut self.instance else { return Ok(()) };
        let name = self.vm.name_any();
        if !instance.terminating {
            api::delete(&self.vmis, &name, &instance.uid).await?;
            instance.terminating = true;
            instance.launcher.stop(SETTLE).await;
        }
        if instance.launcher.state().is_final() {
            let vmi = self.vmis.get_opt(&name).await?;
            if let Some(vmi) = vmi.filter(|vmi| vmi.metadata.uid.as_ref() == Some(&instance.uid)) {
                api::remove_finalizers(&self.vmis, &vmi, &[VM_FINALIZER, VMI_FINALIZER]).await?;
            }
            self.instance = None;
        }
        Ok(())
    }

    async fn report(&mut self, deleting: bool) -> Result<()> {
        let name = self.vm.name_any();
        let instance = self.instance.as_ref().map(|instance| InstanceFacts {
            state: instance.launcher.state(),
            terminating: instance.terminating,
            needs_restart: needs_restart(&instance.spec, &self.vm.data["spec"]["template"]["spec"]),
        });
        let facts = Facts {
            deleting,
            generation: self.vm.metadata.generation,
            instance,
            refusal: self.refusal.clone(),
            start_failure: self.start_failure.clone(),
        };
        if let Some((instance, InstanceFacts { state, .. })) =
            self.instance.as_mut().zip(facts.instance.as_ref())
            && instance.reported != *state
            && (!instance.terminating || *state == PodState::Terminating)
        {
            let patch = json!({"metadata": {"uid": instance.uid}, "status": state.instance_status()});
            api::settled(self.vmis.patch_metadata(&name, &api::patch_params(), &Patch::Merge(patch)).await)?;
            instance.reported = state.clone();
        }

        let status = self.status.next(&facts, Timestamp::now());
        if status != self.status {
            let mut fields = json!({"created": null, "ready": null, "startFailure": null});
            crate::merge(&mut fields, json!(status));
            let patch = Patch::Merge(json!({"metadata": {"uid": self.vm.uid()}, "status": fields}));
            api::settled(self.vms.patch_status(&name, &api::patch_params(), &patch).await)?;
            self.status = status;
        }
        Ok(())
    }
}
