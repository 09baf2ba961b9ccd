//! The operator's settings: the key `config.yaml` of the ConfigMap `labyard`. Every field is optional.

mod validate;
mod yaml_error;

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpNet, Ipv4Net};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Domain, Duration, Lab, Machine, MachineName, MachineSpec, NamedMachine, ObjectName, Origin};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Config {
    /// Changes to the standard machine, beneath those of Labs and sessions.
    pub machine: MachineSpec,
    pub mirrors: Mirrors,
    /// The HTTP proxy through which guests download while they provision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Proxy>,
    /// Certificate authorities that guests trust besides the usual ones, as PEM: for HTTPS mirrors and inspecting proxies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_certificates: Option<String>,
    pub network: Network,
    /// The operator's address as guests see it, if not its Service's ClusterIP.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advertise_address: Option<IpAddr>,
    /// How long a machine has to become ready. Provisioning egress never stays open longer.
    pub start_deadline: Duration,
    /// How long a Lab's setup script may run.
    pub setup_timeout: Duration,
    /// Multiplies the timeouts of everything that runs inside a guest, for nodes that emulate.
    pub time_scale: u32,
    /// How long before a session expires its terminals are warned.
    pub expiry_warning: Duration,
    /// Deletes ended sessions, and so their grades, this long after they end; likewise those that failed before they were
    /// used. Unset, they are kept. A class's sessions wait for its `endsAt` too, and protected sessions are always kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Duration>,
    /// How long before a class's `startsAt` its machines are started.
    pub class_lead_time: Duration,
    /// How many spares each pool may have booting at once.
    pub pool_burst: u32,
    pub limits: SessionLimits,
    /// The only namespaces to watch. Empty means all of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// Who is told when a session is ready, fails or ends, a step passes or a lab is completed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub webhooks: Vec<Webhook>,
    pub links: Links,
    pub previews: Previews,
    pub lti: crate::LtiSettings,
}

impl Default for Config {
    fn default() -> Self {
        let minutes = |count: u64| Duration::from_seconds(count * 60);
        Self {
            machine: MachineSpec::default(),
            mirrors: Mirrors::default(),
            proxy: None,
            ca_certificates: None,
            network: Network::default(),
            advertise_address: None,
            start_deadline: minutes(15),
            setup_timeout: minutes(5),
            time_scale: 1,
            expiry_warning: minutes(5),
            retention: None,
            class_lead_time: minutes(20),
            pool_burst: 10,
            limits: SessionLimits::default(),
            namespaces: Vec::new(),
            webhooks: Vec::new(),
            links: Links::default(),
            previews: Previews::default(),
            lti: crate::LtiSettings::default(),
        }
    }
}

/// Signed links, and the pages that they open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Links {
    /// Where browsers reach the gateway. Unset, a link has the address at which it was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_url: Option<Origin>,
    /// The sites that may show the pages in a frame. By default none may.
    pub frame_origins: Vec<Origin>,
    /// How long a link lasts, unless its request says otherwise.
    pub lifetime: Duration,
    /// The longest that a request may ask for.
    pub max_lifetime: Duration,
    /// The time that one press of Extend adds.
    pub extension: Duration,
}

impl Default for Links {
    fn default() -> Self {
        Self {
            public_url: None,
            frame_origins: Vec::new(),
            lifetime: Duration::from_seconds(24 * 3600),
            max_lifetime: Duration::from_seconds(90 * 24 * 3600),
            extension: Duration::from_seconds(30 * 60),
        }
    }
}

/// Previews of the web servers in guests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Previews {
    /// A domain whose every subdomain leads to the gateway by HTTPS, with a port unless that is 443. Unset, previews are in
    /// the basic mode, which shows only plain pages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<Domain>,
}

/// Where guests download from, in place of the public hosts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Mirrors {
    /// The URL of a Debian or Ubuntu archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apt: Option<String>,
    /// The URL of the archive that has the security updates for `apt`. For Ubuntu it is the same one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apt_security: Option<String>,
    /// A URL laid out like OpenTofu's release downloads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_tofu: Option<String>,
    /// A URL laid out like the providers' release downloads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub providers: Option<String>,
    /// The URL of a registry that mirrors Docker Hub.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registry: Option<String>,
    /// A URL that serves the downloads of the tool kubernetes, each as `HOST/PATH`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes: Option<String>,
    /// The URL of a registry that mirrors registry.k8s.io.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes_registry: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Proxy {
    /// Such as `http://10.0.0.8:3128`. Learners can read it, so it may hold no credentials.
    pub url: String,
    /// Hosts and domains, such as `.example.com`, that are reached without it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Network {
    /// Lets sessions become Ready on a network plugin that ignores NetworkPolicies.
    pub allow_unenforced_policies: bool,
    /// Whether a provisioning guest may reach the Internet. Turn it off when mirrors serve everything.
    pub provision_from_internet: bool,
    /// Private ranges that hold mirrors or the proxy, opened while a guest provisions. One given by address needs no entry.
    #[schemars(with = "Vec<String>")]
    pub mirror_ranges: Vec<IpNet>,
    /// Namespaces that hold mirrors or the proxy, opened while a guest provisions.
    pub mirror_namespaces: Vec<String>,
    /// Public ranges that belong to the cluster, and so are no part of the Internet.
    #[schemars(with = "Vec<String>")]
    pub cluster_ranges: Vec<IpNet>,
    /// The resolvers for guests with Internet egress, which cannot reach the cluster's.
    pub nameservers: Vec<IpAddr>,
    /// Each guest's own network, behind its pod's address. A guest cannot answer a pod that lies in this range.
    #[schemars(with = "String")]
    pub guest_range: Ipv4Net,
    /// Where Docker in a guest puts its networks, each a /24. Likewise no pod or mirror may lie in it.
    #[schemars(with = "String")]
    pub docker_range: Ipv4Net,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            allow_unenforced_policies: false,
            provision_from_internet: true,
            mirror_ranges: Vec::new(),
            mirror_namespaces: Vec::new(),
            cluster_ranges: Vec::new(),
            nameservers: vec![Ipv4Addr::new(9, 9, 9, 9).into(), Ipv4Addr::new(1, 1, 1, 1).into()],
            // Reserved for benchmarks, and so neither on the Internet nor any network plugin's default.
            guest_range: Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 24),
            docker_range: Ipv4Net::new_assert(Ipv4Addr::new(198, 19, 0, 0), 16),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// What deliveries are recorded under. A new name is sent the last three days again.
    pub name: ObjectName,
    /// Where messages are posted. Redirects are not followed.
    pub url: String,
    /// A Secret in the operator's namespace whose key `secret` signs the messages.
    pub secret: ObjectName,
}

/// How many sessions may have a machine at once. The rest wait, oldest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct SessionLimits {
    /// For each `user` within a namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_user: Option<usize>,
    /// For each namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_namespace: Option<usize>,
}

/// What a ConfigMap can hold.
const MAX_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum BadConfig {
    #[error(transparent)]
    Yaml(#[from] serde_yaml::Error),
    #[error("two webhooks are named {0}: give each its own name")]
    SameWebhookName(ObjectName),
    /// One sentence for each setting whose value cannot work.
    #[error("{}", .0.join("\n"))]
    Invalid(Vec<String>),
}

impl Config {
    /// Reads `config.yaml`, and refuses settings that cannot work. A file that is empty gives the defaults.
    pub fn parse(text: &str) -> Result<Self, BadConfig> {
        let text = text.trim_start_matches('\u{feff}');
        if text.len() > MAX_BYTES {
            let problem = format!("the settings are over the limit of {} MiB", MAX_BYTES >> 20);
            return Err(BadConfig::Invalid(vec![problem]));
        }
        crate::yaml::check_size(text)
            .map_err(|error| BadConfig::Invalid(vec![format!("line {}: {error}", error.line)]))?;
        let config: Option<Self> = serde_path_to_error::deserialize(serde_yaml::Deserializer::from_str(text))
            .map_err(yaml_error::reword)?;
        let mut config = config.unwrap_or_default();
        let written: serde_yaml::Value = serde_yaml::from_str(text).unwrap_or_default();
        let links = &mut config.links;
        if written["links"]["lifetime"].is_null() && links.lifetime.seconds() > links.max_lifetime.seconds() {
            links.lifetime = links.max_lifetime.clone();
        }

        let mut names = BTreeSet::new();
        // Deliveries are recorded by name, so a success at one would cancel the other's retry.
        if let Some(repeated) = config.webhooks.iter().find(|webhook| !names.insert(webhook.name.as_str())) {
            return Err(BadConfig::SameWebhookName(repeated.name.clone()));
        }
        let problems = validate::problems(&config);
        if problems.is_empty() { Ok(config) } else { Err(BadConfig::Invalid(problems)) }
    }

    /// The URLs of the mirrors and the proxy, which a provisioning guest must reach.
    pub fn download_urls(&self) -> impl Iterator<Item = &str> {
        let Mirrors { apt, apt_security, open_tofu, providers, registry, kubernetes, kubernetes_registry } =
            &self.mirrors;
        let mirrors = [apt, apt_security, open_tofu, providers, kubernetes, kubernetes_registry, registry];
        mirrors.into_iter().flatten().chain(self.proxy.as_ref().map(|proxy| &proxy.url)).map(String::as_str)
    }

    /// The standard machine, changed by these settings, then by the Lab, then by `own`.
    pub fn machine_for(&self, lab: Option<&Lab>, own: Option<&MachineSpec>) -> Machine {
        self.named_machine_for(lab, lab.and_then(|lab| lab.spec.machines.first()), own)
    }

    /// Every machine of the lab, in its order. That is one, with no name, unless it lists `machines`.
    pub fn machines_for(
        &self,
        lab: Option<&Lab>,
        own: Option<&MachineSpec>,
    ) -> Vec<(Option<MachineName>, Machine)> {
        match lab.map_or(&[][..], |lab| &lab.spec.machines) {
            [] => vec![(None, self.machine_for(lab, own))],
            entries => entries
                .iter()
                .map(|entry| (Some(entry.name.clone()), self.named_machine_for(lab, Some(entry), own)))
                .collect(),
        }
    }

    fn named_machine_for(
        &self,
        lab: Option<&Lab>,
        entry: Option<&NamedMachine>,
        own: Option<&MachineSpec>,
    ) -> Machine {
        let shared = lab.and_then(|lab| lab.spec.machine.as_ref());
        let layers = [Some(&self.machine), shared, entry.and_then(|entry| entry.machine.as_ref()), own];
        let base = Machine { private_network: entry.is_some(), ..Machine::standard() };
        layers.into_iter().flatten().fold(base, Machine::with)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_session_wins_over_the_lab_and_the_lab_over_the_settings() {
        let config: Config = serde_yaml::from_str("machine: {cpu: 3, memory: 3Gi, packages: [bc]}").unwrap();
        let lab = Lab::new("intro", serde_yaml::from_str("machine: {cpu: 4, memory: 4Gi}").unwrap());
        let machine = config.machine_for(Some(&lab), Some(&serde_yaml::from_str("cpu: 5").unwrap()));
        assert_eq!((machine.cpu, machine.memory.as_str(), machine.packages.len()), (5, "4Gi", 1));
    }

    #[test]
    fn a_misspelt_setting_is_refused_by_name() {
        let error = Config::parse("startDedline: 1m").unwrap_err();
        assert!(error.to_string().contains("startDedline"), "{error}");
    }

    #[test]
    fn a_file_that_sets_nothing_gives_the_defaults() {
        for text in ["", "null", "{}", "\u{feff}# Nothing yet\r\n"] {
            assert_eq!(Config::parse(text).unwrap(), Config::default(), "{text:?}");
        }
    }

    #[test]
    fn the_default_link_lifetime_gives_way_to_a_shorter_maximum() {
        let lifetime = |text| Config::parse(text).unwrap().links.lifetime.to_string();
        assert_eq!(lifetime("links: {maxLifetime: 8h}"), "8h");
        assert_eq!(lifetime("links: {maxLifetime: 48h}"), "24h");
    }

    #[test]
    fn what_no_guest_could_use_is_refused_by_name() {
        for (text, setting) in [
            ("network: {guestRange: 198.18.0.0/31}", "network.guestRange"),
            ("network: {dockerRange: 198.19.0.0/24}", "network.dockerRange"),
            ("network: {dockerRange: 198.18.0.0/16}", "network.dockerRange must not overlap"),
            ("mirrors: {aptSecurity: 'http://mirror/security'}", "mirrors.aptSecurity"),
            ("caCertificates: /etc/ssl/ca.pem", "caCertificates"),
            ("caCertificates: '-----BEGIN CERTIFICATE----- -----BEGIN PRIVATE KEY-----'", "caCertificates"),
            ("machine: {tools: [compose]}", "machine.tools"),
        ] {
            let error = Config::parse(text).unwrap_err().to_string();
            assert!(error.starts_with(setting), "{text}: {error}");
        }
    }

    #[test]
    fn two_webhooks_cannot_share_a_name() {
        let with = |second: &str| {
            let hook = |name| format!("{{name: {name}, url: 'http://localhost', secret: key}}");
            Config::parse(&format!("webhooks: [{}, {}]", hook("lms"), hook(second)))
        };
        assert_eq!(with("chat").unwrap().webhooks.len(), 2);
        assert!(with("lms").unwrap_err().to_string().contains("two webhooks are named lms"));
    }
}
