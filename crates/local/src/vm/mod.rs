//! The `vm` node: each VirtualMachineInstance is a QEMU guest that boots a real disk and runs cloud-init.

mod container_disk;
mod disks;
mod dns;
mod firewall;
mod guest;
mod qemu;
mod wire;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use labyard_api::{Config, Duration, ImageRef, Machine};
use labyard_image::oci::is_on_loopback;
use serde::{Deserialize, Serialize};

use crate::node::{Backend, GuestSpec, Prepared};
use crate::offline::Offline;
pub(crate) use crate::packet::as_seen;
use crate::{Cluster, progress, tools};
pub(crate) use container_disk::Store;
pub(crate) use disks::OVERLAY;
use guest::Vm;
pub(crate) use guest::shut_down_all;
use qemu::Accelerator;

pub struct Qemu {
    cluster: Cluster,
    settings: Settings,
    store: Store,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Settings {
    accelerator: Accelerator,
    offline: Option<Offline>,
}

impl Backend for Qemu {
    type Settings = Settings;
    type Guest = Vm;

    async fn prepare(cluster: &Cluster, config: &mut Config) -> Result<Prepared<Settings>> {
        qemu::program()?;
        tools::require("qemu-img", "qemu-utils")?;
        tools::require("mformat", "mtools")?;
        let accelerator = Accelerator::detect()?;
        if accelerator == Accelerator::Tcg {
            progress::note(
                "Guests are emulated, so each has one processor and takes minutes to start. \
                 KVM needs the CPU flag vmx or svm, and you in the group kvm.",
            );
            config.time_scale = 10;
            config.start_deadline = Duration::from_seconds(30 * 60);
        }
        config.advertise_address = Some(as_seen(cluster.operator_ip()).into());

        if !cluster.offline {
            let settings = Settings { accelerator, offline: None };
            return Ok(Prepared { settings, daemons: Vec::new(), substitutes: Vec::new() });
        }
        let as_seen = |address: SocketAddr| match address.ip() {
            IpAddr::V4(ip) => (as_seen(ip), address.port()).into(),
            IpAddr::V6(_) => address,
        };
        let Prepared { settings, daemons, substitutes } = Offline::prepare(cluster, config, as_seen).await?;
        Ok(Prepared { settings: Settings { accelerator, offline: Some(settings) }, daemons, substitutes })
    }

    async fn fetch(cluster: &Cluster, image: &ImageRef) -> Result<()> {
        let (store, image) = (Store::new(&cluster.paths), image.as_str());
        if store.find(image).is_ok() || cluster.offline && !is_on_loopback(image) {
            return Ok(());
        }
        progress::step(&format!("Pulling {image}"), store.pull(image)).await
    }

    async fn open(cluster: &Cluster, settings: Settings) -> Result<Self> {
        if let Some(offline) = &settings.offline {
            offline.serve(&cluster.paths).await?;
        }
        Ok(Self { cluster: cluster.clone(), settings, store: Store::new(&cluster.paths) })
    }

    async fn pull(&self, image: &str) -> Result<()> {
        if self.stand_in(image).is_some() {
            return Ok(());
        }
        if self.settings.offline.is_some() && !is_on_loopback(image) {
            ensure!(
                self.store.find(image).is_ok(),
                "{image} is not in the cache, and this cluster is offline: use {}, or a registry on loopback",
                Machine::standard().image.as_str()
            );
            return Ok(());
        }
        self.store.pull(image).await
    }

    async fn start(&self, spec: GuestSpec) -> Result<Vm> {
        if !spec.dir.join(OVERLAY).exists() {
            disks::make_overlay(&spec, &self.base(&spec.image)?).await?;
        }
        Vm::start(&self.cluster, spec, self.settings.accelerator).await
    }

    async fn adopt(&self, spec: GuestSpec) -> Option<Vm> {
        Vm::adopt(&self.cluster, spec).await
    }
}

impl Qemu {
    /// Makes the root disk of a guest that is about to be started, with room for at least `bytes`.
    pub(crate) async fn make_root_disk(&self, spec: &GuestSpec, bytes: u64) -> Result<()> {
        disks::make_overlay(spec, &self.base(&spec.image)?).await?;
        disks::grow_overlay(spec, bytes).await
    }

    fn base(&self, image: &str) -> Result<PathBuf> {
        self.stand_in(image).map_or_else(|| self.store.find(image), |offline| Ok(offline.disk()))
    }

    fn stand_in(&self, image: &str) -> Option<&Offline> {
        self.settings.offline.as_ref().filter(|_| image == Machine::standard().image.as_str())
    }
}
