//! Baked images: containerDisks on which the stages have already run.
//!
//! `bake` provisions a guest under QEMU, in a temporary `workshop` that cleans up after itself. [`labyard_image`]
//! packs its disk as an OCI image and pushes that.

mod bake;
mod choice;
#[cfg(test)]
mod tests;
mod workshop;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;
use labyard_api::{Config, ImageRef, Lab};
use labyard_image::{Layout, Repository, Staging};
use labyard_protocol::Inventory;
use serde::Serialize;

use crate::progress::{step, step_with};
use crate::vm::Store;
use crate::{NodeKind, Paths, offline, overlay};
use workshop::Workshop;

#[derive(Debug, Default)]
pub struct BuildOptions {
    /// Whose machine to bake, if not the standard one.
    pub lab: Option<Lab>,
    /// Which of the lab's `machines`. It is needed only if they differ in what is baked.
    pub machine: Option<String>,
    /// What to start from, if not the machine's image. As for [`resolve`].
    pub base: Option<String>,
    /// A file of the operator's configuration, for its machine and mirrors.
    pub config: Option<PathBuf>,
    pub offline: bool,
    pub layout: Option<PathBuf>,
    pub push: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Built {
    /// The pushed image's name, with its digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layout: Option<PathBuf>,
    pub digest: String,
    /// What a node downloads.
    pub bytes: u64,
    pub inventory: Inventory,
    /// Those of the lab's `machines` that have nothing left to install on this image.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub machines: Vec<String>,
}

/// Bakes an image. Whether this fails or is dropped, no process and no part of an image is left.
pub async fn build(paths: &Paths, options: BuildOptions) -> Result<Built> {
    // Whatever can be refused is refused before the long part.
    let overlay = options.config.as_deref().map(overlay::read).transpose()?.unwrap_or_default();
    let config = overlay::apply(&Config::default(), &overlay)?;
    let (index, machines) = choice::choose(&config, options.lab.as_ref(), options.machine.as_deref())?;
    let offline = options.offline || offline::is_cut_off(NodeKind::Vm, &overlay).await?;
    ensure!(
        options.offline || !offline || options.push.is_none(),
        "offline, the image would be made of substitutes, which are not for teaching. \
         Name mirrors or a proxy with --config, or add --offline to push it all the same"
    );
    let staging = options.layout.as_deref().map(Staging::beside).transpose()?;
    let repository = match &options.push {
        Some(name) => Some(Repository::open(name).await?),
        None => None,
    };
    let base = match &options.base {
        Some(base) => Some(resolve(paths, base).await?),
        None => None,
    };

    let mut workshop = Workshop::open(paths, staging.as_ref().map(Staging::folder))?;
    (workshop.cluster.offline, workshop.cluster.overlay) = (offline, overlay);
    let (disk, inventory) = bake::bake(&workshop.cluster, options.lab.as_ref(), index, base).await?;
    let folder = staging.as_ref().map_or_else(|| workshop.cluster.paths.home.join("image"), Staging::image);
    let contents = inventory.clone();
    let mut layout =
        step("Packing the image", blocking(move || Layout::write(&folder, &disk, &contents))).await?;
    if let Some(staging) = staging {
        layout = Layout::open(&staging.commit()?)?;
    }
    let image = match repository {
        Some(repository) => {
            Some(upload(&repository, &layout).await.map_err(|error| match &options.layout {
                Some(kept) => error.context(format!("the image is only in {}", kept.display())),
                None => error,
            })?)
        }
        None => None,
    };
    Ok(Built {
        image,
        bytes: layout.bytes(),
        digest: layout.digest,
        layout: options.layout,
        inventory,
        machines,
    })
}

/// Pushes an OCI layout, and gives the image's name with its digest.
pub async fn push(layout: &Path, name: &str) -> Result<String> {
    let layout = Layout::open(layout)?;
    upload(&Repository::open(name).await?, &layout).await
}

async fn upload(repository: &Repository, layout: &Layout) -> Result<String> {
    step_with(&format!("Pushing {}", repository.name()), |bar| {
        repository.push(layout, move |sent| bar.set_message(HumanBytes(sent).to_string()))
    })
    .await
}

/// Puts an OCI layout's disk where every local cluster finds it, and gives the name for `machine.image`.
pub async fn load(paths: &Paths, folder: &Path) -> Result<ImageRef> {
    let layout = Layout::open(folder)?;
    // No host has this name, so nothing else can ever be pulled in its place.
    let name = format!("labyard.invalid/baked@{}", layout.digest);
    let store = Store::new(paths);
    if store.find(&name).is_err() {
        let name = name.clone();
        let add = move || store.add(&name, &layout.digest, layout.verified_layers()?);
        let added = step(&format!("Loading {}", folder.display()), blocking(add)).await;
        added.with_context(|| format!("cannot load {}", folder.display()))?;
    }
    Ok(name.parse()?)
}

/// The name for `machine.image`, given an OCI layout's folder or an image's name.
pub(crate) async fn resolve(paths: &Paths, source: &str) -> Result<ImageRef> {
    if Path::new(source).exists() || source.starts_with(['.', '/']) {
        return load(paths, Path::new(source)).await;
    }
    source.parse().with_context(|| format!("{source:?} is neither a folder nor an image's name"))
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
