//! The private network, between real agents that run the guest's real scripts.

use std::os::unix::fs::PermissionsExt;

use labyard_protocol::{Check, Error, Join, Peer, StageState, Verdict};

use crate::guest::{Guest, eventually};
use crate::node::{Machine, Node, join_all, join_for, send_joins};

const HOOK: &str = "local/lib/labyard/tools/trial/joined.sh";

async fn pair(node: &Node, tools: &[&str], prepare: impl Fn(&Machine)) -> (Machine, Machine) {
    let (mut control, mut web) = (node.machine("control", 1, tools), node.machine("web", 2, tools));
    prepare(&control);
    prepare(&web);
    tokio::join!(control.boot(1), web.boot(2));
    (control, web)
}

/// Sends many full-size packets from one learner's network to the other's, by name.
async fn assert_reaches(from: &Machine, to: &Machine) {
    let serve = "import socket; s = socket.create_server(('', 8000)); s.settimeout(30); \
        s.accept()[0].sendall(bytes(300000))";
    let fetch = format!("until wc -c </dev/tcp/{}/8000; do sleep 0.05; done", to.peer.name);
    let serve = format!("python3 -c \"{serve}\"");
    assert_eq!(tokio::join!(to.run(&serve), from.run(&fetch)).1, "300000\n");
}

async fn check(machine: &Machine, script: &str) -> Verdict {
    let library = concat!(
        include_str!("../../../../labs/lib/verdicts.sh"),
        include_str!("../../../../labs/lib/language.sh"),
        include_str!("../../../../labs/lib/run.sh"),
    );
    let check = Check { script: format!("{library}\n{script}"), timeout_seconds: 60, time_scale: 1 };
    machine.agent.check(&check).await.unwrap().verdict
}

#[tokio::test]
async fn joined_machines_reach_each_other_and_the_learner_cannot_part_their_agents() {
    let Some(node) = Node::enter() else { return };
    let hook = r#"echo "$LABYARD_MACHINE $LABYARD_ADDRESS [$LABYARD_MACHINES] $(labyard-on web hostname)""#;
    let (control, web) = pair(&node, &["trial", "docker"], |machine| machine.write(HOOK, hook)).await;
    assert_eq!(control.agent.state().await.unwrap().joined, None);
    join_all(1, &[&control, &web]).await;

    assert_eq!(control.read("run/labyard/network"), "separate\n");
    let hosts = "127.0.0.1 localhost\n198.18.1.1 control # labyard\n198.18.1.2 web # labyard\n";
    assert_eq!(web.run("hostname; cat /etc/hosts").await, format!("web\n{hosts}"));
    let seen = web.run("ip address; iptables -t mangle -S").await;
    assert!(["mtu 1350", "198.18.1.2/24", "TCPMSS"].iter().all(|text| seen.contains(text)), "{seen}");
    assert!(!seen.contains("labyard"), "{seen}");
    assert_reaches(&control, &web).await;
    let log = control.agent.log("join").await.unwrap();
    let said = "control 198.18.1.1 [control 198.18.1.1 trial,docker\nweb 198.18.1.2 trial,docker] web\n";
    assert!(log.ends_with(said), "{log}");
    assert!(!format!("{log}{:?}", control.agent.state().await.unwrap()).contains("token-"));
    for file in ["run/labyard/join.json", "var/lib/labyard/join.json"] {
        assert_eq!(control.path(file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }

    for machine in [&control, &web] {
        machine.run("iptables -P INPUT DROP; iptables -P OUTPUT DROP; ip link set eth0 down; ip link set lab0 down").await;
    }
    join_all(2, &[&control, &web]).await;
    let script =
        r#"echo in | on web sh -c 'cat; printf "[%s]" "$@"; echo err >&2; exit 7' sh -- 'a  $b' '' --help"#;
    let outcome = control.try_run(script).await;
    assert_eq!(
        (outcome.code, &*outcome.stdout, &*outcome.stderr),
        (Some(7), "in\n[--][a  $b][][--help]", "err\n")
    );
    let large = "head -c 3000000 /dev/urandom >/tmp/sent; on web cat </tmp/sent | cmp - /tmp/sent; on web yes | head -n 1";
    assert_eq!(control.run(large).await, "y\n");
    let unknown = control.try_run("labyard-on db true").await;
    assert_eq!(unknown.code, Some(255));
    assert_eq!(unknown.stderr, "labyard-on: there is no machine \"db\"; the machines are control, web\n");
}

#[tokio::test]
async fn a_replaced_machine_is_found_again_and_trusted_by_its_new_keys() {
    let Some(node) = Node::enter() else { return };
    let make_keys = |machine: &Machine, mark: &str| {
        machine.write("etc/ssh/ssh_host_ed25519_key.pub", &format!("ssh-ed25519 host{mark} root@vm\n"));
        machine.write("root/.ssh/id_ed25519.pub", &format!("ssh-ed25519 root{mark} root@vm\n"));
        machine.write("root/.ssh/authorized_keys", "the learner's");
    };
    let (control, mut web) = pair(&node, &["ssh"], |machine| make_keys(machine, &machine.peer.name)).await;
    join_all(1, &[&control, &web]).await;
    assert_reaches(&control, &web).await;
    control.run("ip route add 10.9.0.0/24 via 198.18.1.2; hostname mine").await;

    web.power_off().await;
    let mut web = node.machine("web", 2, &["ssh"]);
    make_keys(&web, "new");
    web.boot(3).await;
    join_all(2, &[&control, &web]).await;
    assert_reaches(&control, &web).await;
    assert_eq!(control.run("hostname; ip route show 10.9.0.0/24 | wc -l").await, "mine\n1\n");
    assert_eq!(control.read("root/.ssh/authorized_keys"), "the learner's\nssh-ed25519 rootnew labyard:web\n");
    assert_eq!(
        web.read("root/.ssh/authorized_keys"),
        "the learner's\nssh-ed25519 rootcontrol labyard:control\n"
    );
    assert_eq!(
        control.read("etc/ssh/ssh_known_hosts"),
        "control,198.18.1.1 ssh-ed25519 hostcontrol labyard:control\nweb,198.18.1.2 ssh-ed25519 hostnew labyard:web\n"
    );

    web.write("root/.ssh/authorized_keys", "");
    join_all(3, &[&control, &web]).await;
    assert_eq!(web.read("root/.ssh/authorized_keys"), "");
}

#[tokio::test]
async fn a_join_outlasts_the_agent_and_a_reboot_but_not_the_instance() {
    let Some(node) = Node::enter() else { return };
    let (control, mut web) =
        pair(&node, &["trial"], |machine| machine.write(HOOK, "echo >>/root/runs")).await;
    join_all(1, &[&control, &web]).await;
    let joined = web.joined(1).await;

    let kill = labyard_protocol::Run { script: "kill -KILL $PPID".into(), timeout_seconds: 60 };
    web.agent.run(&kill).await.unwrap_err();
    web.wait_for_agent().await;
    assert_eq!(web.agent.state().await.unwrap().joined, Some(joined));
    join_all(1, &[&control, &web]).await;
    assert_eq!(web.run("on control cat runs; cat runs").await, "\n\n");

    web.boot(2).await;
    web.joined(1).await;
    assert_eq!(control.run("on web hostname; on web cat runs").await, "web\n\n\n");
    assert_reaches(&web, &control).await;

    // As on a Persistent disk's system, which each instance gives its own seal.
    web.write("etc/hostname", "mine\n");
    web.write("var/lib/labyard/named", &web.read("run/labyard/named"));
    web.write("var/lib/labyard/sealed", "");
    web.boot(3).await;
    web.write("run/labyard/switched", "");
    assert_eq!(web.agent.state().await.unwrap().joined, None);
    join_all(2, &[&control, &web]).await;
    assert_eq!(control.run("on web hostname").await, "mine\n");
}

#[tokio::test]
async fn a_shared_network_joins_too_and_keeps_lab0() {
    let Some(node) = Node::enter() else { return };
    let without_modules = |machine: &Machine| {
        if machine.peer.name == "web" {
            machine.replace_program("modprobe", "exit 1");
        }
    };
    let (control, web) = pair(&node, &[], without_modules).await;
    assert_eq!(web.read("run/labyard/network"), "shared\n");
    join_all(1, &[&control, &web]).await;
    web.run("ip route add 10.9.0.0/24 via 198.18.1.1").await;
    join_all(2, &[&control, &web]).await;
    assert_reaches(&control, &web).await;
    assert_eq!(web.run("on control on web hostname; ip route show 10.9.0.0/24 | wc -l").await, "web\n1\n");
}

#[tokio::test]
async fn a_network_that_drops_the_port_or_large_packets_is_reported_until_it_stops() {
    let Some(node) = Node::enter() else { return };
    let (control, web) = pair(&node, &[], |_| {}).await;
    node.run(
        "iptables -A FORWARD -p udp -j DROP; iptables -A FORWARD -p udp -m length --length 1400: -j DROP",
    );
    send_joins(1, &[&control, &web]).await;
    eventually("the devices", || {
        control.read("run/labyard/stages/join.log").contains("Joined").then_some(())
    })
    .await;
    assert_eq!(control.joined_when(|_| true).await.silent, ["web"]);

    node.run("iptables -D FORWARD 1");
    let joined = control.joined_when(|joined| joined.silent.is_empty()).await;
    assert_eq!((joined.small_only, joined.tools.state), (vec!["web".into()], StageState::Pending));
    node.run("iptables -D FORWARD 1");
    assert!(control.joined(1).await.small_only.is_empty());
}

#[tokio::test]
async fn a_failure_names_its_cause_and_a_later_join_starts_afresh() {
    let Some(node) = Node::enter() else { return };
    let mut web = node.machine("web", 1, &["trial"]);
    web.replace_program(
        "ip",
        r#"if [[ $* == *vxlan* && ! -e /root/module ]]; then echo 'Error: Unknown device type.' >&2; exit 2; fi
        PATH=/usr/sbin:/usr/bin exec ip "$@""#,
    );
    web.boot(1).await;
    send_joins(1, &[&web]).await;
    let joined = web.joined_when(|joined| joined.error.is_some()).await;
    assert!(
        joined.lacks_vxlan && joined.error.as_ref().unwrap().contains("has no vxlan module"),
        "{joined:?}"
    );

    web.write("root/module", "");
    web.write(HOOK, "fail 'no luck'");
    send_joins(2, &[&web]).await;
    let joined = web.joined_when(|joined| joined.tools.state == StageState::Failed).await;
    assert_eq!((joined.error, joined.tools.error.unwrap()), (None, "the tool trial failed: no luck".into()));

    web.write(HOOK, "echo >/root/hangs; sleep 600");
    send_joins(3, &[&web]).await;
    eventually("the tool", || web.path("root/hangs").exists().then_some(())).await;
    web.agent.join(&Join { timeout_seconds: 1, ..join_for(&web, 4, &[&web]) }).await.unwrap();
    let joined = web.joined_when(|joined| joined.tools.state == StageState::Failed).await;
    assert_eq!(joined.tools.error.unwrap(), "the tool trial did not finish within 1 s");
}

#[tokio::test]
async fn an_unreachable_machine_breaks_a_check_and_a_failing_command_does_not() {
    let Some(node) = Node::enter() else { return };
    let (control, web) = pair(&node, &[], |_| {}).await;
    join_all(1, &[&control, &web]).await;
    assert_eq!(check(&control, "[[ $(on web hostname) == web ]] || fail a b").await, Verdict::Passed);
    let not_yet = Verdict::NotYet { expected: "a".into(), found: "255".into() };
    assert_eq!(check(&control, "on web sh -c 'exit 255' || fail a $?").await, not_yet);
    assert_eq!(check(&control, "run on web sh -c 'exit 255'; fail a $STATUS").await, not_yet);

    // Refused at once, which a machine that is gone would be only after some seconds.
    web.run("nsenter --net=/dev/.labyard-net iptables -A INPUT -i labyard-agents -p tcp -j REJECT").await;
    let hushed = check(&control, "on web true 2>/dev/null || fail a b").await;
    assert!(matches!(hushed, Verdict::CouldNotCheck { .. }), "{hushed:?}");
    for script in [
        "on web true || fail a b",
        "[[ $(on web hostname) == web ]] || fail a b",
        "! on web test -e /broken",
        "run on web true",
    ] {
        let verdict = check(&control, script).await;
        let is_broken =
            matches!(&verdict, Verdict::CouldNotCheck { reason } if reason.contains("web is unreachable"));
        assert!(is_broken, "{script}: {verdict:?}");
    }
}

/// This agent's root has no scripts, so it can do nothing to this machine.
#[tokio::test]
async fn a_join_that_is_early_or_malformed_is_refused() {
    let guest = Guest::start().await;
    let peer = Peer {
        name: "web".into(),
        address: [127, 0, 0, 1].into(),
        endpoint: [127, 0, 0, 1].into(),
        token: "secret".into(),
        tools: Vec::new(),
    };
    let good = Join { generation: 1, vni: 1, name: "web".into(), machines: vec![peer], timeout_seconds: 1 };
    let refusal = async |change: fn(&mut Join)| {
        let mut join = good.clone();
        change(&mut join);
        match guest.agent.join(&join).await {
            Err(Error::Refused { status, message }) => format!("{} {message}", status.as_u16()),
            other => panic!("{other:?}"),
        }
    };
    assert!(refusal(|_| {}).await.starts_with("409 a join has to wait"));
    guest.provision();
    assert!(refusal(|join| join.vni = 1 << 24).await.starts_with("400 the VNI"));
    assert!(refusal(|join| join.name = "db".into()).await.contains("one of `machines`"));
    assert!(refusal(|join| join.machines[0].tools.push("../x".into())).await.contains("a tool's name"));
    assert!(refusal(|join| join.machines.push(join.machines[0].clone())).await.contains("the same name"));
    assert!(refusal(|join| join.machines[0].token.push('\n')).await.contains("a token"));
    assert!(refusal(|join| join.machines[0].endpoint = "::1".parse().unwrap()).await.contains("IPv4"));
    assert_eq!(guest.agent.state().await.unwrap().joined, None);
}
