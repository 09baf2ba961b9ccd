//! Guests in namespaces of their own, on a node that is one too, so that nothing here can change this machine.

use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use labyard_protocol::{Agent, Join, Joined, PORT, Peer, Run, RunOutcome, StageState};
use tempfile::TempDir;

use crate::guest::{BINARY, PATIENCE};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");
const NEEDS: &str =
    "this test needs user namespaces, bubblewrap, iproute2 and iptables; `make test` installs them";

/// The test's process as the node. Only it can run commands there or boot guests.
pub struct Node(());

impl Node {
    /// Runs the calling test again as the first process of new namespaces. `None` says that it has passed there.
    pub fn enter() -> Option<Self> {
        if std::process::id() == 1 && std::env::var_os("LABYARD_TEST_NODE").is_some() {
            let node = Self(());
            node.run(
                "ip link set dev lo up; ip address add 10.0.0.1/32 dev lo; ip route add 10.96.0.0/24 dev lo",
            );
            node.run("echo 1 >/proc/sys/net/ipv4/ip_forward");
            return Some(node);
        }
        let mut command = Command::new("unshare");
        command.args([
            "--map-root-user",
            "--net",
            "--mount",
            "--uts",
            "--pid",
            "--kill-child",
            "--mount-proc",
        ]);
        command
            .arg(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap()]);
        // A guest's files are mounted on until its namespaces are gone.
        let files = tempfile::tempdir().unwrap();
        command.env("LABYARD_TEST_NODE", "1").env("TMPDIR", files.path());
        let output = command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").output().expect(NEEDS);
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && said.contains(" 1 passed"), "{said}\n{NEEDS}");
        None
    }

    pub fn run(&self, script: &str) {
        assert!(Command::new("bash").args(["-ec", script]).status().unwrap().success(), "{script}");
    }

    /// A new machine, which has yet to boot. Its number is its place in the lab, from 1.
    pub fn machine(&self, name: &str, number: u8, tools: &[&str]) -> Machine {
        let peer = Peer {
            name: name.into(),
            address: Ipv4Addr::new(198, 18, 1, number),
            endpoint: Ipv4Addr::new(10, 96, 0, number).into(),
            token: format!("token-{}", fastrand::u64(..)),
            tools: tools.iter().map(ToString::to_string).collect(),
        };
        let agent = Agent::new((peer.endpoint, PORT).into(), &peer.token).with_patience(PATIENCE);
        let machine = Machine { agent, peer, number, process: None, disk: tempfile::tempdir().unwrap() };
        machine.write("etc/labyard/token", &machine.peer.token);
        machine.write("etc/labyard/machine.sh", "proxy='' time_scale=1 private_network=true\n");
        machine.write("etc/labyard/stages", "self-test\n");
        machine.write("etc/hosts", &format!("127.0.0.1 localhost\n127.0.1.1 {name}"));
        machine.write("var/lib/labyard/sealed", "");
        let scripts = machine.path("local/lib");
        self.run(&format!(
            "mkdir -p {scripts:?}; cp -r {CRATE:?}/../../cloud-init/guest {scripts:?}/labyard"
        ));
        machine
    }
}

pub struct Machine {
    pub agent: Agent,
    pub peer: Peer,
    number: u8,
    process: Option<tokio::process::Child>,
    disk: TempDir,
}

impl Machine {
    /// `local` is the guest's `/usr/local`.
    pub fn path(&self, path: &str) -> PathBuf {
        self.disk.path().join(path)
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    /// Puts a script in front of one of the guest's programs.
    pub fn replace_program(&self, name: &str, script: &str) {
        use std::os::unix::fs::PermissionsExt;
        let path = format!("local/sbin/{name}");
        self.write(&path, &format!("#!/bin/bash\n{script}\n"));
        fs::set_permissions(self.path(&path), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Boots it, or reboots it, in the pod of this number.
    pub async fn boot(&mut self, pod: u8) {
        self.power_off().await;
        let _ = fs::remove_dir_all(self.path("run"));
        self.write("run/labyard/stages/self-test.state", "succeeded 1\n");
        let mut command = tokio::process::Command::new("bash");
        command.arg(format!("{CRATE}/tests/agent/node.sh")).arg(self.disk.path());
        command.args([self.number, pod].map(|number| number.to_string())).env("AGENT", BINARY);
        self.process = Some(command.kill_on_drop(true).spawn().unwrap());
        self.wait_for_agent().await;
    }

    pub async fn power_off(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().await.unwrap();
        }
    }

    pub async fn wait_for_agent(&self) {
        let hasty = self.agent.clone().with_patience(Duration::from_millis(300));
        let answers = async {
            while !self.path("run/labyard/network").exists() || hasty.state().await.is_err() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(PATIENCE, answers).await.expect("the agent never answered");
    }

    /// Follows the state by long polls, as the operator does.
    pub async fn joined_when(&self, holds: impl Fn(&Joined) -> bool) -> Joined {
        let deadline = tokio::time::Instant::now() + PATIENCE;
        let mut state = self.agent.state().await.unwrap();
        while !state.joined.as_ref().is_some_and(&holds) {
            let is_in_time = tokio::time::Instant::now() < deadline;
            assert!(is_in_time, "{:?}\n{}", state.joined, self.read("run/labyard/stages/join.log"));
            state = self.agent.state_after(state.revision, Duration::from_secs(20)).await.unwrap();
        }
        state.joined.unwrap()
    }

    pub async fn joined(&self, generation: u32) -> Joined {
        let has_ended = |joined: &Joined| joined.error.is_some() || joined.tools.millis.is_some();
        let joined = self.joined_when(|joined| joined.generation == generation && has_ended(joined)).await;
        assert_eq!(joined.tools.state, StageState::Succeeded, "{joined:?}");
        joined
    }

    pub async fn try_run(&self, script: &str) -> RunOutcome {
        self.agent.run(&Run { script: script.into(), timeout_seconds: 60 }).await.unwrap()
    }

    /// The output of a script that must succeed.
    pub async fn run(&self, script: &str) -> String {
        let outcome = self.try_run(&format!("set -e\n{script}")).await;
        assert_eq!(outcome.code, Some(0), "{script}: {outcome:?}");
        outcome.stdout
    }
}

pub fn join_for(machine: &Machine, generation: u32, all: &[&Machine]) -> Join {
    let machines = all.iter().map(|machine| machine.peer.clone()).collect();
    Join { generation, vni: 4711, name: machine.peer.name.clone(), machines, timeout_seconds: 60 }
}

pub async fn send_joins(generation: u32, all: &[&Machine]) {
    for machine in all {
        machine.agent.join(&join_for(machine, generation, all)).await.unwrap();
    }
}

pub async fn join_all(generation: u32, all: &[&Machine]) {
    send_joins(generation, all).await;
    for machine in all {
        machine.joined(generation).await;
    }
}
