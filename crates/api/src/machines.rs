//! A lab of several machines: how a Lab lists them, and what a session's status says of each.

use std::net::{IpAddr, Ipv4Addr};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Inventory, LabFile, LabSession, LabSessionStatus, LabSpec, Machine, MachineName, MachineSpec, Phase,
    StageStatus, Start, limits,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NamedMachine {
    /// Its host name, by which the other machines reach it.
    pub name: MachineName,
    /// Changes to the Lab's `machine`, for this one alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineSpec>,
    /// A bash script that runs on this machine once all have joined, before the Lab's `setup`, once per data disk. At most 256 KiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::SCRIPT))]
    pub setup: Option<String>,
}

/// One of a session's machines. Fields mean what those of the same name in the session's status do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineStatus {
    /// Its name in the Lab.
    pub name: MachineName,
    /// Its address on the session's private network.
    pub address: Ipv4Addr,
    /// The machine with every default filled in.
    pub machine: Machine,
    /// Ready once a learner can type on it, which they can while another machine restarts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// Why it is in that phase, as one of the Ready condition's reasons.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The same for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Its VirtualMachine. Its Secret, Service, policy and volume claim have the same name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_name: Option<String>,
    /// The Service in front of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_name: Option<String>,
    /// Warm if it came from a pool, else Cold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Start>,
    /// Its entry in `spec.machineRestarts` for which the guest has been shut down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_restarts: Option<i32>,
    /// The UID of its running VirtualMachineInstance, once that has been Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_guest: Option<String>,
    /// Since when it has been Ready without a break.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_since: Option<Time>,
    /// The UID of the volume claim that it was first Ready with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_uid: Option<String>,
    /// The UID of the volume claim that it was last Ready with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_disk: Option<String>,
    /// How many times its ready guest has been lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guests_lost: Option<i32>,
    /// Its provisioning stages and setup, as the guest last reported them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageStatus>,
    /// The last lines of its serial console, while they show why its agent does not answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub console: Option<String>,
    /// The versions and images that its guest reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inventory: Option<Inventory>,
}

impl MachineStatus {
    /// The machine at this place in its Lab's list, before it has a VM.
    pub fn new(index: usize, name: MachineName, machine: Machine) -> Self {
        Self {
            name,
            address: private_address(index),
            machine,
            phase: None,
            reason: None,
            message: None,
            vm_name: None,
            service_name: None,
            start: None,
            observed_restarts: None,
            ready_guest: None,
            ready_since: None,
            disk_uid: None,
            ready_disk: None,
            guests_lost: None,
            stages: Vec::new(),
            console: None,
            inventory: None,
        }
    }
}

/// The guests that were last admitted to a session's private network, each after its isolation test.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PrivateNetwork {
    /// Rises whenever `guests` or `endpoints` changes, and every machine then joins again.
    pub generation: i32,
    /// The UID of each machine's VirtualMachineInstance. The network's policy opens its port to these alone.
    #[schemars(length(max = limits::MACHINES))]
    pub guests: Vec<String>,
    /// The address of each machine's Service.
    #[schemars(with = "Vec<String>", length(max = limits::MACHINES))]
    pub endpoints: Vec<IpAddr>,
    /// Whether all of them have joined at this generation, and are still the session's guests.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub joined: bool,
}

/// A machine was asked for by a name that the session or the lab does not have.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no machine {asked:?}; {}", match &known[..] {
    [] => "this lab has one machine, which needs no name".to_owned(),
    names => format!("the machines are {}", names.join(", ")),
})]
pub struct NoSuchMachine {
    asked: String,
    known: Vec<String>,
}

fn position<'a>(
    names: impl Iterator<Item = &'a MachineName> + Clone,
    asked: Option<&str>,
) -> Result<usize, NoSuchMachine> {
    let Some(asked) = asked else { return Ok(0) };
    names.clone().position(|name| name.as_str() == asked).ok_or_else(|| NoSuchMachine {
        asked: format!("{asked:.40}"),
        known: names.map(ToString::to_string).collect(),
    })
}

/// The fixed address of the machine at this place in its Lab's list. The range is set aside for tests, so no cluster has it.
/// It lies beside the defaults of `network.guestRange` and `network.dockerRange`.
pub fn private_address(index: usize) -> Ipv4Addr {
    Ipv4Addr::new(198, 18, 1, u8::try_from(index + 1).unwrap_or(u8::MAX))
}

impl LabSpec {
    /// The place of this machine in `machines`. No name means the first, or the only one.
    pub fn machine_index(&self, name: Option<&str>) -> Result<usize, NoSuchMachine> {
        position(self.machines.iter().map(|machine| &machine.name), name)
    }

    /// The `files` of the machine at this place.
    pub fn files_on(&self, index: usize) -> impl Iterator<Item = &LabFile> {
        let place = |file: &LabFile| self.machine_index(file.machine.as_ref().map(MachineName::as_str));
        self.files.iter().filter(move |file| place(file) == Ok(index))
    }

    /// The setup scripts of the machine at this place, in the order that they run.
    pub fn setups_on(&self, index: usize) -> impl Iterator<Item = &str> {
        let own = self.machines.get(index).and_then(|machine| machine.setup.as_deref());
        own.into_iter().chain(self.setup.as_deref().filter(|_| index == 0))
    }
}

impl LabSessionStatus {
    /// Whether every machine has a Persistent disk, so that stopping loses no files.
    pub fn is_persistent(&self) -> bool {
        self.machine.as_ref().is_some_and(Machine::is_persistent)
            && self.machines.iter().all(|entry| entry.machine.is_persistent())
    }
}

impl LabSession {
    /// Its named machines, in its Lab's order. A session of one nameless machine has none.
    pub fn machines(&self) -> &[MachineStatus] {
        self.status.as_ref().map_or(&[], |status| &status.machines)
    }

    /// The place of this machine in [`Self::machines`]. No name means the first, or the only one.
    pub fn machine_index(&self, name: Option<&str>) -> Result<usize, NoSuchMachine> {
        position(self.machines().iter().map(|machine| &machine.name), name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_machine_is_answered_with_those_that_there_are() {
        let lab: LabSpec = serde_yaml::from_str("machines: [{name: control}, {name: web}]").unwrap();
        assert_eq!([None, Some("web")].map(|name| lab.machine_index(name)), [Ok(0), Ok(1)]);
        let refusal = |lab: &LabSpec| lab.machine_index(Some("db")).unwrap_err().to_string();
        assert_eq!(refusal(&lab), "there is no machine \"db\"; the machines are control, web");
        assert!(refusal(&LabSpec::default()).ends_with("one machine, which needs no name"));
    }
}
