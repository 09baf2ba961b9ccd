//! Links that open a preview: `port:80`, `port:80/path`, `port:web:80` on another machine, and `port:` alone for the list of ports.

use std::num::NonZeroU16;

use ammonia::clean_text;
use labyard_api::MachineName;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum PortLink {
    Preview { machine: Option<MachineName>, port: NonZeroU16, path: String },
    List,
    Malformed,
}

impl PortLink {
    /// None for a link of another scheme.
    pub fn parse(url: &str) -> Option<Self> {
        let (_, rest) = url.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("port"))?;
        let named = rest.split_once(':').and_then(|(name, rest)| Some((name.parse().ok()?, rest)));
        let (machine, rest) = named.map_or((None, rest), |(name, rest)| (Some(name), rest));
        let (digits, path) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        Some(match (digits.parse(), path.chars().next()) {
            _ if rest.is_empty() && machine.is_none() => Self::List,
            (Ok(port), Some('/')) => Self::Preview { machine, port, path: path.to_owned() },
            (Ok(port), None | Some('?' | '#')) => Self::Preview { machine, port, path: format!("/{path}") },
            _ => Self::Malformed,
        })
    }

    /// It has no `href`, since only the page can get a preview's address.
    pub fn start_tag(&self, title: &str) -> Option<String> {
        let target = match self {
            Self::Preview { machine, port, path } => {
                let machine = super::machine_attribute(machine.as_ref().map(MachineName::as_str));
                format!("data-port=\"{port}\" data-path=\"{}\"{machine}", clean_text(path))
            }
            Self::List => "data-port=\"\"".to_owned(),
            Self::Malformed => return None,
        };
        Some(format!("<a {target}{}>", super::title_attribute(title)))
    }
}
