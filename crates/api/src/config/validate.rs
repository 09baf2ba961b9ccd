//! Finds settings that have the right type but cannot work.
//!
//! The operator does not start with one of these, so a value that is only unusual must pass. No message quotes a
//! URL, which can hold a password or a token.

use std::net::IpAddr;
use std::sync::LazyLock;

use regex::Regex;
use url::Url;

use super::{Config, Links, Mirrors, Network};
use crate::{LtiSettings, MachineSpec, ObjectName, TolerationOperator, limits};

/// No guest starts with less. These are below [`limits`], which the settings have never been held to.
const LEAST_MEMORY_BYTES: u64 = 64 << 20;
const LEAST_DISK_BYTES: u64 = 16 << 20;

const NAMESPACE: &str = "must be a namespace's name: up to 63 lower-case letters, digits and '-'";

/// One sentence for each bad setting, which starts with the setting's name.
pub fn problems(config: &Config) -> Vec<String> {
    let mut problems = Problems::default();
    problems.require(
        config.start_deadline.seconds() > 0,
        "startDeadline",
        "must be at least 1s, such as 15m",
    );
    problems.require(config.setup_timeout.seconds() > 0, "setupTimeout", "must be at least 1s, such as 5m");
    problems.require(
        config.advertise_address.is_none_or(is_one_host),
        "advertiseAddress",
        "must be the address at which guests reach the operator; omit it to use the Service's",
    );
    for (index, name) in config.namespaces.iter().enumerate() {
        problems.require(is_namespace(name), format!("namespaces[{index}]"), NAMESPACE);
    }
    for (index, webhook) in config.webhooks.iter().enumerate() {
        problems.require(
            is_http_url(&webhook.url),
            format!("webhooks[{index}].url (of {})", webhook.name),
            "must be an http or https URL with a host and a valid port",
        );
    }
    problems.check_links(&config.links);
    problems.check_previews(config);
    problems.check_lti(&config.lti);
    problems.check_downloads(config);
    problems.check_network(&config.network);
    problems.check_machine(&config.machine);
    problems.check_scheduling(&config.machine);
    problems.0
}

#[derive(Default)]
struct Problems(Vec<String>);

impl Problems {
    fn require(&mut self, holds: bool, setting: impl AsRef<str>, fix: impl AsRef<str>) {
        if !holds {
            self.0.push(format!("{} {}", setting.as_ref(), fix.as_ref()));
        }
    }

    fn check_links(&mut self, links: &Links) {
        let Links { public_url, frame_origins, lifetime, max_lifetime, extension } = links;
        self.require(extension.seconds() > 0, "links.extension", "must be at least 1s, such as 30m");
        self.require(max_lifetime.seconds() > 0, "links.maxLifetime", "must be at least 1s, such as 2160h");
        if max_lifetime.seconds() > 0 {
            self.require(lifetime.seconds() > 0, "links.lifetime", "must be at least 1s, such as 24h");
            self.require(
                lifetime.seconds() <= max_lifetime.seconds(),
                "links.lifetime",
                format!(
                    "({lifetime}) is over links.maxLifetime ({max_lifetime}): lower it, or raise the maximum"
                ),
            );
        }
        let fix = "must have a valid host, and a port from 1 to 65535 if it has one";
        self.require(public_url.iter().all(|url| is_http_url(url.as_str())), "links.publicUrl", fix);
        for (index, origin) in frame_origins.iter().enumerate() {
            self.require(is_http_url(origin.as_str()), format!("links.frameOrigins[{index}]"), fix);
        }
    }

    fn check_lti(&mut self, lti: &LtiSettings) {
        self.require((1..=60).contains(&lti.timeout.seconds()), "lti.timeout", "must be from 1s to 1m");
        self.require(
            lti.ca_certificates.as_deref().is_none_or(is_certificates),
            "lti.caCertificates",
            "must be the text of PEM certificates, of at most 64 KiB and with no private key",
        );
        for (index, host) in lti.allowed_hosts.iter().enumerate() {
            self.require(
                !host.trim_matches('.').is_empty() && has_only(host, "-._"),
                format!("lti.allowedHosts[{index}]"),
                "must be a host such as lms.example.edu or a domain such as .example.edu, with no scheme or port",
            );
        }
    }

    fn check_previews(&mut self, config: &Config) {
        let Some(domain) = &config.previews.domain else { return };
        self.require(
            is_http_url(&domain.origin_of("a")) && (domain.name().contains('.') || domain.is_localhost()),
            "previews.domain",
            "must be a whole domain such as previews.example.net, with a port from 1 to 65535 if it has one",
        );
        let wildcard = format!(".{}", domain.name());
        self.require(
            domain.is_localhost() || config.links.public_url.iter().all(|url| !url.host().ends_with(&wildcard)),
            "previews.domain",
            "must not have links.publicUrl under it, because every name there is a preview; use another domain",
        );
    }

    /// These are written into the guest's scripts, which accept fewer characters than a URL may have.
    fn check_downloads(&mut self, config: &Config) {
        let Mirrors { apt, apt_security, open_tofu, providers, registry, kubernetes, kubernetes_registry } =
            &config.mirrors;
        self.require(apt.is_some() || apt_security.is_none(), "mirrors.aptSecurity", "needs mirrors.apt too");
        self.require(
            config.ca_certificates.as_deref().is_none_or(is_certificates),
            "caCertificates",
            "must be the text of PEM certificates, of at most 64 KiB and with no private key, because learners can read it",
        );
        for (setting, url) in [
            ("mirrors.apt", apt.as_ref()),
            ("mirrors.aptSecurity", apt_security.as_ref()),
            ("mirrors.openTofu", open_tofu.as_ref()),
            ("mirrors.providers", providers.as_ref()),
            ("mirrors.registry", registry.as_ref()),
            ("mirrors.kubernetes", kubernetes.as_ref()),
            ("mirrors.kubernetesRegistry", kubernetes_registry.as_ref()),
            ("proxy.url", config.proxy.as_ref().map(|proxy| &proxy.url)),
        ] {
            let Some(url) = url else { continue };
            let has_scheme = url.starts_with("http://") || url.starts_with("https://");
            let fix = match url.contains('@') {
                true => "must hold no credentials, because learners can read it",
                false => "must start with http:// or https://, and have a valid host and port and no query",
            };
            self.require(has_scheme && has_only(url, "-._~:/[]%+") && is_http_url(url), setting, fix);
        }
        for (index, host) in config.proxy.iter().flat_map(|proxy| &proxy.except).enumerate() {
            self.require(
                !host.is_empty() && has_only(host, "-._:/"),
                format!("proxy.except[{index}]"),
                "must be one host, address or domain, such as .example.com",
            );
        }
    }

    fn check_network(&mut self, network: &Network) {
        let (guest, docker) = (network.guest_range, network.docker_range);
        self.require(
            guest.prefix_len() <= 30,
            "network.guestRange",
            "must be a /30 or larger, such as 198.18.0.0/24",
        );
        self.require(
            docker.prefix_len() <= 22,
            "network.dockerRange",
            "must be a /22 or larger, such as 198.19.0.0/16",
        );
        self.require(
            !guest.contains(&docker) && !docker.contains(&guest),
            "network.dockerRange",
            "must not overlap network.guestRange",
        );
        for (index, name) in network.mirror_namespaces.iter().enumerate() {
            self.require(is_namespace(name), format!("network.mirrorNamespaces[{index}]"), NAMESPACE);
        }
        // Such a range would leave nothing of the Internet, for which there is a plainer setting.
        for (index, range) in network.cluster_ranges.iter().enumerate() {
            self.require(
                range.prefix_len() > 0,
                format!("network.clusterRanges[{index}]"),
                "must not be every address; to keep guests off the Internet, set network.provisionFromInternet to false",
            );
        }
        for (index, address) in network.nameservers.iter().enumerate() {
            let fix = "must be a resolver's address, such as 9.9.9.9";
            self.require(is_one_host(*address), format!("network.nameservers[{index}]"), fix);
        }
    }

    fn check_machine(&mut self, machine: &MachineSpec) {
        let at_least = |least: &str| format!("is too small for a guest; give it at least {least}");
        self.require(machine.cpu.is_none_or(|cpu| cpu >= 1), "machine.cpu", "must be at least 1");
        let memory = machine.memory.as_ref();
        self.require(
            memory.is_none_or(|size| size.bytes() >= LEAST_MEMORY_BYTES),
            "machine.memory",
            at_least(limits::MEMORY[0]),
        );
        let disk = machine.disk.as_ref().and_then(|disk| disk.size.as_ref());
        self.require(
            disk.is_none_or(|size| size.bytes() >= LEAST_DISK_BYTES),
            "machine.disk.size",
            at_least(limits::DISK[0]),
        );
        for (field, sentence) in machine.tool_faults() {
            self.0.push(format!("machine.{field}: {sentence}"));
        }
        self.require(
            machine.install.as_ref().is_none_or(|script| script.chars().count() <= limits::INSTALL),
            "machine.install",
            format!("must have at most {} characters", limits::INSTALL),
        );
        // A session's status holds its machine, and the API server refuses a status with longer lists.
        for (setting, length, most) in [
            ("machine.providers", machine.providers.as_ref().map(Vec::len), 20),
            ("machine.images", machine.images.as_ref().map(Vec::len), 32),
            ("machine.packages", machine.packages.as_ref().map(Vec::len), 100),
        ] {
            self.require(length.unwrap_or(0) <= most, setting, format!("must have at most {most} entries"));
        }
    }

    /// The API server would refuse every guest's pod for one of these.
    fn check_scheduling(&mut self, machine: &MachineSpec) {
        self.require(
            machine
                .node_selector
                .iter()
                .flatten()
                .all(|(key, value)| is_label_key(key) && is_label_value(value)),
            "machine.nodeSelector",
            "must hold valid labels, such as kubernetes.io/arch: amd64",
        );
        for (index, toleration) in machine.tolerations.iter().flatten().enumerate() {
            let (key, value) =
                (toleration.key.as_deref().unwrap_or(""), toleration.value.as_deref().unwrap_or(""));
            let is_valid = match toleration.operator {
                Some(TolerationOperator::Exists) => value.is_empty() && (key.is_empty() || is_label_key(key)),
                _ => is_label_key(key) && is_label_value(value),
            };
            let fix = "must have a valid key and value, or the operator Exists and no value";
            self.require(is_valid, format!("machine.tolerations[{index}]"), fix);
        }
    }
}

fn is_http_url(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https") && url.port() != Some(0))
}

fn has_only(text: &str, punctuation: &str) -> bool {
    text.chars().all(|character| character.is_ascii_alphanumeric() || punctuation.contains(character))
}

fn is_certificates(pem: &str) -> bool {
    pem.len() <= 64 << 10 && pem.contains("-----BEGIN CERTIFICATE-----") && !pem.contains("PRIVATE KEY")
}

fn is_one_host(address: IpAddr) -> bool {
    let is_broadcast = matches!(address, IpAddr::V4(address) if address.is_broadcast());
    !address.is_unspecified() && !address.is_multicast() && !is_broadcast
}

fn is_namespace(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && name.parse::<ObjectName>().is_ok()
}

fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(|prefix| prefix.parse::<ObjectName>().is_ok())
        && !name.is_empty()
        && is_label_value(name)
}

fn is_label_value(value: &str) -> bool {
    static SHAPE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"^([A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?)?$").ok());
    SHAPE.as_ref().is_some_and(|shape| shape.is_match(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn webhook(url: &str) -> String {
        format!("webhooks: [{{name: lms, secret: key, url: '{url}'}}]")
    }

    #[test]
    fn a_value_that_cannot_work_is_refused_by_name() {
        let images = format!("machine: {{images: [{}]}}", ["alpine"; 33].join(","));
        for (settings, start) in [
            ("startDeadline: 0s", "startDeadline must be at least 1s"),
            ("startDeadline: 0.001m", "startDeadline must be at least 1s"),
            ("setupTimeout: 0h", "setupTimeout must"),
            (
                "links: {lifetime: 24h, maxLifetime: 1h}",
                "links.lifetime (24h) is over links.maxLifetime (1h)",
            ),
            ("links: {lifetime: 9999h}", "links.lifetime (9999h) is over links.maxLifetime (2160h)"),
            ("links: {lifetime: 0s}", "links.lifetime must"),
            ("links: {maxLifetime: 0s}", "links.maxLifetime must"),
            ("links: {extension: 0s}", "links.extension must"),
            ("links: {publicUrl: 'https://labs.example.com:99999'}", "links.publicUrl must"),
            (
                "links: {frameOrigins: ['https://a.example', 'https://b.example:0']}",
                "links.frameOrigins[1] must",
            ),
            ("previews: {domain: net}", "previews.domain must be a whole domain"),
            ("previews: {domain: 'example.net:0'}", "previews.domain must be a whole domain"),
            (
                "{previews: {domain: example.com}, links: {publicUrl: 'https://labs.example.com:8443'}}",
                "previews.domain must not have links.publicUrl under it",
            ),
            (&webhook("not a url"), "webhooks[0].url (of lms) must"),
            (&webhook(""), "webhooks[0].url"),
            (&webhook("lms.example.com:8080/hook"), "webhooks[0].url"),
            (&webhook("ftp://lms.example.com"), "webhooks[0].url"),
            (&webhook("https://"), "webhooks[0].url"),
            ("mirrors: {apt: mirror.example.com}", "mirrors.apt must start with http://"),
            ("mirrors: {openTofu: 'http://mirror/?a=b'}", "mirrors.openTofu must"),
            ("mirrors: {providers: ''}", "mirrors.providers must"),
            ("mirrors: {registry: 'http://mirror:port'}", "mirrors.registry must"),
            ("proxy: {url: 'http://ada:word@proxy'}", "proxy.url must hold no credentials"),
            ("proxy: {url: 'http://proxy', except: ['a,b']}", "proxy.except[0] must"),
            ("namespaces: [labs, Other]", "namespaces[1] must"),
            ("namespaces: ['']", "namespaces[0] must"),
            ("advertiseAddress: 0.0.0.0", "advertiseAddress must"),
            ("network: {mirrorNamespaces: [a.b]}", "network.mirrorNamespaces[0] must"),
            ("network: {clusterRanges: ['::/0']}", "network.clusterRanges[0] must"),
            ("network: {nameservers: [224.0.0.1]}", "network.nameservers[0] must"),
            ("machine: {cpu: 0}", "machine.cpu must"),
            ("machine: {memory: 2Mi}", "machine.memory is too small"),
            ("machine: {disk: {size: 0Gi}}", "machine.disk.size is too small"),
            (&images, "machine.images must have at most 32"),
            ("machine: {nodeSelector: {pool: two words}}", "machine.nodeSelector must"),
            ("machine: {tolerations: [{operator: Exists, value: a}]}", "machine.tolerations[0] must"),
            ("machine: {tolerations: [{effect: NoSchedule}]}", "machine.tolerations[0] must"),
        ] {
            let error = Config::parse(settings).expect_err(settings).to_string();
            assert!(error.starts_with(start) && !error.contains('\n'), "{settings}: {error}");
        }
    }

    #[test]
    fn every_problem_is_told_at_once() {
        let error = Config::parse("{startDeadline: 0s, machine: {cpu: -1}}").unwrap_err().to_string();
        assert_eq!(error.lines().count(), 2, "{error}");
    }

    #[test]
    fn an_unusual_value_that_works_is_accepted() {
        for settings in [
            "{timeScale: 0, poolBurst: 0, expiryWarning: 0s, retention: 0s, classLeadTime: 0s}",
            "limits: {perUser: 0, perNamespace: 0}",
            "{previews: {domain: 'localhost:20100'}, links: {publicUrl: 'http://labs.localhost'}}",
            "{previews: {domain: 'example.com:8443'}, links: {publicUrl: 'https://example.com'}}",
            "links: {lifetime: 60m, maxLifetime: 1h, publicUrl: 'http://[::1]:7470'}",
            "network: {nameservers: [], mirrorRanges: [0.0.0.0/0], provisionFromInternet: false}",
            "machine: {cpu: 96, memory: 200Mi, disk: {size: 512Mi, type: Ephemeral, storageClass: fast}}",
            "machine: {nodeSelector: {example.com/labs: ''}, tolerations: [{operator: Exists}, {key: labs}]}",
            "{mirrors: {apt: 'http://my_mirror/debian/'}, proxy: {url: 'http://[fd00::8]:3128', except: [10.0.0.0/8]}}",
            &webhook("HTTPS://ada:word@例え.example/a b?token=1#x"),
        ] {
            assert_eq!(
                Config::parse(settings).map(drop).map_err(|error| error.to_string()),
                Ok(()),
                "{settings}"
            );
        }
    }
}
