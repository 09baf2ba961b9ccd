//! Reads index.json, and accounts for every key in it.

use std::collections::BTreeMap;

use labyard_api::{LabPort, limits};
use serde_json::Value;
use serde_json::value::RawValue;

use super::hosts::{Host, Hosts};
use super::notes::Notes;
use super::ports::Address;
use super::reader::Named;
use super::text::{TITLE, Text, one_line, shorten};
use crate::source::{Fault, Place};

const MAX_ASSETS: usize = 1000;
/// Keys that only say how the service lists or lays out a scenario, as the rest of `environment` does.
const COSMETIC: &str = "$schema icon id noindex pathwayTitle private tags type";

#[derive(Default)]
pub(super) struct Index {
    pub place: Place,
    pub title: Option<Named>,
    pub description: Option<Named>,
    /// The difficulty and the time.
    pub remarks: Vec<Named>,
    pub image: Option<Named>,
    pub intro: Page,
    pub steps: Vec<Page>,
    pub finish: Page,
    pub assets: Vec<Asset>,
    /// Katacoda's dashboards.
    pub ports: Vec<LabPort>,
    /// An asset, a dashboard or a terminal is on the second host.
    names_second_host: bool,
}

impl Index {
    /// `words` is all of the scenario's texts and scripts.
    pub fn hosts(&self, words: &str) -> Hosts {
        let [image, title, description] = [&self.image, &self.title, &self.description]
            .map(|text| text.as_ref().map_or("", |text| &text.name));
        let hosts = Hosts::of(image, &[title, description, words].join("\n"));
        Hosts { has_second: hosts.has_second || self.names_second_host, ..hosts }
    }

    pub fn pages(&self) -> impl Iterator<Item = &Page> {
        [&self.intro].into_iter().chain(&self.steps).chain([&self.finish])
    }
}

#[derive(Default)]
pub(super) struct Page {
    pub place: Place,
    pub title: Option<Named>,
    pub text: Option<Named>,
    pub credits: Option<Named>,
    pub background: Vec<Named>,
    pub foreground: Vec<Named>,
    pub verify: Option<Named>,
    /// Katacoda's hint and answer.
    pub hints: Vec<Named>,
}

pub(super) struct Asset {
    pub host: Host,
    pub file: Named,
    pub target: String,
    pub chmod: Option<Named>,
}

/// False for the index.json of something else. One that is not JSON may be a scenario's, and gets its error later.
pub fn is_scenario(index: &[u8]) -> bool {
    let is_ours = |value: Value| ["details", "backend"].iter().any(|key| value.get(key).is_some());
    serde_json::from_str(&encoding_rs::UTF_8.decode(index).0).map_or(true, is_ours)
}

pub(super) fn parse(text: &Text, notes: &mut Notes) -> Result<Index, Fault> {
    let raw: &RawValue = serde_json::from_str(&text.content).map_err(|error| {
        text.line(error.line().saturating_sub(1)).fault(format!("this is not JSON: {error}"))
    })?;
    let mut root = Node { text, raw, path: String::new() }.object()?;
    let mut index = Index {
        place: text.line(0),
        title: root.string("title")?,
        description: root.string("description")?,
        remarks: [root.string("difficulty")?, root.string("time")?].into_iter().flatten().collect(),
        ..Index::default()
    };
    if let Some(mut backend) = root.object("backend")? {
        index.image = backend.string("imageid")?;
        backend.finish(notes);
    }
    if let Some(mut details) = root.object("details")? {
        index.intro =
            details.take("intro").map(|intro| page(&intro, false, notes)).transpose()?.unwrap_or_default();
        index.finish =
            details.take("finish").map(|last| page(&last, false, notes)).transpose()?.unwrap_or_default();
        for step in details.list("steps")? {
            index.steps.push(page(&step, true, notes)?);
        }
        if let Some(hosts) = details.object("assets")? {
            index.assets = assets(hosts, notes)?;
        }
        details.finish(notes);
    }
    for key in ["interface", "environment"] {
        if let Some(mut layout) = root.object(key)? {
            for node in layout.list("dashboards")? {
                dashboard(&node, &mut index.ports, notes)?;
            }
            note_layout(layout, &mut index, notes)?;
        }
    }
    for file in root.list("files")? {
        notes.changed(&file.place(), "this file is not opened for the learner, who finds it in the editor");
    }
    index.names_second_host |= index.assets.iter().any(|asset| asset.host == Host::Second)
        || index.ports.iter().any(|port| port.machine.is_some());
    root.finish(notes);
    Ok(index)
}

fn page(node: &Node<'_>, is_step: bool, notes: &mut Notes) -> Result<Page, Fault> {
    let mut keys = node.object()?;
    let mut page = Page {
        place: node.place(),
        title: keys.string("title")?,
        text: keys.string("text")?,
        credits: keys.string("credits")?,
        background: [keys.string("courseData")?, keys.string("background")?].into_iter().flatten().collect(),
        foreground: [keys.string("code")?, keys.string("foreground")?].into_iter().flatten().collect(),
        ..Page::default()
    };
    if is_step {
        page.verify = keys.string("verify")?;
        page.hints = [keys.string("hint")?, keys.string("answer")?].into_iter().flatten().collect();
    }
    keys.finish(notes);
    Ok(page)
}

fn assets(mut hosts: Object<'_>, notes: &mut Notes) -> Result<Vec<Asset>, Fault> {
    let mut assets = Vec::new();
    let known: Vec<_> = hosts.keys.keys().filter_map(|key| Some((key.clone(), Host::named(key)?))).collect();
    for (key, host) in known {
        for entry in hosts.list(&key)? {
            if assets.len() == MAX_ASSETS {
                return Err(entry
                    .place()
                    .fault(format!("there are over {MAX_ASSETS} assets; name their folders instead")));
            }
            let mut keys = entry.object()?;
            let target = keys.string("target")?.map_or_else(|| "~".to_owned(), |target| target.name);
            let chmod = keys.string("chmod")?;
            match keys.string("file")? {
                Some(file) => assets.push(Asset { host, file, target, chmod }),
                None => notes.warn(&entry.place(), "this asset names no file"),
            }
            keys.finish(notes);
        }
    }
    for (host, node) in hosts.keys {
        notes.left_out(
            &node.place(),
            format!("the assets of {host}, since an imported lab has two hosts at most"),
        );
    }
    Ok(assets)
}

fn dashboard(node: &Node<'_>, ports: &mut Vec<LabPort>, notes: &mut Notes) -> Result<(), Fault> {
    let (mut keys, place) = (node.object()?, node.place());
    let title = keys.string("name")?.map(|name| shorten(&one_line(&name.name), TITLE));
    let host = keys.string("host")?.map_or(Some(Host::First), |host| Host::named(&host.name));
    let (href, port) = (keys.string("href")?, keys.string("port")?);
    let address = match &href {
        Some(href) => Address::starting(&href.name),
        None => host.zip(port).map(|(host, port)| (Address::on(host, &port.name), "")),
    };
    match address {
        Some((Address::Port(host, port), _))
            if ports.iter().any(|known| known.port == port && known.machine == host.machine()) =>
        {
            notes.changed(&place, format!("this dashboard shares the tab of port {port}"));
        }
        Some((Address::Port(..), _)) if ports.len() == limits::PORTS => {
            notes.left_out(
                &place,
                format!("a dashboard's tab, since a lab has at most {} ports", limits::PORTS),
            );
        }
        Some((address @ Address::Port(host, port), path)) => {
            notes.changed(&place, format!("this dashboard became port {port} in `ports`"));
            if !matches!(path, "" | "/") {
                let link = address.link().unwrap_or_default();
                notes.left_out(&place, format!("the dashboard's path; link to {link}{path} in the text"));
            }
            ports.push(LabPort {
                port,
                title: title.filter(|title| !title.is_empty()),
                machine: host.machine(),
            });
        }
        _ => notes.left_out(&place, "a dashboard that shows no port of this machine; link to it in the text"),
    }
    Ok(())
}

fn note_layout(mut keys: Object<'_>, index: &mut Index, notes: &mut Notes) -> Result<(), Fault> {
    if let Some(layout) = keys.string("layout")? {
        let message = format!("the layout `{}` is dropped: the page always has an editor", layout.name);
        notes.changed(&layout.place, message);
    }
    for terminal in keys.list("terminals")? {
        let mut fields = terminal.object()?;
        let host = fields.string("target")?.map_or(Some(Host::First), |host| Host::named(&host.name));
        index.names_second_host |= host == Some(Host::Second);
        if host.is_none() {
            notes.left_out(&terminal.place(), "a terminal on a host after the second");
        } else if let Some(command) = fields.string("command")? {
            notes.left_out(&command.place, format!("a terminal that starts with `{}`", command.name));
        } else {
            notes.changed(&terminal.place(), "the learner opens further terminals on the page");
        }
    }
    keys.finish(notes);
    Ok(())
}

/// A value that is still a part of the file's text, which gives its line.
struct Node<'a> {
    text: &'a Text,
    raw: &'a RawValue,
    path: String,
}

/// The keys that nobody has taken yet.
struct Object<'a> {
    keys: BTreeMap<String, Node<'a>>,
}

impl<'a> Node<'a> {
    fn place(&self) -> Place {
        self.text.place(self.raw.get().as_ptr().addr().saturating_sub(self.text.content.as_ptr().addr()))
    }

    fn must_be(&self, what: &str) -> Fault {
        let subject = if self.path.is_empty() { "the file" } else { &self.path };
        self.place().fault(format!("{subject} must be {what}"))
    }

    fn object(&self) -> Result<Object<'a>, Fault> {
        let keys: BTreeMap<String, &RawValue> =
            serde_json::from_str(self.raw.get()).map_err(|_| self.must_be("an object"))?;
        let is_blank = |raw: &RawValue| matches!(raw.get(), "null" | "\"\"" | "[]" | "{}");
        let keys = keys.into_iter().filter(|(_, raw)| !is_blank(raw)).map(|(key, raw)| {
            let path = format!("{}.{key}", self.path).trim_start_matches('.').to_owned();
            (key, Node { text: self.text, raw, path })
        });
        Ok(Object { keys: keys.collect() })
    }
}

impl<'a> Object<'a> {
    fn take(&mut self, key: &str) -> Option<Node<'a>> {
        self.keys.remove(key)
    }

    fn object(&mut self, key: &str) -> Result<Option<Self>, Fault> {
        self.take(key).map(|node| node.object()).transpose()
    }

    fn list(&mut self, key: &str) -> Result<Vec<Node<'a>>, Fault> {
        let Some(node) = self.take(key) else { return Ok(Vec::new()) };
        let items: Vec<&RawValue> =
            serde_json::from_str(node.raw.get()).map_err(|_| node.must_be("a list"))?;
        let item = |(index, raw)| Node { text: node.text, raw, path: format!("{}[{index}]", node.path) };
        Ok(items.into_iter().enumerate().map(item).collect())
    }

    fn string(&mut self, key: &str) -> Result<Option<Named>, Fault> {
        let Some(node) = self.take(key) else { return Ok(None) };
        let name = match serde_json::from_str(node.raw.get()) {
            Ok(Value::String(text)) if matches!(key, "title" | "description") => one_line(&text),
            Ok(Value::String(text)) => text.trim().to_owned(),
            Ok(Value::Number(number)) => number.to_string(),
            _ => return Err(node.must_be("a string")),
        };
        Ok((!name.is_empty()).then(|| Named { name, place: node.place() }))
    }

    fn finish(self, notes: &mut Notes) {
        for (key, node) in self.keys {
            if node.path.starts_with("environment.")
                || COSMETIC.split_whitespace().any(|known| known.eq_ignore_ascii_case(&key))
            {
                notes.changed(
                    &node.place(),
                    format!("{} is dropped: it only sets how the service looks", node.path),
                );
            } else {
                notes.left_out(&node.place(), format!("the unknown key {}", node.path));
            }
        }
    }
}
