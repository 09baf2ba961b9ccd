//! Reads and writes OCI image layouts: folders of blobs that are named by their digests.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use labyard_cloud_init::Architecture;
use labyard_protocol::Inventory;
use oci_client::manifest::{
    IMAGE_CONFIG_MEDIA_TYPE, IMAGE_LAYER_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
    OciImageIndex, OciImageManifest,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

/// The user that KubeVirt runs QEMU as.
const QEMU_USER: u64 = 107;
/// The manifest's annotation that lists what is inside.
const INVENTORY: &str = "dev.labyard.inventory";
const BUFFER: usize = 1 << 20;

/// A layout that holds one image.
pub struct Layout {
    folder: PathBuf,
    pub digest: String,
    pub manifest: OciImageManifest,
}

impl Layout {
    /// Makes a containerDisk of a qcow2 file, in a new folder.
    pub fn write(folder: &Path, disk: &Path, inventory: &Inventory) -> Result<Self> {
        let blobs = folder.join("blobs/sha256");
        // Missing parents are an error: they are removed when the bake is cancelled.
        [folder, &folder.join("blobs"), &blobs].into_iter().try_for_each(fs::create_dir)?;
        let describe = |media_type: &str, hash: &str, size: u64| {
            let digest = format!("sha256:{hash}");
            json!({"mediaType": media_type, "digest": digest, "size": size})
        };
        let put = |media_type: &str, value: Value| {
            let text = value.to_string();
            let hash = hex::encode(Sha256::digest(&text));
            fs::write(blobs.join(&hash), &text).map(|()| describe(media_type, &hash, text.len() as u64))
        };

        let partial = folder.join("layer");
        let hash = write_layer(&partial, disk).context("cannot write the image's layer")?;
        let layer = describe(IMAGE_LAYER_MEDIA_TYPE, &hash, partial.metadata()?.len());
        fs::rename(partial, blobs.join(&hash))?;
        let rootfs = json!({"type": "layers", "diff_ids": [format!("sha256:{hash}")]});
        let config =
            json!({"architecture": Architecture::HOST.name(), "os": "linux", "config": {}, "rootfs": rootfs});
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": OCI_IMAGE_MEDIA_TYPE,
            "config": put(IMAGE_CONFIG_MEDIA_TYPE, config)?,
            "layers": [layer],
            "annotations": {INVENTORY: serde_json::to_string(inventory)?},
        });
        let mut entry = put(OCI_IMAGE_MEDIA_TYPE, manifest)?;
        entry["annotations"] = json!({"org.opencontainers.image.ref.name": "latest"});
        let index =
            json!({"schemaVersion": 2, "mediaType": OCI_IMAGE_INDEX_MEDIA_TYPE, "manifests": [entry]});
        fs::write(folder.join("index.json"), index.to_string())?;
        fs::write(folder.join("oci-layout"), json!({"imageLayoutVersion": "1.0.0"}).to_string())?;
        Self::open(folder)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let read = || {
            let index = fs::read(folder.join("index.json")).context("cannot read its index.json")?;
            let index: OciImageIndex = serde_json::from_slice(&index)?;
            let [entry] = &index.manifests[..] else { bail!("it holds {} images", index.manifests.len()) };
            let manifest = serde_json::from_slice(&fs::read(verified(folder, &entry.digest)?)?)?;
            Ok(Self { folder: folder.into(), digest: entry.digest.clone(), manifest })
        };
        read().with_context(|| format!("{} is not an OCI layout of one image", folder.display()))
    }

    /// The size of the layers, which is what a node downloads.
    pub fn bytes(&self) -> u64 {
        self.manifest.layers.iter().map(|layer| layer.size.unsigned_abs()).sum()
    }

    /// A blob's file, which has been checked against its digest.
    pub fn blob(&self, digest: &str) -> Result<PathBuf> {
        verified(&self.folder, digest)
    }

    pub fn verified_layers(&self) -> Result<Vec<PathBuf>> {
        self.manifest.layers.iter().map(|layer| self.blob(&layer.digest)).collect()
    }
}

fn verified(folder: &Path, digest: &str) -> Result<PathBuf> {
    let hash = digest.strip_prefix("sha256:").filter(|hash| hex::decode(hash).is_ok());
    let hash = hash.with_context(|| format!("{digest:?} is not a SHA-256 digest"))?;
    let path = folder.join("blobs/sha256").join(hash);
    let mut found = Hashing::new(io::sink());
    File::open(&path)
        .and_then(|file| io::copy(&mut BufReader::with_capacity(BUFFER, file), &mut found))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(found.finish() == hash, "{} is damaged; copy or build the image again", path.display());
    Ok(path)
}

/// Gives the hash of the layer. It is a plain archive, because the disk in it is compressed already.
fn write_layer(path: &Path, disk: &Path) -> io::Result<String> {
    let header = |kind, mode, size| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.set_uid(QEMU_USER);
        header.set_gid(QEMU_USER);
        header.set_mtime(0);
        header
    };
    let mut archive = tar::Builder::new(BufWriter::with_capacity(BUFFER, Hashing::new(File::create(path)?)));
    archive.append_data(&mut header(tar::EntryType::Directory, 0o555, 0), "disk/", io::empty())?;
    let mut file = header(tar::EntryType::Regular, 0o444, disk.metadata()?.len());
    archive.append_data(&mut file, "disk/disk.qcow2", BufReader::with_capacity(BUFFER, File::open(disk)?))?;
    Ok(archive.into_inner()?.into_inner()?.finish())
}

struct Hashing<W>(W, Sha256);

impl<W> Hashing<W> {
    fn new(writer: W) -> Self {
        Self(writer, Sha256::new())
    }

    fn finish(self) -> String {
        hex::encode(self.1.finalize())
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|written| self.1.update(&bytes[..*written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Where a layout is written, so that it appears at its destination whole or not at all.
pub struct Staging {
    folder: TempDir,
    destination: PathBuf,
}

impl Staging {
    /// Refuses a destination that holds anything but an earlier baked image.
    pub fn beside(destination: &Path) -> Result<Self> {
        let destination = destination.canonicalize().or_else(|_| std::path::absolute(destination))?;
        ensure_replaceable(&destination)?;
        let parent = destination.parent().unwrap_or(Path::new("."));
        let folder = fs::create_dir_all(parent)
            .and_then(|()| tempfile::Builder::new().prefix(".labyard-").tempdir_in(parent))
            .with_context(|| format!("cannot write {}", destination.display()))?;
        Ok(Self { folder, destination })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Where to write the layout.
    pub fn image(&self) -> PathBuf {
        self.folder().join("new")
    }

    /// Moves the layout to its destination, and gives that path.
    pub fn commit(self) -> Result<PathBuf> {
        ensure_replaceable(&self.destination)?;
        if self.destination.exists() {
            fs::rename(&self.destination, self.folder().join("old"))?;
        }
        fs::rename(self.image(), &self.destination)?;
        Ok(self.destination)
    }
}

/// Only nothing, an empty folder and an earlier bake are ours to replace.
fn ensure_replaceable(path: &Path) -> Result<()> {
    let entries = fs::read_dir(path).map(Iterator::count).ok();
    let is_ours = |layout: Layout| layout.manifest.annotations.is_some_and(|all| all.contains_key(INVENTORY));
    ensure!(
        !path.exists() || entries == Some(0) || entries == Some(3) && Layout::open(path).is_ok_and(is_ours),
        "{} holds something other than a baked image; name a new folder",
        path.display()
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_image_replaces_an_earlier_one_and_nothing_else_is_replaced() {
        let dir = tempfile::tempdir().unwrap();
        let (disk, destination) = (dir.path().join("disk"), dir.path().join("image"));
        fs::write(&disk, "a disk").unwrap();
        let earlier = Layout::write(&destination, &disk, &Inventory::default()).unwrap();
        let stage = || {
            let staging = Staging::beside(&destination).unwrap();
            let inventory = Inventory { os: "newer".into(), ..Inventory::default() };
            Layout::write(&staging.image(), &disk, &inventory).unwrap();
            staging
        };
        drop(stage());
        assert_eq!(Layout::open(&destination).unwrap().digest, earlier.digest);
        stage().commit().unwrap();
        assert_ne!(Layout::open(&destination).unwrap().digest, earlier.digest);
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 2);

        fs::write(destination.join("notes"), "").unwrap();
        for taken in [&destination, &disk, dir.path()] {
            assert!(Staging::beside(taken).is_err(), "{taken:?}");
        }
    }
}
