//! Layouts and pushes, against a real registry on loopback.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use labyard_image::DockerConfig;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use super::*;
use crate::{files, offline, tools};

const PASSWORD: &str = "open sesame";
const HTPASSWD: &str = "baker:$2b$04$labyardlabyardlabyardu.j6P/TzYnGztKWDUM2NXhtWedwyJRMS";

struct Fixture {
    dir: tempfile::TempDir,
    paths: Paths,
    disk: Vec<u8>,
    layout: Layout,
}

impl Fixture {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let paths = Paths { home: dir.path().into(), cache: dir.path().join("cache") };
        // Long enough to need two chunks.
        let mut disk = vec![0; 3 << 20];
        fastrand::Rng::with_seed(1).fill(&mut disk);
        fs::write(dir.path().join("disk"), &disk).unwrap();
        let layout =
            Layout::write(&dir.path().join("image"), &dir.path().join("disk"), &Inventory::default());
        Self { layout: layout.unwrap(), dir, paths, disk }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    async fn registry(&self, settings: &[(&str, &str)]) -> (Child, SocketAddr) {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let daemon = offline::registry(&self.paths, address).unwrap();
        let log = File::create(self.path("log")).unwrap();
        let mut command = Command::new(daemon.program);
        command.args(daemon.args).envs(settings.iter().copied()).current_dir(&self.dir);
        let mut child =
            command.stdout(log.try_clone().unwrap()).stderr(log).kill_on_drop(true).spawn().unwrap();
        while TcpStream::connect(address).await.is_err() {
            assert_eq!(child.try_wait().unwrap(), None, "{}", files::tail(&self.path("log"), 5));
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        (child, address)
    }

    /// Pushes with this as Docker's configuration.
    async fn push(&self, registry: SocketAddr, config: Value) -> Result<String, String> {
        fs::write(self.path("config.json"), config.to_string()).unwrap();
        let docker = DockerConfig { folder: Some(self.dir.path().into()), path: self.dir.path().into() };
        let name = format!("{registry}/lab:1");
        let push = async { upload(&Repository::open_with(&name, &docker).await?, &self.layout).await };
        push.await.map_err(|error| format!("{error:#}"))
    }

    async fn pull(&self, image: &str) -> Result<Vec<u8>> {
        let store = Store::new(&self.paths);
        store.pull(image).await?;
        Ok(fs::read(store.find(image)?)?)
    }
}

#[tokio::test]
async fn a_layout_holds_one_disk_that_kubevirt_can_read() {
    let fixture = Fixture::new();
    let Layout { manifest, .. } = &fixture.layout;
    let [layer] = &fixture.layout.verified_layers().unwrap()[..] else { panic!("not one layer") };
    let listing = tools::run(Command::new("tar").args(["--numeric-owner", "-tvf"]).arg(layer)).await.unwrap();
    let words = |line: &str| line.split_whitespace().map(String::from).collect::<Vec<_>>();
    let entries: Vec<_> = listing.lines().map(words).map(|it| [0, 1, 5].map(|at| it[at].clone())).collect();
    assert_eq!(entries, [["dr-xr-xr-x", "107/107", "disk/"], ["-r--r--r--", "107/107", "disk/disk.qcow2"]]);

    let archive = fs::read(layer).unwrap();
    let config = fs::read(fixture.layout.blob(&manifest.config.digest).unwrap()).unwrap();
    let contents = format!("sha256:{}", hex::encode(Sha256::digest(archive)));
    assert_eq!(serde_json::from_slice::<Value>(&config).unwrap()["rootfs"]["diff_ids"], json!([contents]));

    let name = resolve(&fixture.paths, fixture.path("image").to_str().unwrap()).await.unwrap();
    assert!(fixture.pull(name.as_str()).await.unwrap() == fixture.disk);
}

#[tokio::test]
async fn a_damaged_layout_is_not_loaded() {
    let fixture = Fixture::new();
    fs::write(&fixture.layout.verified_layers().unwrap()[0], "half").unwrap();
    for (folder, cause) in [("image", "is damaged"), ("absent", "is not an OCI layout")] {
        let error = load(&fixture.paths, &fixture.path(folder)).await.unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
}

#[tokio::test]
async fn what_is_pushed_is_pulled_by_tag_and_by_digest() {
    let fixture = Fixture::new();
    let (_registry, address) = fixture.registry(&[]).await;
    let pushed = fixture.push(address, json!({})).await.unwrap();
    assert_eq!(pushed, format!("{address}/lab@{}", fixture.layout.digest));
    for name in [pushed, format!("{address}/lab:1")] {
        assert!(fixture.pull(&name).await.unwrap() == fixture.disk);
    }
}

#[tokio::test]
async fn credentials_come_from_dockers_file_or_its_helpers_and_are_never_shown() {
    let fixture = Fixture::new();
    fs::write(fixture.path("users"), HTPASSWD).unwrap();
    let settings = [("REGISTRY_AUTH_HTPASSWD_REALM", "test"), ("REGISTRY_AUTH_HTPASSWD_PATH", "users")];
    let (_registry, address) = fixture.registry(&settings).await;
    let answer = json!({"Username": "baker", "Secret": PASSWORD});
    for (name, script) in [
        ("right", format!("read -r server; [ $server = {address} ] && echo '{answer}'")),
        ("empty", "echo credentials not found in native keychain; exit 1".into()),
        ("garbled", format!("echo {PASSWORD}")),
    ] {
        // Installed by another process, or a thread that forks now would keep the file busy.
        fs::write(fixture.path(name), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(fixture.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        let helper = fixture.path(&format!("docker-credential-{name}"));
        tools::run(Command::new("cp").args([fixture.path(name), helper])).await.unwrap();
    }
    let host = address.to_string();
    let auth = |password: &str| json!({"auth": BASE64_STANDARD.encode(format!("baker:{password}"))});

    for config in [
        json!({"auths": {&host: auth(PASSWORD)}}),
        json!({"auths": {format!("http://{host}/v2/"): auth(PASSWORD)}, "credsStore": "empty"}),
        json!({"auths": {&host: {}}, "credsStore": "right"}),
        json!({"credHelpers": {&host: "right"}, "credsStore": "absent"}),
    ] {
        fixture.push(address, config).await.unwrap();
    }
    for (config, cause) in [
        (json!({"auths": {"localhost:1": auth(PASSWORD)}}), "wants credentials; run `docker login 127."),
        (json!({"auths": {&host: auth("open barley")}}), "refuses your credentials"),
        (json!({"auths": {&host: {"auth": PASSWORD}}}), "not USER:PASSWORD"),
        (json!({"auths": PASSWORD}), "look at line 1"),
        (json!({"credsStore": "absent"}), "cannot start docker-credential-absent"),
        (json!({"credsStore": "garbled"}), "did not answer with credentials"),
    ] {
        let error = fixture.push(address, config).await.unwrap_err();
        assert!(error.contains(cause) && !error.contains("open "), "{error}");
    }
}

#[tokio::test]
async fn a_registry_that_refuses_or_is_gone_is_named() {
    let fixture = Fixture::new();
    let read_only = [("REGISTRY_STORAGE_MAINTENANCE", "{readonly: {enabled: true}}")];
    let (mut registry, address) = fixture.registry(&read_only).await;
    let error = fixture.push(address, json!({})).await.unwrap_err();
    assert!(error.contains(&format!("{address}/lab:1: the registry refuses it with status 405")), "{error}");
    registry.kill().await.unwrap();
    let error = fixture.push(address, json!({})).await.unwrap_err();
    assert!(error.contains("cannot be reached"), "{error}");
}

/// Cuts the first `cuts` connections that send more than a megabyte.
async fn flaky_relay(to: SocketAddr, cuts: usize) -> SocketAddr {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let cuts = std::sync::Arc::new(tokio::sync::Semaphore::new(cuts));
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let cuts = cuts.clone();
            tokio::spawn(async move {
                let mut server = TcpStream::connect(to).await.unwrap();
                let ((mut requests, mut back), (mut replies, mut on)) = (client.split(), server.split());
                let upload = async {
                    let sent = tokio::io::copy(&mut (&mut requests).take(1 << 20), &mut on).await?;
                    if sent == 1 << 20 && cuts.forget_permits(1) == 0 {
                        tokio::io::copy(&mut requests, &mut on).await?;
                    }
                    std::io::Result::Ok(())
                };
                tokio::select! { _ = upload => {}, _ = tokio::io::copy(&mut replies, &mut back) => {} }
            });
        }
    });
    address
}

#[tokio::test]
async fn a_dropped_upload_is_tried_again_and_never_leaves_a_tag() {
    let fixture = Fixture::new();
    let (_registry, address) = fixture.registry(&[]).await;
    let error = fixture.push(flaky_relay(address, 100).await, json!({})).await.unwrap_err();
    assert!(error.contains("dropped the upload"), "{error}");
    let name = format!("{address}/lab:1");
    assert!(fixture.pull(&name).await.is_err());

    fixture.push(flaky_relay(address, 1).await, json!({})).await.unwrap();
    assert!(fixture.pull(&name).await.unwrap() == fixture.disk);
}
