//! The machine that stands in for Killercoda's, with what the scenario's code takes for granted there.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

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
const PREPARATIONS: [(&str, &str, &str); 5] = [
    (
        "/etc/killercoda/host",
        "An address of localhost in the terminal opens its preview.",
        "mkdir -p /etc/killercoda && echo http://localhost:PORT >/etc/killercoda/host",
    ),
    ("172.30.1.2", "This is the machine's address on Killercoda.", "ip address add 172.30.1.2/32 dev lo"),
    ("host01", "This is the machine's name on Katacoda.", "echo '127.0.0.1 host01' >>/etc/hosts"),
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
    /// The start of setup.sh.
    #[serde(skip)]
    pub preparation: String,
    /// The start of shell.sh.
    #[serde(skip)]
    pub shell: Vec<String>,
}

/// `code` is every script of the lab, and the code in its texts.
pub(super) fn stand_in(image: Option<&Named>, index: &Place, code: &str, notes: &mut Notes) -> Machine {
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

    let is_kubernetes = pattern!("(?i)kube|k3s|k8s|openshift").is_match(id);
    let needs_ubuntu = pattern!(r"/linux/ubuntu\b|\bppa:|\bapt-add-repository\b|\badd-apt-repository\b|software-properties-common|\bsnap install\b").is_match(code);
    let used =
        PACKAGES.iter().filter(|(commands, _)| runs(commands)).flat_map(|(_, packages)| packages.split(' '));
    let mut preparation: Vec<_> = PREPARATIONS
        .iter()
        .filter(|(words, ..)| code.contains(words))
        .map(|(_, why, how)| format!("# {why}\n{how}"))
        .collect();
    if needs_ubuntu && runs("docker-compose") {
        let link = "ln -s /usr/libexec/docker/cli-plugins/docker-compose /usr/local/bin/";
        preparation.push(format!("# Ubuntu has Compose only as `docker compose`.\n{link}"));
    }
    if pattern!(r"\bapt(?:-get|-cache)? [^\n;&|]*\b(?:install|search|show)\b").is_match(code) {
        preparation.push("# A new machine has no package lists.\napt-get update".to_owned());
    }
    let download = download(code);
    let machine = Machine {
        image: needs_ubuntu.then_some(UBUNTU),
        memory: id.to_lowercase().contains("4gb").then_some("4Gi"),
        tools: ["docker", "compose"]
            .into_iter()
            .chain(runs("ssh sshd scp sftp ssh-keygen ssh-copy-id").then_some("ssh"))
            .collect(),
        images: [],
        packages: ["sudo", "wget"].into_iter().chain(used).collect(),
        egress: download.map(|_| json!({"mode": "Internet"})),
        preparation: preparation.join("\n\n"),
        shell: (is_kubernetes && runs("k")).then(|| "alias k=kubectl".to_owned()).into_iter().collect(),
    };

    if is_kubernetes {
        notes.left_out(place, format!("the Kubernetes cluster of `{id}`"));
    } else if !pattern!("(?i)^(?:ubuntu|debian|docker$|bash$)").is_match(id) {
        notes.left_out(place, format!("whatever the image `{id}` has installed; add it to machine.packages"));
    }
    if pattern!("(?i)[2-9]nodes|^kubernetes-cluster|^swarm").is_match(id) {
        notes.left_out(place, format!("the second host of `{id}`"));
    }
    let system = if needs_ubuntu { "Ubuntu 24.04" } else { "the standard image" };
    let network = download.map_or_else(
        || "no Internet, since nothing seems to download".to_owned(),
        |by| format!("the Internet, for `{by}`"),
    );
    notes.changed(place, format!("`{id}` became {system} with Docker and {network}"));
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
