//! The placeholders for a machine's web ports and other hosts.
//!
//! A preview's own address is known only to the learner's page. So text gets a `port:` link, and code gets the
//! port's address on localhost, which works in the machine and opens the preview when the terminal shows it.

use std::collections::HashSet;
use std::fmt;

use regex::Captures;

use super::hosts::{Host, SECOND};
use super::notes::{Kind, Notes};
use super::text::{Text, group};

const PLACEHOLDER: &str = concat!(
    r"(?:https?://)?(?:\{\{ *TRAFFIC_(?:SELECTOR|HOST(?<host>[0-9X])_(?<port>[0-9A-Z]+)) *\}\}",
    r"|\[\[(?:HOST(?<old_host>[0-9]?)|CLIENT)_SUBDOMAIN\]\]-(?<old_port>[0-9A-Za-z]+)-\[\[KATACODA_HOST\]\]",
    r"(?:\.environments\.katacoda\.com|\.\[\[KATACODA_DOMAIN\]\])?)",
);
const ONLY_INSIDE: &str = "the preview's own address: localhost stands in, which a browser cannot use";

/// What a placeholder stands for.
pub(super) enum Address {
    Port(Host, u16),
    /// An example, such as `{{TRAFFIC_HOSTX_Y}}`.
    AnyPort,
    /// The page that lists the ports.
    List,
    /// A port of a host after the second.
    FurtherHost {
        host: String,
        port: String,
    },
}

impl Address {
    /// The placeholder that `text` begins with, and what follows it.
    pub fn starting(text: &str) -> Option<(Self, &str)> {
        let found = pattern!(format!("^{PLACEHOLDER}")).captures(text)?;
        Some((Self::of(&found), &text[found[0].len()..]))
    }

    pub fn on(host: Host, port: &str) -> Self {
        port.parse().ok().filter(|port| *port > 0).map_or(Self::AnyPort, |port| Self::Port(host, port))
    }

    fn of(found: &Captures<'_>) -> Self {
        let port = [group(found, "port"), group(found, "old_port")].concat();
        let host = [group(found, "host"), group(found, "old_host")].concat();
        match host.as_str() {
            _ if port.is_empty() => Self::List,
            "" | "1" | "X" => Self::on(Host::First, &port),
            "2" => Self::on(Host::Second, &port),
            _ => Self::FurtherHost { host, port },
        }
    }

    /// The target of a link to it, if a lab has one.
    pub fn link(&self) -> Option<String> {
        match self {
            Self::Port(Host::First, port) => Some(format!("port:{port}")),
            Self::Port(Host::Second, port) => Some(format!("port:{SECOND}:{port}")),
            Self::List => Some("port:".to_owned()),
            Self::AnyPort | Self::FurtherHost { .. } => None,
        }
    }
}

/// As it is reached from inside the machine.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port(Host::First, port) => write!(f, "http://localhost:{port}"),
            Self::Port(Host::Second, port) => write!(f, "http://{SECOND}:{port}"),
            Self::AnyPort | Self::List => write!(f, "http://localhost:PORT"),
            Self::FurtherHost { host, port } => write!(f, "http://host0{host}:{port}"),
        }
    }
}

/// Where in a text something stands.
enum Position<'a> {
    /// With its line of the code.
    Code(&'a str),
    LinkTarget,
    LinkLabel,
    Prose,
}

struct Rewriter<'a> {
    prose_lines: &'a HashSet<usize>,
    notes: &'a mut Notes,
}

/// Every line keeps its number.
pub(super) fn in_markdown(text: &Text, prose_lines: &HashSet<usize>, notes: &mut Notes) -> Text {
    let mut rewriter = Rewriter { prose_lines, notes };
    let text = rewriter.local_links(text);
    let text = rewriter.dead_links(&text);
    let text = rewriter.placeholders(&text);
    let text = rewriter.own_ip(&text);
    rewriter.note_others(&text);
    text
}

pub(super) fn in_script(text: &Text, notes: &mut Notes) -> Text {
    in_markdown(text, &HashSet::new(), notes)
}

/// For an asset, which is copied as it is.
pub(super) fn note_others(text: &Text, notes: &mut Notes) {
    Rewriter { prose_lines: &HashSet::new(), notes }.note_others(text);
}

impl Rewriter<'_> {
    /// A link to localhost would lead to the learner's own computer.
    fn local_links(&mut self, text: &Text) -> Text {
        let link = pattern!(
            r"(?<start>\]\( *)http://(?:localhost|127\.0\.0\.1)(?::(?<port>[0-9]+))?(?<next>[/?#) ])"
        );
        text.replace(link, |found, offset| {
            let port = found.name("port").map_or("80", |port| port.as_str());
            let target = Address::on(Host::First, port).link()?;
            if matches!(self.position(text, offset), Position::Code(_)) {
                return None;
            }
            self.notes.changed(&text.place(offset), "a link to localhost became a `port:` link");
            Some([group(found, "start"), &target, group(found, "next")].concat())
        })
    }

    /// A link that a lab cannot have becomes its label, with the placeholder as code.
    fn dead_links(&mut self, text: &Text) -> Text {
        let link = pattern!(format!(
            r#"!?\[(?<label>(?:[^\[\]]|\[[^\[\]]*\])*)\]\( *(?<url>{PLACEHOLDER}[^\s)]*)(?: +"[^"\n]*")? *\)"#
        ));
        text.replace(link, |found, offset| {
            if matches!(self.position(text, offset), Position::Code(_)) {
                None
            } else if Address::of(found).link().is_none() {
                Some(format!("{} (`{}`)", group(found, "label"), group(found, "url")))
            } else {
                let link = found[0].strip_prefix('!')?;
                self.notes
                    .left_out(&text.place(offset), "an image from the machine; a link opens it instead");
                Some(link.to_owned())
            }
        })
    }

    fn placeholders(&mut self, text: &Text) -> Text {
        // A path ends before the punctuation of its sentence.
        let url = pattern!(format!(
            r#"(?<open><)?{PLACEHOLDER}(?<path>/(?:[^\s<>"'`()\[\]{{}}]*[^\s<>"'`()\[\]{{}}.,;:!?*])?)?(?<close>>)?"#
        ));
        text.replace(url, |found, offset| {
            let (address, position) = (Address::of(found), self.position(text, offset));
            let (kind, outcome) = outcome(&address, &position);
            self.notes.add(kind, &text.place(offset), outcome);
            let [open, path, close] = ["open", "path", "close"].map(|name| group(found, name));
            Some(match (address.link(), position) {
                (Some(link), Position::LinkTarget) => format!("{open}{link}{path}{close}"),
                (Some(link), Position::Prose) if open.len() == close.len() => {
                    format!("[{address}{path}]({link}{path})")
                }
                _ => format!("{open}{address}{path}{close}"),
            })
        })
    }

    fn own_ip(&mut self, text: &Text) -> Text {
        text.replace(pattern!(r"\[\[HOST1?_IP\]\]"), |found, offset| {
            self.notes.changed(&text.place(offset), format!("{} became 127.0.0.1", &found[0]));
            Some("127.0.0.1".to_owned())
        })
    }

    /// Notes what needs a preview's own address or a third host.
    fn note_others(&mut self, text: &Text) {
        for found in pattern!(r"/etc/killercoda/host\b").find_iter(&text.content) {
            if matches!(self.position(text, found.start()), Position::Code(line) if !only_fetches_or_shows(line))
            {
                self.notes.left_out(&text.place(found.start()), ONLY_INSIDE);
            }
        }
        for found in pattern!(r"\[\[(?:HOST[0-9]?_SUBDOMAIN|KATACODA_[A-Z]+)\]\]").find_iter(&text.content) {
            let message =
                format!("what {} stands for, since only the page knows a preview's address", found.as_str());
            self.notes.left_out(&text.place(found.start()), message);
        }
        let hosts = pattern!(r"\[\[HOST[3-9]_IP\]\]|\b(?:ssh|scp) [^\n`]*\b(?:node0[2-9]|host0[3-9])\b");
        for found in hosts.find_iter(&text.content) {
            self.notes.left_out(
                &text.place(found.start()),
                "the host that this reaches, since an imported lab has two at most",
            );
        }
    }

    fn position<'t>(&self, text: &'t Text, offset: usize) -> Position<'t> {
        let content = text.content.as_str();
        let start = content[..offset].rfind('\n').map_or(0, |end| end + 1);
        let line = content[start..].lines().next().unwrap_or_default();
        let before = &content[start..offset];
        if !self.prose_lines.contains(&text.place(offset).line) {
            return Position::Code(line);
        }
        let paragraph = &content[content[..offset].rfind("\n\n").unwrap_or(0)..offset];
        let delimiter = pattern!("`+|</?(?:code|pre)(?: [^>]*)?>");
        if delimiter.find_iter(paragraph).count() % 2 == 1 {
            let span = delimiter.split(line).nth(delimiter.find_iter(before).count());
            Position::Code(span.unwrap_or(line))
        } else if pattern!(r#"(?:\]\(|^ *\[[^\]]+\]:|\b(?:href|src)=["']?) *$"#).is_match(before) {
            Position::LinkTarget
        } else if pattern!(r"\[[^\]]*$|<a [^>]*>[^<]*$").is_match(before) {
            Position::LinkLabel
        } else {
            Position::Prose
        }
    }
}

fn outcome(address: &Address, position: &Position<'_>) -> (Kind, String) {
    match (address, position) {
        (Address::FurtherHost { port, .. }, _) => {
            (Kind::LeftOut, format!("the preview of port {port} on a host after the second"))
        }
        (Address::List, Position::Code(_)) => (Kind::LeftOut, "the address of the list of ports".to_owned()),
        (Address::List, _) => (Kind::Changed, "the link to the list of ports became `port:`".to_owned()),
        (Address::Port(..), Position::Code(line)) if !only_fetches_or_shows(line) => {
            (Kind::LeftOut, ONLY_INSIDE.to_owned())
        }
        (Address::Port(_, port), Position::LinkTarget | Position::Prose) => {
            (Kind::Changed, format!("the preview of port {port} became a `port:` link"))
        }
        _ => (Kind::Changed, format!("a preview's address became {address}")),
    }
}

/// Any other line may hand the address to a browser, as an app's settings do.
fn only_fetches_or_shows(line: &str) -> bool {
    pattern!(
        r"^[\s$]*(?:#|(?:curl|wget) |(?:echo|printf|cat|sed [^-])[^>|]*$|(?:<pre>)?(?:https?://|\{\{|\[\[|/)\S*\s*$)"
    )
    .is_match(line)
}
