//! Turns layers of settings into a machine that can be provisioned, and that into cloud-init's user-data.

use std::ops::Deref;
use std::sync::Arc;

use ipnet::Ipv4Net;
use labyard_api::{
    Checksum, Config, EgressMode, Lab, Machine, MachineName, MachineSpec, Mirrors, names, private_address,
};
use labyard_cloud_init::{Architecture, Checksums, Error, OpenTofu, Provider, Sources, UserData};

use crate::Installation;

/// A machine that has passed [`resolve`]. Objects are built only from this.
#[derive(Clone, Debug, PartialEq)]
pub struct ValidMachine(Arc<Machine>);

impl ValidMachine {
    /// A machine from a session's status or a VM's annotation, which was validated before it was recorded.
    /// It is not checked again, because a change of settings must not take a running machine away.
    pub fn recorded(machine: Machine) -> Self {
        Self(Arc::new(machine))
    }
}

impl Deref for ValidMachine {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.0
    }
}

/// The standard machine, changed by the settings, then by the Lab, then by `own`.
/// Finds what the schema cannot, such as a version with no checksum, before any VM is made.
pub fn resolve(config: &Config, lab: Option<&Lab>, own: Option<&MachineSpec>) -> Result<ValidMachine, Error> {
    validate(config, config.machine_for(lab, own))
}

/// Every machine of the lab, in its order. Only those of a Lab that lists `machines` have names.
pub fn resolve_all(
    config: &Config,
    lab: Option<&Lab>,
    own: Option<&MachineSpec>,
) -> Result<Vec<(Option<MachineName>, ValidMachine)>, Error> {
    let machines = config.machines_for(lab, own).into_iter();
    machines.map(|(name, machine)| Ok((name, validate(config, machine)?))).collect()
}

fn validate(config: &Config, machine: Machine) -> Result<ValidMachine, Error> {
    provisioning(config, &machine).check()?;
    let private = Ipv4Net::new_assert(private_address(0), 24).trunc();
    let ranges = [
        ("the setting network.guestRange", config.network.guest_range),
        ("the setting network.dockerRange", config.network.docker_range),
    ];
    for (field, range) in ranges {
        if machine.private_network && (range.contains(&private) || private.contains(&range)) {
            let expected = "clear of 198.18.1.0/24, which is the private network of a lab's machines";
            return Err(Error::Invalid { field, value: range.to_string(), expected });
        }
    }
    Ok(ValidMachine(Arc::new(machine)))
}

/// What the stages install and where from, which is the same for a session's guest and for a bake.
pub fn provisioning(config: &Config, machine: &Machine) -> UserData {
    let providers = machine.providers.iter().map(|provider| Provider {
        source: provider.source.to_string(),
        version: provider.version.to_string(),
        sha256: checksums(provider.sha256.as_ref()),
    });
    let Mirrors {
        apt,
        apt_security,
        open_tofu,
        providers: provider_mirror,
        registry,
        kubernetes,
        kubernetes_registry,
    } = config.mirrors.clone();
    let (proxy, unproxied) = config.proxy.clone().map(|proxy| (proxy.url, proxy.except)).unzip();
    UserData {
        tools: machine.tools.as_ref().map(|tools| tools.iter().map(ToString::to_string).collect()),
        install: machine.install.clone(),
        docker_range: Some(config.network.docker_range),
        open_tofu: OpenTofu {
            version: machine.open_tofu.version.to_string(),
            sha256: checksums(machine.open_tofu.sha256.as_ref()),
        },
        providers: providers.collect(),
        images: machine.images.iter().map(ToString::to_string).collect(),
        packages: machine.packages.iter().map(ToString::to_string).collect(),
        sources: Sources {
            apt,
            apt_security,
            open_tofu,
            providers: provider_mirror,
            registry,
            kubernetes,
            kubernetes_registry,
            proxy,
            unproxied: unproxied.unwrap_or_default(),
            certificates: config.ca_certificates.clone(),
        },
        time_scale: config.time_scale,
        ..UserData::default()
    }
}

pub(crate) fn user_data(
    installation: &Installation,
    machine: &Machine,
    token: &str,
) -> Result<String, Error> {
    let user_data = UserData {
        token: token.to_owned(),
        agents: installation.agent_downloads(),
        data_disk: Some(names::DATA_DISK_SERIAL.to_owned()),
        whole_disk: machine.is_persistent(),
        private_network: machine.private_network,
        nameservers: match machine.egress.mode {
            EgressMode::Internet => installation.config.network.nameservers.clone(),
            EgressMode::None => Vec::new(),
        },
        ..provisioning(&installation.config, machine)
    };
    user_data.render()
}

/// A machine's checksum is for whichever architecture its guest has; on the other one it simply fails.
fn checksums(given: Option<&Checksum>) -> Checksums {
    let for_both =
        |sum: &Checksum| [Architecture::Amd64, Architecture::Arm64].map(|name| (name, sum.to_string()));
    given.into_iter().flat_map(for_both).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_that_overlaps_the_private_network_is_refused_only_to_named_machines() {
        let config: Config = serde_yaml::from_str("network: {guestRange: 198.18.0.0/23}").unwrap();
        let lab = Lab::new("two", serde_yaml::from_str("machines: [{name: a}, {name: b}]").unwrap());
        let refusal = resolve_all(&config, Some(&lab), None).unwrap_err().to_string();
        assert!(refusal.contains("guestRange") && refusal.contains("clear of 198.18.1.0/24"), "{refusal}");
        assert_eq!(resolve_all(&config, None, None).unwrap().len(), 1);
        assert_eq!(resolve_all(&Config::default(), Some(&lab), None).unwrap().len(), 2);
    }
}
