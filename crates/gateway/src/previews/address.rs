//! Where a preview is: at a host of its own, or in the basic mode under a path of the gateway. Nothing here does I/O.

use labyard_api::{Config, Domain, Origin, Previews};
use url::{Position, Url};

/// On the gateway's host. A token and the app's own path follow.
pub const BASIC_PREFIX: &str = "/preview/";
/// On a preview's host, the paths that are not the app's. Common service workers leave alone what begins like this.
pub const RESERVED_PREFIX: &str = "/__labyard/";
pub const OPENING_PATH: &str = "/__labyard/open.html";
/// The hexadecimal digits of a host's id.
pub const ID_LENGTH: usize = 32;
pub const PATH_BYTES: usize = 2000;

/// `PORT-ID.DOMAIN`. All ports of a machine have the same id.
#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub port: u16,
    pub id: String,
    pub domain: Domain,
}

impl Host {
    fn parse(label: &str, domain: Domain) -> Option<Self> {
        let (digits, id) = label.split_once('-')?;
        let port = digits.parse::<u16>().ok().filter(|port| port.to_string() == digits)?;
        let is_id = id.len() == ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then(|| Self { port, id: id.to_owned(), domain })
    }

    /// The origin of one of the same machine's ports.
    pub fn origin_of(&self, port: u16) -> String {
        self.domain.origin_of(&format!("{port}-{}", self.id))
    }

    /// The port of the same machine that has exactly this origin.
    pub fn port_at(&self, origin: &str) -> Option<u16> {
        let port = origin.split_once("://")?.1.split_once('-')?.0.parse().ok()?;
        (self.origin_of(port) == origin).then_some(port)
    }
}

/// Where the root of an app is, as a browser sees it.
pub enum Mount {
    Origin(Host),
    Basic { prefix: String, port: u16 },
}

impl Mount {
    pub fn port(&self) -> u16 {
        match self {
            Self::Origin(Host { port, .. }) | Self::Basic { port, .. } => *port,
        }
    }
}

/// What a request's `Host` header names.
#[derive(Debug, PartialEq)]
pub enum Destination {
    Gateway,
    Preview(Host),
    /// Some other name under the previews' domain.
    Unknown,
}

impl Destination {
    pub fn of(host: &str, settings: &Previews) -> Self {
        let host = host.to_ascii_lowercase();
        let (name, port) = host.split_at(host.find(':').unwrap_or(host.len()));
        let name = name.trim_end_matches('.');
        // The gateway itself may have a name under localhost. The port is that of whatever forwards to it.
        if let Some((label, "localhost")) = name.split_once('.') {
            let host = format!("localhost{port}").parse().ok().and_then(|domain| Host::parse(label, domain));
            return host.map_or(Self::Gateway, Self::Preview);
        }
        let Some(domain) = &settings.domain else { return Self::Gateway };
        match name.strip_suffix(domain.name()).and_then(|rest| rest.strip_suffix('.')) {
            Some(label) => Host::parse(label, domain.clone()).map_or(Self::Unknown, Self::Preview),
            None => Self::Gateway,
        }
    }
}

/// The domain for the previews of a page at this origin. Without one they are in the basic mode.
pub fn domain_for(page: &Origin, settings: &Previews) -> Option<Domain> {
    localhost_of(page).or_else(|| settings.domain.clone())
}

/// Browsers send every name under `localhost` to their own machine, so a port-forward there carries previews too.
fn localhost_of(page: &Origin) -> Option<Domain> {
    let (host, authority) = (page.host(), page.as_str().strip_prefix("http://")?);
    let is_local = matches!(host, "127.0.0.1" | "[::1]" | "localhost") || host.ends_with(".localhost");
    format!("localhost{}", authority.strip_prefix(host)?).parse().ok().filter(|_| is_local)
}

/// What the pages may show in a frame, for their content security policy.
pub fn frame_sources(config: &Config) -> String {
    let usual = config.previews.domain.as_ref().map_or("'self'".into(), |domain| domain.origin_of("*"));
    let may_be_forwarded = config.links.public_url.as_ref().is_none_or(|url| localhost_of(url).is_some());
    if may_be_forwarded { format!("{usual} http://*.localhost:*") } else { usual }
}

/// A path with any query and fragment, as a browser would write it. It cannot lead out of the app.
pub fn normalise_path(path: &str) -> Option<String> {
    let url = Url::parse(&format!("http://localhost{path}")).ok().filter(|_| path.starts_with('/'))?;
    Some(url[Position::BeforePath..].to_owned()).filter(|path| path.len() <= PATH_BYTES)
}

/// The token, and what the app is asked for.
pub fn split_basic(target: &str) -> Option<(&str, &str)> {
    let rest = target.strip_prefix(BASIC_PREFIX)?;
    Some(rest.split_at(rest.find('/')?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "0123456789abcdef0123456789abcdef";

    fn settings(domain: &str) -> Previews {
        Previews { domain: domain.parse().ok() }
    }

    #[test]
    fn a_request_is_a_previews_by_its_host_alone() {
        for (domain, host, expected) in [
            ("p.example", "80-ID.p.example", "https://80-ID.p.example"),
            ("p.example", "80-ID.P.Example.:443", "https://80-ID.p.example"),
            ("p.example:8443", "80-ID.p.example", "https://80-ID.p.example:8443"),
            ("p.example:443", "80-ID.p.example", "https://80-ID.p.example"),
            ("p.example", "www.p.example", "unknown"),
            ("p.example", "a.80-ID.p.example", "unknown"),
            ("p.example", "080-ID.p.example", "unknown"),
            ("p.example", "65536-ID.p.example", "unknown"),
            ("p.example", "80-ID0.p.example", "unknown"),
            ("p.example", "p.example", "gateway"),
            ("p.example", "80-ID.notp.example", "gateway"),
            ("p.example", "[::1]:7470", "gateway"),
            ("p.example", "", "gateway"),
            ("p.example", "3000-ID.localhost:41000", "http://3000-ID.localhost:41000"),
            ("", "3000-ID.localhost", "http://3000-ID.localhost"),
            ("", "80-ID.p.example", "gateway"),
            ("localhost:20100", "labs.localhost:20100", "gateway"),
        ] {
            let found = match Destination::of(&host.replace("ID", ID), &settings(domain)) {
                Destination::Preview(host) => host.origin_of(host.port).replace(ID, "ID"),
                other => format!("{other:?}").to_lowercase(),
            };
            assert_eq!(found, expected, "{host} under {domain}");
        }
    }

    #[test]
    fn a_page_on_localhost_has_its_previews_there_and_its_policy_allows_them() {
        for (page, domain, expected, sources) in [
            ("https://labs.example", "p.example", Some("p.example"), "https://*.p.example"),
            ("https://labs.example", "", None, "'self'"),
            ("https://localhost:8443", "", None, "'self'"),
            (
                "http://127.53.0.10:7470",
                "localhost:20100",
                Some("localhost:20100"),
                "http://*.localhost:20100",
            ),
            ("http://127.0.0.1:41000", "", Some("localhost:41000"), "'self' http://*.localhost:*"),
            ("http://[::1]", "p.example", Some("localhost"), "https://*.p.example http://*.localhost:*"),
        ] {
            let mut config = Config { previews: settings(domain), ..Config::default() };
            let found = domain_for(&page.parse().unwrap(), &config.previews);
            assert_eq!(found.as_ref().map(Domain::as_str), expected, "{page}");
            config.links.public_url = page.parse().ok();
            assert_eq!(frame_sources(&config), sources, "{page}");
        }
    }

    #[test]
    fn a_path_stays_inside_its_app() {
        for (path, expected) in [
            ("/a b?c=d#e", Some("/a%20b?c=d#e")),
            ("/../%2e%2e/learn", Some("/learn")),
            ("/..\\..\\learn\r\n", Some("/learn")),
            ("//elsewhere.example", Some("//elsewhere.example")),
            ("@elsewhere.example/", None),
            ("", None),
            (&"/a".repeat(1001), None),
        ] {
            assert_eq!(normalise_path(path).as_deref(), expected, "{path}");
        }
    }
}
