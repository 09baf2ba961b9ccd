//! The placeholders for a machine's web ports and other hosts. A lab has neither previews nor a second host.

use regex::Captures;

use super::notes::Notes;
use super::text::{Text, group};

const ADDRESS: &str = r"(?:https?://)?(?:\{\{ *TRAFFIC_(?:SELECTOR|HOST(?<host>[0-9X])_(?<port>[0-9A-Z]+)) *\}\}|\[\[(?:HOST(?<old_host>[0-9]?)|CLIENT)_SUBDOMAIN\]\]-(?<old_port>[0-9A-Za-z]+)-\[\[KATACODA_HOST\]\](?:\.environments\.katacoda\.com|\.\[\[KATACODA_DOMAIN\]\])?)";

/// Gives the address that a port has from inside the machine. A link would lead nowhere, so it becomes text.
/// Every line keeps its number.
pub(super) fn replace(text: &Text, notes: &mut Notes) -> Text {
    let link = pattern!(format!(
        r#"\[(?<label>(?:[^\[\]]|\[[^\[\]]*\])*)\]\( *{ADDRESS}(?<path>[^\s)]*)(?: +"[^"\n]*")? *\)"#
    ));
    let text = text.with(String::from(link.replace_all(&text.content, |found: &Captures<'_>| {
        let label = group(found, "label");
        match address(text, found, notes).map(|address| address + group(found, "path")) {
            None => label.to_owned(),
            Some(address) if label.trim_matches(['`', '/']) == address.trim_end_matches('/') => {
                format!("`{address}`")
            }
            Some(address) => format!("{label} (`{address}`)"),
        }
    })));
    let text =
        text.with(String::from(pattern!(ADDRESS).replace_all(&text.content, |found: &Captures<'_>| {
            address(&text, found, notes).unwrap_or_else(|| "http://localhost".to_owned())
        })));
    let own = pattern!(r"\[\[HOST1?_IP\]\]");
    for found in own.find_iter(&text.content) {
        notes.changed(&text.place(found.start()), format!("{} became 127.0.0.1", found.as_str()));
    }
    let text = text.with(own.replace_all(&text.content, "127.0.0.1").into());
    note_others(&text, notes);
    text
}

/// Notes what only works with a preview or a second host, and has no stand-in.
pub(super) fn note_others(text: &Text, notes: &mut Notes) {
    let previews = pattern!(r"/etc/killercoda/host\b|\[\[(?:HOST[0-9]?_SUBDOMAIN|KATACODA_[A-Z]+)\]\]");
    for found in previews.find_iter(&text.content) {
        let message = format!("what {} stands for, since a lab has no previews", found.as_str());
        notes.left_out(&text.place(found.start()), message);
    }
    let hosts = pattern!(r"\[\[HOST[2-9]_IP\]\]|\b(?:ssh|scp) [^\n`]*\b(?:node01|host02)\b");
    for found in hosts.find_iter(&text.content) {
        notes.left_out(&text.place(found.start()), "the second host that this reaches");
    }
}

/// None for the page that lists the ports.
fn address(text: &Text, found: &Captures<'_>, notes: &mut Notes) -> Option<String> {
    let place = text.place(found.get(0)?.start());
    let port = [group(found, "port"), group(found, "old_port")].concat();
    let host = [group(found, "host"), group(found, "old_host")].concat();
    if port.is_empty() {
        notes.left_out(&place, "a link to the list of ports, since a lab has no previews");
        return None;
    }
    let port = if port.bytes().all(|byte| byte.is_ascii_digit()) { &port } else { "PORT" };
    if matches!(host.as_str(), "" | "1" | "X") {
        notes.left_out(
            &place,
            format!("the preview of port {port}; its address in the machine is given instead"),
        );
        Some(format!("http://localhost:{port}"))
    } else {
        notes.left_out(&place, format!("the preview of port {port} on a second host"));
        Some(format!("http://host0{host}:{port}"))
    }
}
