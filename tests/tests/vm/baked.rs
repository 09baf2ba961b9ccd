//! One image is baked, and every guest that starts from it is new, complete and in no need of a network.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Stdio;

use labyard_tests::{Cluster, Namespace, Node, eventually};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::{has_qemu, machine, machines, step};

/// The guest's own loopback, where nothing listens. The policies then open the way to no other mirror.
pub const NO_MIRRORS: &str = "mirrors: {apt: 'http://127.0.0.1:9', openTofu: 'http://127.0.0.1:9', \
    providers: 'http://127.0.0.1:9', registry: 'http://127.0.0.1:9', kubernetes: 'http://127.0.0.1:9', \
    kubernetesRegistry: 'http://127.0.0.1:9'}";

const LAB: &str = "
apiVersion: labyard.dev/v1
kind: Lab
metadata: {name: note}
spec:
  title: A note
  steps: [{id: write, title: Write, task: Write a note., check: need_file /root/note}]";

/// A cluster that has no mirrors, whose default image has just been baked and pushed.
pub struct Baked {
    pub ns: Namespace,
    built: Value,
    folder: TempDir,
    _registry: Child,
}

impl Baked {
    pub async fn new() -> Self {
        let cluster = Cluster::builder(Node::Vm).config(NO_MIRRORS).build();
        let folder = tempfile::tempdir().unwrap();
        let (_registry, address) = registry(folder.path()).await;
        let bake = cluster.labyard(["image", "build", "--offline", "-o", "json", "--layout"]);
        let bake =
            bake.args([folder.path().join("image")]).args(["--push", &format!("{address}/labs/standard:1")]);
        let built = step("bake", bake.into_future()).await.json();
        machine::the_inventory_is_honest(&built["inventory"]);

        let up = cluster.up_command().args(["--image", built["image"].as_str().unwrap()]).await;
        up.success();
        assert!(up.stderr.contains(&format!("Pulling {address}/labs/standard")), "{up:?}");
        // Which must remember the image.
        cluster.up().await.success();
        let ns = cluster.namespace().await;
        ns.apply(LAB).await;
        Self { ns, built, folder, _registry }
    }

    /// Starts the session `a` with this type of disk, and gives its status once it is Ready.
    pub async fn start(&self, disk: &str) -> Value {
        self.ns.session("a", json!({"lab": "note", "machine": {"disk": {"type": disk}}})).await;
        let status = step("baked boot", self.ns.ready("a")).await["status"].take();
        assert_eq!(status["machine"]["image"], self.built["image"]);
        for (field, baked) in self.built["inventory"].as_object().unwrap() {
            assert_eq!(status["inventory"][field], *baked, "{field}");
        }
        status
    }
}

#[tokio::test]
async fn a_baked_image_gives_new_and_complete_machines_without_a_network() {
    let baked = Baked::new().await;
    let ns = &baked.ns;
    baked.start("Ephemeral").await;
    step("late services", the_services_that_were_put_off_work(ns)).await;
    // Only here, since the system on a Persistent disk has an fstab of its own.
    bash(ns, "systemctl start boot-loader.mount").await;
    step("early units", the_merged_units_have_done_their_work(ns)).await;
    let first = identity(ns).await;
    step("baked tools", the_tools_work(ns)).await;
    step("reset", a_reset_keeps_only_the_grades(ns)).await;
    for (first, second) in first.iter().zip(identity(ns).await) {
        assert!(first.len() >= 32 && *first != second, "two guests share {first:?}");
    }
    // Here, because guests boot soonest from this image, and `a` can be the third.
    machines::two_guests_find_each_other_and_nobody_else_does(ns, "a").await;
    ns.delete("LabSession", "a").await;

    let layout = baked.folder.path().join("image");
    step("bakes that end early", a_bake_that_ends_early_leaves_nothing(layout.to_str().unwrap())).await;
}

/// A real registry on loopback, which ends when it is dropped.
async fn registry(folder: &Path) -> (Child, SocketAddr) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let storage = json!({"filesystem": {"rootdirectory": folder.join("registry")}});
    let config = folder.join("registry.json");
    fs::write(&config, json!({"version": "0.1", "storage": storage, "http": {"addr": address}}).to_string())
        .unwrap();
    let mut command = Command::new("docker-registry");
    command.arg("serve").arg(config).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
    let child = command.spawn().expect("install docker-registry");
    eventually("the registry to listen", async || TcpStream::connect(address).ok()).await;
    (child, address)
}

pub async fn bash(ns: &Namespace, script: &str) -> String {
    ns.labyard(["exec", "a", "--", "bash", "-euo", "pipefail", "-c", script]).await.success()
}

/// The token, the machine id and Docker's engine id.
async fn identity(ns: &Namespace) -> [String; 3] {
    let script = "for id in /etc/labyard/token /etc/machine-id /data/docker/engine-id; do echo $(<$id); done";
    let ids: Vec<_> = bash(ns, script).await.lines().map(String::from).collect();
    assert_eq!(ids[0], ns.guest("a").await.1);
    ids.try_into().unwrap()
}

/// The first two calls may come before D-Bus and udev have started, and must wait for them.
pub async fn the_services_that_were_put_off_work(ns: &Namespace) {
    let script = "
        hostnamectl hostname
        udevadm control --ping
        systemctl is-system-running --wait
        udevadm wait /dev/disk/by-id/virtio-labyard-data
        systemctl is-active systemd-logind.service
        systemctl is-active dev-mqueue.mount";
    assert_eq!(bash(ns, script).await, "lab\nrunning\nactive\nactive\n");
}

/// Neither device has its module loaded, so only the list of static ones can have made it.
async fn the_merged_units_have_done_their_work(ns: &Namespace) {
    let script = "
        stat -c '%A %n' /dev/net/tun /run/lock
        test -c /dev/loop-control
        cat /sys/block/vda/queue/read_ahead_kb";
    assert_eq!(bash(ns, script).await, "crw-rw-rw- /dev/net/tun\ndrwxrwxrwt /run/lock\n1024\n");
}

pub async fn the_tools_work(ns: &Namespace) {
    let script = r#"
        find /var/lib/cloud /etc/ssh/ssh_host_* /var/log/cloud-init* /var/lib/systemd/random-seed -type f || true
        systemctl --failed --no-legend
        hostname
        docker run --rm python:3.12-alpine python -c 'print(open("/sys/class/net/eth0/mtu").read(), end="")'
        cd "$(mktemp -d)"
        printf 'resource "local_file" "it" {\n filename = "it"\n content = "hello"\n}' >main.tf
        { tofu init && tofu apply -auto-approve; } >&2
        cat it"#;
    assert_eq!(bash(ns, script).await, "lab\n1400\nhello");
}

async fn a_reset_keeps_only_the_grades(ns: &Namespace) {
    bash(ns, "echo mine >note; docker create alpine:3.20 true").await;
    ns.labyard(["check", "a"]).await.success();
    let before = ns.ready("a").await["status"].clone();
    assert_eq!(before["steps"][0]["passed"], true);
    ns.labyard(["reset", "a", "--yes"]).await.success();
    let is_another = |session: &Value| session["status"]["vmName"] != before["vmName"];
    ns.wait("LabSession", "a", is_another).await;
    assert_eq!(ns.ready("a").await["status"]["steps"], before["steps"]);
    assert_eq!(bash(ns, "ls; docker ps --all --quiet").await, "");
}

async fn a_bake_that_ends_early_leaves_nothing(base: &str) {
    let cluster = Cluster::builder(Node::Vm).build();
    let (inputs, outputs) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let lab = inputs.path().join("lab.yaml");
    fs::write(&lab, format!("{LAB}\n  machine: {{images: ['absent:1']}}")).unwrap();
    let bake = || {
        let command = cluster.labyard(["image", "build", "--offline", "--base", base, "--layout"]);
        command.args([&outputs.path().join("image"), &lab])
    };
    let is_clean = || cluster.processes().is_empty() && is_empty(outputs.path());

    bake().await.fails_with("the stage images failed: cannot pull absent:1");
    assert!(is_clean(), "{:?}", cluster.processes());
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let mut child = bake().into_inner().stderr(Stdio::null()).spawn().unwrap();
        eventually("the guest to start", async || has_qemu(&cluster).then_some(())).await;
        kill(Pid::from_raw(child.id().unwrap().cast_signed()), signal).unwrap();
        assert!(!child.wait().await.unwrap().success());
        eventually("the bake to be swept up", async || is_clean().then_some(())).await;
    }
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}
