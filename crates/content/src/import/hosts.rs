//! Which hosts a scenario has, and whether they are a Kubernetes cluster.

use labyard_api::{MachineName, private_address};

use super::notes::Notes;
use super::text::Text;

/// Killercoda's names for its two hosts.
pub(super) const FIRST: &str = "controlplane";
pub(super) const SECOND: &str = "node01";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Host {
    First,
    Second,
}

impl Host {
    /// By a name in index.json, or in a marker such as `{{execute HOST2}}`.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "host1" | "host01" | "client" | "master" | FIRST => Some(Self::First),
            "host2" | "host02" | SECOND => Some(Self::Second),
            _ => None,
        }
    }

    /// The `machine` of a file or a port that is on this host.
    pub fn machine(self) -> Option<MachineName> {
        SECOND.parse().ok().filter(|_| self == Self::Second)
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Hosts {
    pub has_kubernetes: bool,
    pub has_second: bool,
    /// The image is one of those with Kubernetes, whether or not the scenario uses it.
    pub is_cluster_image: bool,
}

impl Hosts {
    /// `words` is all of the scenario's titles, texts and scripts.
    pub fn of(image: &str, words: &str) -> Self {
        // A playground has no commands at all, so one word anywhere is enough to keep the cluster.
        let of_kubernetes = pattern!(concat!(
            r"(?i)kube|k8s|k3s|\b(?:helm|crictl|etcd\w*|pods?|cka[ds]?|cks|cluster)\b",
            r"|(?m:(?:^|[`;|(]) *k +[a-z-])"
        ));
        let of_second = pattern!(concat!(
            r"TRAFFIC_HOST2_|\[\[HOST2_|(?i:\{\{ *exec[a-z]* [^}\n]*\b(?:host0?2|node01)\b)",
            r"|\b(?:ssh|scp) [^\n`]*\b(?:node01|host02)\b"
        ));
        let is_cluster_image = pattern!("(?i)kube|k3s|k8s").is_match(image);
        Self {
            has_kubernetes: is_cluster_image && of_kubernetes.is_match(words),
            has_second: pattern!("(?i)[2-9]nodes|^kubernetes-cluster|^swarm").is_match(image)
                || of_second.is_match(words),
            is_cluster_image,
        }
    }

    /// The lab's `machines`. A lone host without Kubernetes needs no name.
    pub fn names(self) -> &'static [&'static str] {
        match (self.has_second, self.has_kubernetes) {
            (true, _) => &[FIRST, SECOND],
            (false, true) => &[FIRST],
            (false, false) => &[],
        }
    }

    /// The text with the addresses that these hosts have in a lab.
    pub fn readdress(self, text: Text, notes: &mut Notes) -> Text {
        if self.names().is_empty() {
            return text;
        }
        let address = pattern!(r"(\b172\.30\.1\.2\b|\[\[HOST1?_IP\]\])|\b172\.30\.2\.2\b|\[\[HOST2_IP\]\]");
        text.replace(address, |found, offset| {
            let own = private_address(usize::from(found.get(1).is_none()));
            notes.changed(&text.place(offset), format!("{} became {own}", &found[0]));
            Some(own.to_string())
        })
    }
}
