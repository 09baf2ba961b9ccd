//! The administrator's rules on which of a platform's addresses are fetched.

use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;
use labyard_api::{Config, LtiPlatform, LtiSettings};
use url::{Host, Url};

/// What IANA does not route on the Internet, and the IPv6 ranges that tunnel to an IPv4 address.
static RESERVED: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 \
     192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
     ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16"
        .split_whitespace()
        .filter_map(|range| range.parse().ok())
        .collect()
});

#[derive(Clone, Debug)]
pub struct Rules {
    pub(crate) settings: LtiSettings,
    cluster_ranges: Vec<IpNet>,
}

impl Rules {
    pub fn new(config: &Config) -> Self {
        Self { settings: config.lti.clone(), cluster_ranges: config.network.cluster_ranges.clone() }
    }

    /// Judges all that shows without looking the host up. A refusal names the setting that would allow it.
    pub fn check(&self, url: &str) -> Result<Url, String> {
        let url = crate::web_url(url).ok_or("it is not an http or https URL")?;
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        if url.scheme() == "http" && !self.settings.allow_http {
            return Err(format!("{host} is reached without TLS; use https, or set lti.allowHttp"));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(format!("the URL of {host} holds credentials"));
        }
        let matches = |allowed: &String| match allowed.to_ascii_lowercase() {
            domain if domain.starts_with('.') => host.ends_with(&domain),
            exact => host == exact,
        };
        if !self.settings.allowed_hosts.is_empty() && !self.settings.allowed_hosts.iter().any(matches) {
            return Err(format!("{host} is not in lti.allowedHosts"));
        }
        match url.host() {
            Some(Host::Ipv4(address)) => self.check_address(host, address.into())?,
            Some(Host::Ipv6(address)) => self.check_address(host, address.into())?,
            _ => {}
        }
        Ok(url)
    }

    /// [`Self::check`] for the addresses that a registration has the operator fetch.
    pub fn check_platform(&self, platform: &LtiPlatform) -> Result<(), String> {
        [&platform.jwks_url, &platform.token_url].into_iter().try_for_each(|url| self.check(url).map(drop))
    }

    /// The refusal leaves the address out, or it would tell a platform what the cluster's names resolve to.
    pub(crate) fn check_address(&self, host: &str, address: IpAddr) -> Result<(), String> {
        let is_in = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&address.to_canonical()));
        match is_in(&self.settings.allowed_ranges) || !is_in(&RESERVED) && !is_in(&self.cluster_ranges) {
            true => Ok(()),
            false => Err(format!("{host} has no public address; add its range to lti.allowedRanges")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refusal_names_the_setting_that_would_allow_it() {
        let hosts = "lti: {allowedHosts: [.Example.edu, lms.test]}";
        for (settings, url, expected) in [
            ("", "https://lms.example.edu/keys", ""),
            ("", "https://[2600::1]/", ""),
            ("", "http://lms.example.edu/", "lti.allowHttp"),
            ("", "file:///keys", "not an http"),
            ("", "https://me:secret@lms.example.edu/", "credentials"),
            ("", "https://10.1.2.3/", "lti.allowedRanges"),
            ("", "https://0x7f.1/", "lti.allowedRanges"),
            ("", "https://[::ffff:10.1.2.3]/", "lti.allowedRanges"),
            ("", "https://[fd00::1]/", "lti.allowedRanges"),
            ("lti: {allowedRanges: [10.1.0.0/16]}", "https://10.1.2.3/", ""),
            ("network: {clusterRanges: ['2600::/64']}", "https://[2600::1]/", "lti.allowedRanges"),
            (hosts, "https://LMS.example.edu./", ""),
            (hosts, "https://lms.test:8443/", ""),
            (hosts, "https://notexample.edu/", "lti.allowedHosts"),
            (hosts, "https://a.lms.test/", "lti.allowedHosts"),
        ] {
            let refusal = Rules::new(&Config::parse(settings).unwrap()).check(url).err().unwrap_or_default();
            assert!(
                refusal.contains(expected) && refusal.is_empty() == expected.is_empty(),
                "{url}: {refusal}"
            );
        }
        assert_eq!(RESERVED.len(), 19);
    }
}
