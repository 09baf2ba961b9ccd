//! Renders a lab's Markdown for the learner's page.
//!
//! It is CommonMark with tables and strikethrough. `source` prepares the text so that Markdown is still read
//! between the allowed tags, and `details` balances them. All other HTML is shown as it was typed.

mod details;
mod port_link;
mod source;
mod tag;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use ammonia::{UrlRelative, clean_text};
use labyard_api::LabImage;
use percent_encoding::percent_decode_str;
use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

use self::port_link::PortLink;

/// [`to_html_in`] for a text at the lab's root.
pub fn to_html(markdown: &str) -> String {
    to_html_in("", markdown)
}

/// Sanitised HTML: it holds no script, and links only to absolute http, https and mailto URLs.
///
/// `folder` is where the text is in its lab, such as `steps/one`. A relative image gets no `src`, but its path
/// from the lab's root in `data-path`. A marked fence gets `data-action`: `run`, `interrupt` or `nocopy`.
/// A `port:` link gets no `href`, but `data-port` and `data-path`. Either gets `data-machine` if it names one.
pub fn to_html_in(folder: &str, markdown: &str) -> String {
    let source = source::prepare(markdown);
    let mut events = details::balance(source::parse(&source)).into_iter();
    let mut written = Vec::new();
    while let Some(event) = events.next() {
        match &event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                written.push(fence(info).map_or(event.clone(), |html| Event::Html(html.into())));
            }
            Event::Start(Tag::Image { dest_url, title, .. }) => {
                match relative(dest_url).and_then(|name| LabImage::resolve(folder, &name)) {
                    Some(path) => written.push(Event::Html(image(&path, title, &mut events).into())),
                    None => written.push(event),
                }
            }
            Event::Start(Tag::Link { dest_url, title, .. }) => {
                let tag = PortLink::parse(dest_url).and_then(|link| link.start_tag(title));
                written.push(tag.map_or(event.clone(), |html| Event::InlineHtml(html.into())));
            }
            _ => written.push(event),
        }
    }
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, written.into_iter());
    ammonia::Builder::default()
        .url_schemes(HashSet::from(["http", "https", "mailto"]))
        .url_relative(UrlRelative::Deny)
        .set_tag_attribute_value("a", "target", "_blank")
        .add_allowed_classes("code", SHELLS)
        .add_tag_attributes("a", ["data-port", "data-path", "data-machine"])
        .add_tag_attributes("details", ["open"])
        .add_tag_attributes("img", ["data-path"])
        .add_tag_attributes("pre", ["data-action", "data-machine"])
        .clean(&html)
        .to_string()
}

/// The relative images that a text names, once each, as file names: `my%20plan.png?raw=1` is `my plan.png`.
pub fn images(markdown: &str) -> Vec<String> {
    let (source, mut seen) = (source::prepare(markdown), HashSet::new());
    let names = source::parse(&source).filter_map(|event| match event {
        Event::Start(Tag::Image { dest_url, .. }) => relative(&dest_url),
        _ => None,
    });
    names.filter(|name| seen.insert(name.clone())).collect()
}

/// The targets of the `port:` links that name no port.
pub(crate) fn malformed_port_links(markdown: &str) -> Vec<String> {
    let source = source::prepare(markdown);
    let urls = source::parse(&source).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. }) => Some(dest_url.into_string()),
        _ => None,
    });
    urls.filter(|url| PortLink::parse(url) == Some(PortLink::Malformed)).collect()
}

/// The machines that a text's links and fences name, each with the words that name it.
pub(crate) fn machines(markdown: &str) -> Vec<(String, String)> {
    let source = source::prepare(markdown);
    let named = source::parse(&source).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. }) => match PortLink::parse(&dest_url)? {
            PortLink::Preview { machine, .. } => Some((machine?.to_string(), dest_url.into_string())),
            _ => None,
        },
        Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
            Some((fence_machine(&info)?.to_owned(), info.to_string()))
        }
        _ => None,
    });
    named.collect()
}

/// The classes of code that the page offers to paste into the terminal.
const SHELLS: [&str; 3] = ["language-sh", "language-bash", "language-shell"];

/// The file that a URL names, unless it has a scheme or starts from a root.
fn relative(url: &str) -> Option<String> {
    let path = url.split(['?', '#']).next()?;
    let first = path.split('/').next()?;
    (!first.is_empty() && !first.contains(':')).then(|| percent_decode_str(path).decode_utf8_lossy().into())
}

/// The opening tags of a fence whose info string has an action.
fn fence(info: &str) -> Option<String> {
    let has = |wanted| info.split_whitespace().any(|word| word == wanted);
    let action = match (has("run"), has("interrupt"), has("nocopy")) {
        (true, true, _) => "interrupt",
        (true, false, _) => "run",
        (false, _, true) => "nocopy",
        (false, _, false) => return None,
    };
    Some(format!("<pre data-action=\"{action}\"{}><code>", machine_attribute(fence_machine(info))))
}

fn fence_machine(info: &str) -> Option<&str> {
    info.split_whitespace().find_map(|word| word.strip_prefix("machine="))
}

fn machine_attribute(machine: Option<&str>) -> String {
    machine.map(|name| format!(" data-machine=\"{}\"", clean_text(name))).unwrap_or_default()
}

/// Takes the image's description from `events`, up to its end.
fn image<'a>(path: &str, title: &str, events: impl Iterator<Item = Event<'a>>) -> String {
    let (mut alt, mut depth) = (String::new(), 0);
    for event in events {
        match event {
            Event::End(TagEnd::Image) if depth == 0 => break,
            Event::End(TagEnd::Image) => depth -= 1,
            Event::Start(Tag::Image { .. }) => depth += 1,
            Event::Text(text) | Event::Code(text) => alt.push_str(&text),
            Event::SoftBreak | Event::HardBreak => alt.push(' '),
            _ => {}
        }
    }
    format!("<img data-path=\"{}\" alt=\"{}\"{}>", clean_text(path), clean_text(&alt), title_attribute(title))
}

fn title_attribute(title: &str) -> String {
    if title.is_empty() { String::new() } else { format!(" title=\"{}\"", clean_text(title)) }
}
