//! A session of the two machines `control` and `web`, and what their private network promises on any cluster.
//!
//! The guests need nothing but bash and Python, so that sandboxes will do.

use std::net::Ipv4Addr;

use labyard_api::private_address;
use labyard_protocol::PRIVATE_NETWORK_PORT;
use serde_json::{Value, json};

use crate::{Command, text};

/// Serves one caller on a port: their address, and then enough to need many full-size packets.
const SERVE: &str = r#"
import socket, sys
listener = socket.create_server(("", int(sys.argv[1])))
print("listening", flush=True)
caller, (address, _) = listener.accept()
caller.sendall(address.encode() + b"\n" + bytes(1 << 20))
"#;

/// Prints each word that [`SEND`] gets through to this guest, whatever listens on the port, until one is `peer`.
const OVERHEAR: &str = r#"
import socket
tap = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_UDP)
print("listening", flush=True)
word = b""
while word != b"peer":
    word = tap.recv(2000).partition(b"a word from a ")[2]
    if word:
        print(word.decode(), flush=True)
"#;

/// Sends a word to an address and a port. A guest that has no route there, or is refused, has sent all it can.
const SEND: &str = r#"
import contextlib, socket, sys
for _ in range(5):
    with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(b"a word from a " + sys.argv[3].encode(), (sys.argv[1], int(sys.argv[2])))
"#;

/// Defines `at_the_card`, which runs a command where the network card is, and `start`, which leaves a server running.
const HELPERS: &str = r#"
at_the_card() { if [[ -e /dev/.labyard-net ]]; then nsenter --net=/dev/.labyard-net "$@"; else "$@"; fi; }
start() {
    : >/tmp/server
    "$@" </dev/null &>/tmp/server &
    until grep -q listening /tmp/server; do kill -0 $! || { cat /tmp/server >&2; exit 1; }; sleep 0.1; done
}
"#;

pub struct Pair<'a> {
    /// Gives `labyard`, for the session's namespace.
    labyard: &'a dyn Fn() -> Command,
}

impl<'a> Pair<'a> {
    /// The name of the Lab, and of its session.
    pub const NAME: &'static str = "pair";
    pub const MACHINES: [&'static str; 2] = ["control", "web"];

    pub fn new(labyard: &'a dyn Fn() -> Command) -> Self {
        Self { labyard }
    }

    /// Its setup and its check each run on one machine, and reach the other.
    pub fn lab(machine: &Value) -> Value {
        let check = "[[ $(on control cat /root/from-web) == web ]] || fail 'a note on control' none";
        json!({
            "apiVersion": "labyard.dev/v1", "kind": "Lab", "metadata": {"name": Self::NAME},
            "spec": {
                "title": "Two machines",
                "machine": machine,
                "machines": Self::MACHINES.map(|name| json!({"name": name})),
                "setup": "labyard-on web hostname >/root/from-web",
                "steps": [{"id": "reach", "title": "Reach", "task": "Wait.", "machine": "web", "check": check}],
            },
        })
    }

    /// Runs a script on a machine, asserts that every line succeeds, and gives what it printed.
    pub async fn bash(&self, machine: &str, script: &str) -> String {
        self.run(&[Self::NAME, "--machine", machine], script, &[]).await
    }

    async fn run(&self, guest: &[&str], script: &str, args: &[&str]) -> String {
        let script = format!("{HELPERS}{script}");
        let command = (self.labyard)().args(["exec"]).args(guest);
        command.args(["--", "bash", "-euo", "pipefail", "-c", &script, "bash"]).args(args).await.success()
    }

    /// Each calls the other by name, on a port that nothing lists or on the one that is the agent's outside.
    pub async fn they_reach_each_other(&self) {
        for (from, to, port) in [(0, 1, "8080"), (1, 0, "23456")] {
            let (caller, server) = (Self::MACHINES[from], Self::MACHINES[to]);
            self.run(&[Self::NAME, "--machine", server], r#"start python3 -c "$@""#, &[SERVE, port]).await;
            let call = format!("hostname; {{ read -r seen; echo $seen; wc -c; }} </dev/tcp/{server}/{port}");
            assert_eq!(
                self.bash(caller, &call).await,
                format!("{caller}\n{}\n1048576\n", private_address(from))
            );
        }
    }

    pub async fn commands_run_on_the_other(&self) {
        let script = "echo 'a  b' | labyard-on web bash -c 'hostname; cat; exit $0' 7 || echo $?";
        assert_eq!(self.bash("control", script).await, "web\na  b\n7\n");
        (self.labyard)().args(["check", Self::NAME, "reach"]).await.success();
    }

    /// The guest of the session `stranger` cannot send to the port that carries the network, as the other machine can.
    /// `services` are all of the namespace's.
    pub async fn a_stranger_reaches_neither(&self, stranger: &str, session: &Value, services: &[Value]) {
        let port = PRIVATE_NETWORK_PORT.to_string();
        for (index, peer) in [(0, "web"), (1, "control")] {
            let target = [Self::NAME, "--machine", Self::MACHINES[index]];
            let name = &session["status"]["machines"][index]["serviceName"];
            let service = services.iter().find(|service| service["metadata"]["name"] == *name).unwrap();
            let address = as_guests_know_it(text(service, "/spec/clusterIP"));

            self.run(&target, r#"start at_the_card python3 -c "$1""#, &[OVERHEAR]).await;
            for (sender, word) in [(&[stranger][..], "stranger"), (&[Self::NAME, "--machine", peer], "peer")]
            {
                self.run(sender, r#"at_the_card python3 -c "$@""#, &[SEND, &address, &port, word]).await;
            }
            let heard =
                "timeout 60 sh -c 'until grep -q peer /tmp/server; do sleep 0.1; done'; cat /tmp/server";
            assert_eq!(self.run(&target, heard, &[]).await, "listening\npeer\n");
        }
    }
}

/// Only the one-machine cluster has ClusterIPs on loopback.
fn as_guests_know_it(cluster_ip: &str) -> String {
    match cluster_ip.parse::<Ipv4Addr>().map(|ip| ip.octets()) {
        Ok([127, a, b, c]) => Ipv4Addr::new(10, a, b, c).to_string(),
        _ => cluster_ip.into(),
    }
}
