//! Pulls containerDisks: images that hold one virtual disk in `/disk/`.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use labyard_image::DockerConfig;
use labyard_image::oci::{self, is_on_loopback};
use oci_client::{Reference, secrets::RegistryAuth};
use sha2::{Digest, Sha256};

use crate::node::NoDisk;
use crate::{Paths, files};

/// The cache's disks. Each is named by its manifest and never changes, because running guests' overlays rest on it.
pub struct Store {
    folder: PathBuf,
}

impl Store {
    pub fn new(paths: &Paths) -> Self {
        Self { folder: paths.cache.join("container-disks") }
    }

    /// The disk that `image` named when it was last pulled.
    pub fn find(&self, image: &str) -> Result<PathBuf> {
        let disk = fs::read_to_string(self.file(image, "name")).map(|digest| self.file(&digest, "disk"));
        disk.ok().filter(|disk| disk.exists()).with_context(|| format!("{image} has not been pulled"))
    }

    /// As in Kubernetes, the registry is asked again only for the tag `latest`.
    pub async fn pull(&self, image: &str) -> Result<()> {
        let reference: Reference =
            image.parse().with_context(|| format!("{image:?} is not an image's name"))?;
        let _lock = files::lock(&self.file(image, "lock")).await?;
        if self.find(image).is_err() || reference.tag() == Some("latest") {
            let digest = self.download(&reference, is_on_loopback(image)).await;
            files::write(&self.file(image, "name"), digest.with_context(|| format!("cannot pull {image}"))?)?;
        }
        Ok(())
    }

    /// Keeps the disk in these layers, as if `image` had been pulled.
    pub fn add(&self, image: &str, digest: &str, layers: Vec<PathBuf>) -> Result<()> {
        let path = self.file(digest, "disk");
        for layer in layers.iter().rev() {
            if path.exists() || unpack(File::open(layer)?, &path)? {
                return files::write(&self.file(image, "name"), digest);
            }
        }
        bail!(NoDisk)
    }

    async fn download(&self, reference: &Reference, is_plain: bool) -> Result<String> {
        let client = oci::client(is_plain)?;
        // A public image needs none, so credentials that cannot be had are no reason to stop.
        let auth = DockerConfig::from_env().credentials(reference.registry()).await;
        let auth = auth.unwrap_or(RegistryAuth::Anonymous);
        let (manifest, digest) = client.pull_image_manifest(reference, &auth).await?;
        let path = self.file(&digest, "disk");
        if path.exists() {
            return Ok(digest);
        }
        for layer in manifest.layers.iter().rev() {
            let blob = tempfile::NamedTempFile::new_in(&self.folder)?;
            let mut writer = tokio::fs::File::from_std(blob.reopen()?);
            client.pull_blob(reference, layer, &mut writer).await?;
            writer.sync_data().await?;
            let path = path.clone();
            if tokio::task::spawn_blocking(move || unpack(blob, &path)).await?? {
                return Ok(digest);
            }
        }
        bail!(NoDisk)
    }

    fn file(&self, key: &str, kind: &str) -> PathBuf {
        self.folder.join(hex::encode(&Sha256::digest(key)[..16])).with_extension(kind)
    }
}

/// Makes `path` of the layer's disk, if it has one. The file appears only whole.
fn unpack(layer: impl Read, path: &Path) -> Result<bool> {
    let mut disk = tempfile::NamedTempFile::new_in(files::make_parent(path)?)?;
    let found = extract(layer, &mut disk).context("cannot unpack a layer")?;
    if found {
        format(disk.path())?;
        disk.persist(path)?;
    }
    Ok(found)
}

/// Copies the layer's file in `/disk/`, if it has one.
fn extract(layer: impl Read, to: &mut impl io::Write) -> io::Result<bool> {
    let mut layer = BufReader::with_capacity(1 << 20, layer);
    let is_gzip = layer.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    let layer: Box<dyn Read> =
        if is_gzip { Box::new(flate2::bufread::MultiGzDecoder::new(layer)) } else { Box::new(layer) };
    for entry in tar::Archive::new(layer).entries()? {
        let mut entry = entry?;
        let path = Path::new("/").join(entry.path()?);
        let is_whiteout = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".wh."));
        if entry.header().entry_type().is_file() && path.parent() == Some(Path::new("/disk")) && !is_whiteout
        {
            io::copy(&mut entry, to)?;
            return Ok(true);
        }
    }
    Ok(false)
}

/// A disk's format, as QEMU names it. One that refers to other files could show a guest the host's, and is refused.
pub fn format(disk: &Path) -> Result<&'static str> {
    let mut header = [0; 80];
    File::open(disk).and_then(|mut file| file.read_exact(&mut header)).context("cannot read the disk")?;
    if !header.starts_with(b"QFI\xfb") {
        return Ok("raw");
    }
    let (has_backing_file, has_data_file) = (header[8..16] != [0; 8], header[7] >= 3 && header[79] & 4 != 0);
    ensure!(
        !has_backing_file && !has_data_file,
        "its disk refers to another file; flatten it with `qemu-img convert`"
    );
    Ok("qcow2")
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::{SocketAddr, TcpListener};
    use std::time::Duration;

    use oci_client::client::{Config, ImageLayer};
    use tokio::process::{Child, Command};

    use super::*;
    use crate::{offline, tools};

    struct Fixture {
        dir: tempfile::TempDir,
        store: Store,
        address: SocketAddr,
        registry: Child,
    }

    impl Fixture {
        async fn start() -> Self {
            let dir = tempfile::tempdir().unwrap();
            let paths = Paths { home: dir.path().into(), cache: dir.path().into() };
            let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
            let daemon = offline::registry(&paths, address).unwrap();
            let log = File::create(dir.path().join("log")).unwrap();
            let mut command = Command::new(daemon.program);
            command.args(daemon.args).stdout(log.try_clone().unwrap()).stderr(log).kill_on_drop(true);
            let mut registry = command.spawn().unwrap();
            while tools::http()
                .no_proxy()
                .build()
                .unwrap()
                .get(format!("http://{address}/v2/"))
                .send()
                .await
                .is_err()
            {
                assert_eq!(registry.try_wait().unwrap(), None);
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            Self { dir, store: Store::new(&paths), address, registry }
        }

        /// Pushes an image of one file, and gives its full name.
        async fn push(&self, name: &str, path: &str, contents: &[u8]) -> String {
            let mut archive = tar::Builder::new(Vec::new());
            let mut header = tar::Header::new_gnu();
            header.set_size(contents.len() as u64);
            archive.append_data(&mut header, path, contents).unwrap();
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(&archive.into_inner().unwrap()).unwrap();

            let image = format!("{}/{name}", self.address);
            let client = oci::client(true).unwrap();
            let (layers, config) =
                ([ImageLayer::oci_v1_gzip(gzip.finish().unwrap(), None)], Config::oci_v1("{}", None));
            client
                .push(&image.parse().unwrap(), &layers, config, &RegistryAuth::Anonymous, None)
                .await
                .unwrap();
            image
        }

        async fn qcow2(&self, options: &[&str]) -> Vec<u8> {
            let file = self.dir.path().join("made.qcow2");
            let mut command = Command::new(tools::require("qemu-img", "qemu-utils").unwrap());
            tools::run(command.args(["create", "-f", "qcow2"]).args(options).arg(&file).arg("1M"))
                .await
                .unwrap();
            fs::read(file).unwrap()
        }

        async fn pulled(&self, image: &str) -> Result<Vec<u8>> {
            self.store.pull(image).await?;
            Ok(fs::read(self.store.find(image)?)?)
        }
    }

    #[tokio::test]
    async fn a_disk_is_pulled_once_and_latest_every_time() {
        let mut fixture = Fixture::start().await;
        for byte in [1, 2] {
            let image = fixture.push("lab", "disk/lab.img", &[byte; 512]).await;
            assert_eq!(fixture.pulled(&image).await.unwrap(), [byte; 512]);
        }
        let disk = fixture.qcow2(&[]).await;
        let image = fixture.push("lab:13", "./disk/disk.img", &disk).await;
        assert_eq!(fixture.pulled(&image).await.unwrap(), disk);
        fixture.registry.kill().await.unwrap();
        assert_eq!(fixture.pulled(&image).await.unwrap(), disk);
        assert_eq!(format(&fixture.store.find(&image).unwrap()).unwrap(), "qcow2");
    }

    #[tokio::test]
    async fn what_is_not_a_whole_container_disk_is_refused_with_the_cause() {
        let fixture = Fixture::start().await;
        let overlay = fixture.qcow2(&["-u", "-F", "raw", "-b", "base.raw"]).await;
        for (image, cause) in [
            (format!("{}/absent:1", fixture.address), "manifest unknown"),
            (fixture.push("app:1", "bin/sh", &[0; 512]).await, "not a containerDisk"),
            (fixture.push("overlay:1", "disk/disk.img", &overlay).await, "refers to another file"),
        ] {
            let error = format!("{:#}", fixture.pulled(&image).await.unwrap_err());
            assert!(error.contains(cause) && error.contains(&image), "{error}");
            assert!(fixture.store.find(&image).is_err());
        }
    }
}
