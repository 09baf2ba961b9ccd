//! Maps a machine and the site's settings onto cloud-init's user-data.

use labyard_api::{Checksum, Config, EgressMode, Finding, Machine, Mirrors, names};
use labyard_cloud_init::{Architecture, Checksums, Error, OpenTofu, Provider, Sources, UserData};

use crate::machine::diagnose;
use crate::site::Site;

/// What the stages install and where from, which is the same for a session's guest and for a bake.
pub fn provisioning(config: &Config, machine: &Machine) -> UserData {
    let providers = machine.providers.iter().map(|provider| Provider {
        source: provider.source.to_string(),
        version: provider.version.to_string(),
        sha256: checksums(provider.sha256.as_ref()),
    });
    let Mirrors { apt, open_tofu, providers: provider_mirror, registry } = config.mirrors.clone();
    let (proxy, unproxied) = config.proxy.clone().map(|proxy| (proxy.url, proxy.except)).unzip();
    UserData {
        open_tofu: OpenTofu {
            version: machine.open_tofu.version.to_string(),
            sha256: checksums(machine.open_tofu.sha256.as_ref()),
        },
        providers: providers.collect(),
        images: machine.images.iter().map(ToString::to_string).collect(),
        packages: machine.packages.iter().map(ToString::to_string).collect(),
        sources: Sources {
            apt,
            open_tofu,
            providers: provider_mirror,
            registry,
            proxy,
            unproxied: unproxied.unwrap_or_default(),
        },
        time_scale: config.time_scale,
        ..UserData::default()
    }
}

pub fn user_data(site: &Site, machine: &Machine, token: &str) -> Result<String, Error> {
    let user_data = UserData {
        token: token.to_owned(),
        agents: site.agent_downloads(),
        data_disk: Some(names::DATA_DISK_SERIAL.to_owned()),
        nameservers: match machine.egress.mode {
            EgressMode::Internet => site.config.network.nameservers.clone(),
            EgressMode::None => Vec::new(),
        },
        ..provisioning(&site.config, machine)
    };
    user_data.render()
}

/// Finds what the schema cannot, such as a version with no checksum, before any VM is made.
pub fn check(site: &Site, machine: &Machine) -> Result<(), Finding> {
    user_data(site, machine, "token")
        .map(drop)
        .map_err(|error| diagnose::invalid("The machine cannot be provisioned", &error))
}

/// A machine's checksum is for whichever architecture its guest has; on the other one it simply fails.
fn checksums(given: Option<&Checksum>) -> Checksums {
    let for_both =
        |sum: &Checksum| [Architecture::Amd64, Architecture::Arm64].map(|name| (name, sum.to_string()));
    given.into_iter().flat_map(for_both).collect()
}
