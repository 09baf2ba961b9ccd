//! A guest's disks as folders, and the storage provisioner's part for PersistentVolumeClaims.

use std::collections::HashSet;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::{DynamicObject, Patch};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;

use super::world::namespace;
use super::{Backend, Disk, Node, api};
use crate::files;
use crate::kubevirt::quantity;
use crate::kubevirt::spec::InstanceSpec;

const PROTECTION: &str = "kubernetes.io/pvc-protection";

/// The UIDs of the claims that guests hold.
pub type ClaimsInUse = Arc<Mutex<HashSet<String>>>;

/// The folders of one VMI. Its claims are in use until this is dropped.
pub struct Mounts {
    pub dir: PathBuf,
    pub disks: Vec<Disk>,
    claims: Vec<Arc<PersistentVolumeClaim>>,
    in_use: ClaimsInUse,
    released: Arc<Notify>,
}

impl Mounts {
    pub fn take<B: Backend>(node: &Node<B>, vmi: &DynamicObject, spec: &InstanceSpec) -> Result<Self> {
        let paths = &node.cluster.paths;
        let mut mounts = Self {
            dir: paths.guests().join(vmi.uid().unwrap_or_default()),
            disks: Vec::new(),
            claims: Vec::new(),
            in_use: node.claims_in_use.clone(),
            released: node.world.claims_changed.clone(),
        };
        // One that is being deleted is kept for the guest that has it, but given to no new one.
        let is_new = !mounts.dir.exists();
        for (index, volume) in spec.volumes.iter().enumerate() {
            let (size, dir) = if let Some(disk) = &volume.empty_disk {
                (disk["capacity"].clone(), mounts.dir.join(format!("disk-{index}")))
            } else if let Some(name) = volume.claim_name() {
                let claim = (node.world.claims.get(&namespace(vmi), name))
                    .filter(|claim| !is_new || claim.metadata.deletion_timestamp.is_none())
                    .with_context(|| format!("PVC {}/{name} does not exist", namespace(vmi)))?;
                let uid = claim.uid().unwrap_or_default();
                ensure!(mounts.in_use.lock().insert(uid.clone()), "PVC {name} is in use by another guest");
                mounts.claims.push(claim.clone());
                (json!(claim.spec)["resources"]["requests"]["storage"].take(), paths.volumes().join(uid))
            } else {
                continue;
            };
            let device = spec.domain.devices.disks.iter().find(|disk| disk.name == volume.name);
            let serial = device.and_then(|disk| disk.serial.clone());
            mounts.disks.push(Disk { serial, bytes: quantity::bytes(&size).unwrap_or_default(), dir });
        }
        for dir in mounts.disks.iter().map(|disk| &disk.dir).chain([&mounts.dir]) {
            std::fs::create_dir_all(dir).with_context(|| format!("cannot make {}", dir.display()))?;
        }
        Ok(mounts)
    }

    /// A cluster with no StorageClass binds every claim, so that a Lab written for another cluster runs here.
    /// Once it has one, a claim needs a class that exists.
    pub async fn can_bind(&self, client: &Client) -> bool {
        let unbound: Vec<_> = self.claims.iter().filter(|claim| !is_bound(claim)).collect();
        if unbound.is_empty() {
            return true;
        }
        let classes = Api::<StorageClass>::all(client.clone()).list_metadata(&Default::default()).await;
        let names: Vec<_> = classes.iter().flatten().map(ResourceExt::name_any).collect();
        let class_of = |claim: &PersistentVolumeClaim| claim.spec.as_ref()?.storage_class_name.clone();
        names.is_empty()
            || unbound.iter().all(|claim| class_of(claim).is_some_and(|class| names.contains(&class)))
    }

    /// Claims are bound on first use, as with `WaitForFirstConsumer`.
    pub async fn bind(&self, client: &Client) {
        for claim in self.claims.iter().filter(|claim| !is_bound(claim)) {
            let capacity = &json!(claim.spec)["resources"]["requests"];
            let patch = Patch::Merge(json!({"status": {"phase": "Bound", "capacity": capacity}}));
            let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), &namespace(&**claim));
            if let Err(error) = claims.patch_status(&claim.name_any(), &api::patch_params(), &patch).await {
                tracing::warn!(claim = claim.name_any(), %error, "cannot mark the claim as bound");
            }
        }
    }
}

fn is_bound(claim: &PersistentVolumeClaim) -> bool {
    json!(claim.status)["phase"] == "Bound"
}

impl Drop for Mounts {
    fn drop(&mut self) {
        for uid in self.claims.iter().filter_map(|claim| claim.uid()) {
            self.in_use.lock().remove(&uid);
            self.released.notify_one();
        }
    }
}

/// Lets deleted claims go once no guest has them, and removes their data.
pub async fn reclaim<B: Backend>(node: &Node<B>) -> Infallible {
    loop {
        match reclaim_once(node).await {
            Ok(()) => node.world.claims_changed.notified().await,
            Err(error) => tracing::warn!("cannot reclaim a volume: {error:#}"),
        }
        tokio::time::sleep(std::time::Duration::from_millis(250)).await;
    }
}

async fn reclaim_once<B: Backend>(node: &Node<B>) -> Result<()> {
    // Listed before the claims, so that a folder made meanwhile is not taken for an orphan.
    let folders: Vec<_> =
        std::fs::read_dir(node.cluster.paths.volumes()).into_iter().flatten().flatten().collect();
    let mut kept = node.claims_in_use.lock().clone();
    for claim in node.world.claims.all() {
        let uid = claim.uid().unwrap_or_default();
        if claim.metadata.deletion_timestamp.is_some() && !kept.contains(&uid) {
            let claims = Api::<PersistentVolumeClaim>::namespaced(node.client.clone(), &namespace(&*claim));
            api::remove_finalizers(&claims, &*claim, &[PROTECTION]).await?;
        }
        kept.insert(uid);
    }
    let mut orphans = folders.iter().filter(|folder| !kept.contains(&*folder.file_name().to_string_lossy()));
    orphans.try_for_each(|folder| files::remove_dir(&folder.path()))
}
