//! Turns layers of settings into a machine that can be provisioned, and that into cloud-init's user-data.

use std::ops::Deref;
use std::sync::Arc;

use labyard_api::{Checksum, Config, EgressMode, Lab, Machine, MachineSpec, Mirrors, names};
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
    let machine = config.machine_for(lab, own);
    provisioning(config, &machine).check()?;
    Ok(ValidMachine(Arc::new(machine)))
}

/// What the stages install and where from, which is the same for a session's guest and for a bake.
pub fn provisioning(config: &Config, machine: &Machine) -> UserData {
    let providers = machine.providers.iter().map(|provider| Provider {
        source: provider.source.to_string(),
        version: provider.version.to_string(),
        sha256: checksums(provider.sha256.as_ref()),
    });
    let Mirrors { apt, apt_security, open_tofu, providers: provider_mirror, registry } =
        config.mirrors.clone();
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
