//! The machine that stands in for Killercoda's, with what the scenario's code takes for granted there.

use std::collections::BTreeSet;

use labyard_api::private_address;
use serde::Serialize;
use serde_json::{Value, json};

use super::hosts::Hosts;
use super::notes::Notes;
use super::reader::Named;
use crate::source::Place;

const UBUNTU: &str = "quay.io/containerdisks/ubuntu:24.04";
/// Commands that Killercoda's machine has and a cloud image may lack, with their packages in Debian and Ubuntu.
const PACKAGES: [(&str, &str); 22] = [
    ("podman", "podman nftables"),
    ("pip pip3", "python3-pip python3-venv"),
    ("python", "python-is-python3"),
    ("venv", "python3-venv"),
    ("gpg", "gnupg"),
    ("unzip zip", "unzip zip"),
    ("bzip2 bunzip2", "bzip2"),
    ("make gcc g++", "build-essential"),
    ("tree", "tree"),
    ("htop", "htop"),
    ("tmux", "tmux"),
    ("lsof", "lsof"),
    ("strace", "strace"),
    ("rsync", "rsync"),
    ("netstat ifconfig", "net-tools"),
    ("dig nslookup", "bind9-dnsutils"),
    ("nc netcat", "netcat-openbsd"),
    ("killall pstree fuser", "psmisc"),
    ("crontab", "cron"),
    ("envsubst", "gettext-base"),
    ("lsb_release", "lsb-release"),
    ("add-apt-repository apt-add-repository", "software-properties-common"),
];
/// What the machine needs before a scenario's scripts, if its code has these words.
const PREPARATIONS: [(&str, &str, &str); 3] = [
    (
        "/etc/killercoda/host",
        "An address of localhost in the terminal opens its preview.",
        "mkdir -p /etc/killercoda && echo http://localhost:PORT >/etc/killercoda/host",
    ),
    (
        "/var/lib/docker",
        "Docker's data is on the data disk.",
        "mkdir -p /var/lib/docker && mount --bind /data/docker /var/lib/docker",
    ),
    (
        "/etc/docker/daemon.json",
        "Scripts edit this file line by line, which needs one key on each and a plain value on the last.",
        r#"jq -r 'to_entries | sort_by(.value | type != "object" and type != "array")
  | map("  \(.key | tojson): \(.value | tojson)") | "{\n" + join(",\n") + "\n}"' \
  /etc/docker/daemon.json >/tmp/daemon.json && mv /tmp/daemon.json /etc/docker/daemon.json"#,
    ),
];
/// The same for a machine that has no name or address in its lab.
const ALONE: [(&str, &str, &str); 2] = [
    ("172.30.1.2", "This is the machine's address on Killercoda.", "ip address add 172.30.1.2/32 dev lo"),
    ("host01", "This is the machine's name on Katacoda.", "echo '127.0.0.1 host01' >>/etc/hosts"),
];
/// For each of a lab's named machines in turn: its place in words, and its address and name in a scenario.
const FORMER: [(&str, &str, &str); 2] =
    [("first", "172.30.1.2", "host01"), ("second", "172.30.2.2", "host02")];

#[derive(Serialize)]
pub(super) struct Machine {
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory: Option<&'static str>,
    tools: Vec<&'static str>,
    /// A scenario pulls its own.
    images: [&'static str; 0],
    packages: BTreeSet<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    egress: Option<Value>,
    /// The start of each host's setup.sh.
    #[serde(skip)]
    pub preparation: String,
}

/// `code` is every script of the lab, and the code in its texts.
pub(super) fn stand_in(
    image: Option<&Named>,
    hosts: Hosts,
    index: &Place,
    code: &str,
    notes: &mut Notes,
) -> Machine {
    let (id, place) = image.map_or(("ubuntu", index), |image| (&image.name, &image.place));
    let command = pattern!(
        r"(?m)(?:^|[;&|(])[ \t$]*(?:(?:sudo|do|then|else|if|time|nohup|xargs|!) +(?:-\S+ +)*)*([a-z][a-z0-9_+-]*)\b|-m (venv)\b"
    );
    let commands: BTreeSet<_> = command
        .captures_iter(code)
        .filter_map(|found| found.get(1).or(found.get(2)))
        .map(|name| name.as_str())
        .collect();
    let runs = |names: &str| names.split(' ').any(|name| commands.contains(name));

    let needs_ubuntu = pattern!(r"/linux/ubuntu\b|\bppa:|\bapt-add-repository\b|\badd-apt-repository\b|software-properties-common|\bsnap install\b").is_match(code);
    let used =
        PACKAGES.iter().filter(|(commands, _)| runs(commands)).flat_map(|(_, packages)| packages.split(' '));
    let mut preparation: Vec<_> = PREPARATIONS
        .iter()
        .chain(ALONE.iter().filter(|_| hosts.names().is_empty()))
        .filter(|(words, ..)| code.contains(words))
        .map(|(_, why, how)| format!("# {why}\n{how}"))
        .chain(aliases(hosts, code))
        .collect();
    if needs_ubuntu && runs("docker-compose") {
        let link = "ln -s /usr/libexec/docker/cli-plugins/docker-compose /usr/local/bin/";
        preparation.push(format!("# Ubuntu has Compose only as `docker compose`.\n{link}"));
    }
    if pattern!(r"\bapt(?:-get|-cache)? [^\n;&|]*\b(?:install|search|show)\b").is_match(code) {
        preparation.push("# A new machine has no package lists.\napt-get update".to_owned());
    }
    // A cluster pulls whatever images its pods name.
    let download = download(code).or(hosts.has_kubernetes.then_some("kubectl"));
    let has_docker = !hosts.has_kubernetes || runs("docker docker-compose");
    let has_ssh = hosts.has_second || runs("ssh sshd scp sftp ssh-keygen ssh-copy-id");
    let tools = [
        ("docker", has_docker),
        ("compose", has_docker),
        ("kubernetes", hosts.has_kubernetes),
        ("ssh", has_ssh),
    ];
    let machine = Machine {
        image: needs_ubuntu.then_some(UBUNTU),
        memory: id.to_lowercase().contains("4gb").then_some("4Gi"),
        tools: tools.into_iter().filter_map(|(tool, is_wanted)| is_wanted.then_some(tool)).collect(),
        images: [],
        packages: ["sudo", "wget"].into_iter().chain(used).collect(),
        egress: download.map(|_| json!({"mode": "Internet"})),
        preparation: preparation.join("\n\n"),
    };

    if hosts.has_kubernetes {
        missing_from_cluster(id, code).for_each(|missing| notes.left_out(place, missing));
    } else if hosts.is_cluster_image {
        notes.changed(place, "the lab has no Kubernetes, since nothing in the scenario speaks of it");
    } else if !pattern!("(?i)^(?:ubuntu|debian|docker$|bash$|swarm)").is_match(id) {
        notes.left_out(place, format!("whatever the image `{id}` has installed; add it to machine.packages"));
    }
    if pattern!("(?i)[3-9]nodes").is_match(id) {
        notes.left_out(place, format!("the hosts of `{id}` after the second; add them to `machines`"));
    }
    let system = if needs_ubuntu { "Ubuntu 24.04" } else { "the standard image" };
    let network = download.map_or_else(
        || "no Internet, since nothing seems to download".to_owned(),
        |by| format!("the Internet, for `{by}`"),
    );
    let engine = if hosts.has_kubernetes { "a kubeadm cluster" } else { "Docker" };
    let second = if hosts.has_second { ", on two machines" } else { "" };
    notes.changed(place, format!("`{id}` became {system} with {engine} and {network}{second}"));
    for step in &preparation {
        notes.changed(
            place,
            format!(
                "setup.sh prepares the machine. {}",
                step.lines().next().unwrap_or_default().trim_start_matches("# ")
            ),
        );
    }
    machine
}

/// Makes the addresses and names that `code` has for its hosts lead to the lab's machines. Only an asset can still
/// have such an address. SSH is told too, since it trusts a machine's key only under that machine's own name.
fn aliases(hosts: Hosts, code: &str) -> Vec<String> {
    let mut steps = Vec::new();
    for (index, (name, (place, address, alias))) in hosts.names().iter().zip(FORMER).enumerate() {
        let own = private_address(index);
        let ssh = |host: &str| {
            format!(
                "mkdir -p /etc/ssh/ssh_config.d && printf 'Host {host}\\n  HostName {name}\\n' >>/etc/ssh/ssh_config.d/hosts.conf"
            )
        };
        if code.contains(address) {
            let how = format!("iptables -t nat -A OUTPUT -d {address} -j DNAT --to {own}");
            steps.push(format!(
                "# This is the {place} host's address on Killercoda.\n{how}\n{}",
                ssh(address)
            ));
        }
        if code.contains(alias) {
            let how = format!("echo '{own} {alias}' >>/etc/hosts");
            steps.push(format!("# This is the {place} host's name on Katacoda.\n{how}\n{}", ssh(alias)));
        }
    }
    steps
}

/// What the scenario uses of its image's cluster that the tool `kubernetes` does not have.
fn missing_from_cluster(image: &str, code: &str) -> impl Iterator<Item = &'static str> {
    let is_k3s = image.contains("k3s");
    let uses = |pattern: &regex::Regex| pattern.is_match(code);
    let missing = [
        (is_k3s && uses(pattern!(r"\bk3s\b|/rancher/")), "k3s itself: the cluster is kubeadm's"),
        (
            is_k3s && uses(pattern!(r"\bk(?:ubectl)? [^\n]*\btop\b")) && !code.contains("metrics-server"),
            "the metrics server that k3s has; install one in setup.sh",
        ),
        (
            is_k3s && uses(pattern!(r"(?i)traefik")) && !code.contains("helm install"),
            "the ingress controller that k3s has; install one in setup.sh",
        ),
    ];
    missing.into_iter().filter_map(|(is_missing, what)| is_missing.then_some(what))
}

/// The first command that seems to need the Internet.
fn download(code: &str) -> Option<&str> {
    let installer = pattern!(concat!(
        r"\b(?:apt|apt-get|snap|pip3?|pipx|uv|npm|yarn|pnpm|gem|cargo|go|nvm|conda|ansible-galaxy)(?: +-\S+)* +",
        r"(?:install|update|upgrade|add|get|ci|sync|mod)\b|\b(?:npx|mvn|gradle|add-apt-repository) ",
        r"|\bgit +(?:clone|pull|fetch)\b|\bhelm +(?:repo|install|pull|upgrade)\b|\b(?:terraform|tofu) +init\b",
        r"|\b(?:docker|podman|nerdctl|buildah)[ -](?:run|pull|build|buildx|create|compose|search|image|container|exec|inspect|ps)\b"
    ));
    let fetcher = pattern!(r#"(?m)\b(curl|wget|kubectl|ping|dig|nslookup)\b((?:\\\n|[^\n|;])*)"#);
    let host = pattern!(
        r#"(?:^|[\s"'=]|://)(?:[A-Za-z0-9-]+\.)+(?:com|org|net|io|dev|sh|co|me|ai|app|edu|gov)(?:[/:\s"']|$)|https://[^\s/]*[.$]|\b(?:8\.8\.8\.8|1\.1\.1\.1)\b|\s"?\$\{?[A-Za-z_]*(?:URL|url)"#
    );
    let is_remote = |found: &regex::Captures<'_>| match &found[1] {
        "kubectl" => found[2].contains("https://"),
        _ => host.is_match(&found[2]),
    };
    let fetch = || Some(fetcher.captures_iter(code).find(is_remote)?.get(1)?.as_str());
    installer.find(code).map(|found| found.as_str().trim()).or_else(fetch)
}
