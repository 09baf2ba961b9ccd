//! Puts a scenario's converted parts together as the files of a lab.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use labyard_api::{LabFile, LabPort, limits};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde::Serialize;

use super::assets::Assets;
use super::hosts::SECOND;
use super::index::{self, Index, Page};
use super::machine::{self, Machine};
use super::markdown::{self, Images, quiz};
use super::names::{self, Taken};
use super::notes::Note;
use super::reader::{Named, Reader, Tree, base_name, join};
use super::scripts::{self, Scripts};
use super::text::{TITLE, Text, one_line, shorten};
use crate::source::{self, Fault, Place};

pub struct Imported {
    /// By their paths in the lab's folder. No path leaves it.
    pub files: BTreeMap<String, Vec<u8>>,
    pub notes: Vec<Note>,
}

/// lab.yaml.
#[derive(Serialize)]
struct Outline<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    title: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    description: String,
    machine: Machine,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    machines: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    files: Vec<LabFile>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    ports: &'a [LabPort],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    steps: Vec<Step>,
}

#[derive(Serialize)]
struct Entry {
    name: &'static str,
}

#[derive(Serialize)]
struct Step {
    id: String,
    title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    quiz: Option<Quiz>,
}

#[derive(Serialize)]
struct Quiz {
    choices: Vec<String>,
    answer: Vec<usize>,
}

struct Builder<'a> {
    reader: Reader<'a>,
    assets: Assets,
    images: Images,
    /// All of the scenario's texts, as they were written.
    prose: String,
    texts: BTreeMap<String, String>,
    steps: Vec<Step>,
    ids: Taken,
}

/// The lab for the scenario in `folder` of the tree. `name` is for a lab whose folder cannot name it.
pub fn convert(tree: &dyn Tree, folder: &str, name: Option<&str>) -> Result<Imported> {
    let path = join(folder, "index.json");
    let bytes =
        tree.read(&path).map_err(|unread| Place::new(&path, 1).fault(format!("the file {unread}")))?;
    if bytes.len() > limits::SCRIPT {
        bail!(
            Place::new(&path, 1).fault(format!("the file is over the limit of {} KiB", limits::SCRIPT >> 10))
        );
    }
    let mut reader = Reader::new(tree, folder);
    let index =
        index::parse(&Text::new(&path, 1, source::decode(&bytes, Path::new(&path))?), &mut reader.notes)?;
    if let Some(extra) = index.steps.get(limits::STEPS) {
        bail!(
            extra
                .place
                .clone()
                .fault(format!("a lab has at most {} steps; split the scenario", limits::STEPS))
        );
    }
    refuse_long_texts(&index, tree, folder)?;
    let prose = gather(&index, tree, folder, |page| page.text.iter().collect());
    let code = gather(&index, tree, folder, |page| {
        page.background.iter().chain(&page.foreground).chain(&page.verify).collect()
    });
    let words = format!("{prose}{code}");
    reader.hosts = index.hosts(&words);
    let assets = Assets::collect(&index.assets, &words, &mut reader);
    let images = Images::new(assets.room());
    let builder = Builder {
        reader,
        assets,
        images,
        prose,
        texts: BTreeMap::new(),
        steps: Vec::new(),
        ids: Taken::default(),
    };
    builder.build(&index, name)
}

/// A text loses its markers, so one that is a little over a lab's limit is left for the lab's own check.
fn refuse_long_texts(index: &Index, tree: &dyn Tree, folder: &str) -> Result<(), Fault> {
    let mut reader = Reader::new(tree, folder);
    let mut texts = index
        .pages()
        .flat_map(|page| page.text.iter().chain(&page.hints))
        .filter_map(|named| reader.text(named));
    match texts.find(|text| text.content.chars().count() > 2 * limits::TEXT) {
        Some(text) => Err(text
            .line(0)
            .fault(format!("a lab's text has at most {} characters; split the page", limits::TEXT))),
        None => Ok(()),
    }
}

/// The named files as one text. Their faults are noted when each is converted.
fn gather(index: &Index, tree: &dyn Tree, folder: &str, files: fn(&Page) -> Vec<&Named>) -> String {
    let mut reader = Reader::new(tree, folder);
    index
        .pages()
        .flat_map(files)
        .filter_map(|named| reader.text(named))
        .map(|text| text.content + "\n")
        .collect()
}

impl Builder<'_> {
    fn build(mut self, index: &Index, name: Option<&str>) -> Result<Imported> {
        let intro = self.scripts(&index.intro, "setup.sh")?;
        let (description, overflow) = self.description(index);
        let text = self.outer_page(&index.intro, &intro.typed);
        self.add("intro.md", [overflow, text].join("\n"));
        for page in &index.steps {
            self.step(page)?;
        }
        self.finish(&index.finish)?;

        self.add("setup.sh", intro.parts.join("\n"));
        self.add("shell.sh", intro.shell.join("\n"));
        let hosts = self.reader.hosts;
        let machine = machine::stand_in(
            index.image.as_ref(),
            hosts,
            &index.place,
            &self.code(),
            &mut self.reader.notes,
        );
        self.add("setup.sh", scripts::setup(&machine.preparation, &intro.parts).unwrap_or_default());
        if hosts.has_second {
            let setup = scripts::setup(&machine.preparation, &[]).unwrap_or_default();
            self.add(&format!("machines/{SECOND}/setup.sh"), setup);
        }

        let title = match &index.title {
            Some(title) => self.title(title),
            None => {
                self.reader.notes.warn(&index.place, "the scenario has no title");
                let folder = Some(base_name(self.reader.folder)).filter(|folder| !folder.is_empty());
                shorten(folder.unwrap_or("Untitled"), TITLE)
            }
        };
        let outline = Outline {
            name,
            title,
            description,
            machine,
            machines: hosts.names().iter().map(|name| Entry { name }).collect(),
            files: self.assets.entries(),
            ports: &index.ports,
            steps: self.steps,
        };
        self.texts.insert("lab.yaml".to_owned(), labyard_api::yaml::to_string(&outline)?);

        let texts = self.texts.into_iter().map(|(path, text)| (path, text.into_bytes()));
        let assets = self.assets.files.into_iter().map(|(path, bytes)| (format!("assets/{path}"), bytes));
        Ok(Imported {
            files: texts.chain(assets).chain(self.images.files).collect(),
            notes: self.reader.notes.sorted(),
        })
    }

    fn step(&mut self, page: &Page) -> Result<()> {
        let source = page.text.as_ref().and_then(|named| self.reader.text(named));
        let (source, questions) = source.map(|text| quiz::extract(&text, &mut self.reader.notes)).unzip();
        let mut task = source.as_ref().map(|text| self.markdown(text, "../../")).unwrap_or_default();
        let heading = markdown::heading(&task).map(|(heading, rest)| (heading, rest.to_owned()));
        let number = self.steps.len() + 1;
        let title = match (&page.title, &heading) {
            (Some(title), _) => self.title(title),
            (None, heading) => {
                let from_path = || names::title_from_path(&page.text.as_ref()?.name);
                let title = heading.as_ref().map(|(heading, _)| heading.clone()).or_else(from_path);
                let title = title.map_or_else(|| format!("Step {number}"), |title| shorten(&title, TITLE));
                self.reader
                    .notes
                    .changed(&page.place, format!("a step without a title is now called \"{title}\""));
                title
            }
        };
        if let (Some((heading, rest)), Some(source)) = (heading, &source)
            && names::unnumbered(&heading).eq_ignore_ascii_case(names::unnumbered(&title))
        {
            self.reader
                .notes
                .changed(&source.line(0), "the first heading is dropped: it repeats the step's title");
            task = rest;
        }
        let id = self.ids.claim(&names::step_id(&title, number));
        let scripts = self.scripts(page, &format!("steps/{id}/setup.sh"))?;
        if page.text.is_none() {
            self.reader.notes.warn(&page.place, "the step has no text");
        }
        let task = framed(&task, page, &scripts.typed);
        let mut hints = Vec::new();
        for named in &page.hints {
            if named.name.ends_with(".sh") {
                let message = format!("{}, a script that prints hints; write a hint.md", named.name);
                self.reader.notes.left_out(&named.place, message);
                continue;
            }
            let Some(hint) = self.reader.text(named) else { continue };
            self.reader.notes.changed(&named.place, format!("{} went into the step's hint", named.name));
            hints.push(self.markdown(&hint, "../../"));
        }
        self.add(&format!("steps/{id}/hint.md"), hints.join("\n"));
        let verify =
            page.verify.as_ref().map(|named| scripts::verify(named, &mut self.reader)).transpose()?;
        self.add(&format!("steps/{id}/verify.sh"), verify.flatten().unwrap_or_default());
        self.add_step(id, title, task, &scripts, None);

        for quiz::Question { text, choices, answer } in questions.into_iter().flatten() {
            let title = shorten(&one_line(&text.content.replace('`', "")), TITLE);
            let id = self.ids.claim(&names::step_id(&title, self.steps.len() + 1));
            let task = self.markdown(&text, "../../");
            self.add_step(id, title, task, &Scripts::default(), Some(Quiz { choices, answer }));
        }
        Ok(())
    }

    /// Only a step has a setup, so a finish page that needs one becomes the last step.
    fn finish(&mut self, page: &Page) -> Result<()> {
        let id = self.ids.claim("finish");
        let scripts = self.scripts(page, &format!("steps/{id}/setup.sh"))?;
        if scripts.parts.is_empty() {
            let text = self.outer_page(page, &scripts.typed);
            self.add("finish.md", text);
            return Ok(());
        }
        self.reader
            .notes
            .changed(&page.place, "the finish page became the last step, so that its scripts can run");
        let source = page.text.as_ref().and_then(|named| self.reader.text(named));
        let task = source.map(|text| self.markdown(&text, "../../")).unwrap_or_default();
        let title = page.title.as_ref().map_or_else(|| "Finish".to_owned(), |title| self.title(title));
        self.add_step(id, title, framed(&task, page, &scripts.typed), &scripts, None);
        Ok(())
    }

    fn add_step(&mut self, id: String, title: String, task: String, scripts: &Scripts, quiz: Option<Quiz>) {
        // A task cannot be empty.
        self.add(&format!("steps/{id}/task.md"), if task.trim().is_empty() { title.clone() } else { task });
        self.add(&format!("steps/{id}/setup.sh"), scripts::setup("", &scripts.parts).unwrap_or_default());
        self.steps.push(Step { id, title, quiz });
    }

    /// The intro or the finish page, which have no title in a lab.
    fn outer_page(&mut self, page: &Page, typed: &[String]) -> String {
        let source = page.text.as_ref().and_then(|named| self.reader.text(named));
        let text = framed(&source.map(|text| self.markdown(&text, "")).unwrap_or_default(), page, typed);
        let Some(title) = &page.title else { return text };
        self.reader.notes.changed(&title.place, "this title became a heading");
        format!("## {}\n\n{text}", title.name)
    }

    /// The lab's description, and the scenario's own if that is too long to be one.
    fn description(&mut self, index: &Index) -> (String, String) {
        let own = index.description.as_ref().map_or("", |description| &description.name);
        let remarks: Vec<_> = index.remarks.iter().map(|remark| one_line(&remark.name)).collect();
        for remark in &index.remarks {
            self.reader
                .notes
                .changed(&remark.place, format!("\"{}\" went into the description", remark.name));
        }
        let whole = if remarks.is_empty() {
            own.to_owned()
        } else {
            format!("{own} ({})", remarks.join(", ")).trim().to_owned()
        };
        let short = shorten(&whole, limits::DESCRIPTION);
        if short == whole {
            return (whole, String::new());
        }
        let place = index.description.as_ref().map_or(&index.place, |description| &description.place);
        self.reader.notes.changed(place, "the description is shortened, and the intro begins with all of it");
        (short, whole + "\n")
    }

    fn title(&mut self, title: &Named) -> String {
        let short = shorten(&title.name, TITLE);
        if short != title.name {
            self.reader
                .notes
                .left_out(&title.place, format!("the end of a title of over {TITLE} characters"));
        }
        short
    }

    fn markdown(&mut self, text: &Text, to_root: &str) -> String {
        markdown::convert(text, to_root, &mut self.images, &mut self.reader)
    }

    fn scripts(&mut self, page: &Page, setup: &str) -> Result<Scripts> {
        scripts::convert(page, setup, &self.prose, &mut self.assets, &mut self.reader)
    }

    /// A file with nothing in it is not made.
    fn add(&mut self, path: &str, text: String) {
        if !text.trim().is_empty() {
            self.texts.insert(path.to_owned(), format!("{}\n", text.trim_start_matches('\n').trim_end()));
        }
    }

    /// All that may be run in the machine.
    fn code(&self) -> String {
        let mut code: Vec<String> = self.assets.scripts().map(str::to_owned).collect();
        for (path, text) in &self.texts {
            if path.ends_with(".sh") {
                code.push(text.clone());
                continue;
            }
            let mut is_code = false;
            // A tag would hide the lines that follow it.
            for event in Parser::new(
                &text.replace("<details", "").replace("<summary", "").replace("<br", "").replace("</", ""),
            ) {
                match event {
                    Event::Start(Tag::CodeBlock(_)) => is_code = true,
                    Event::End(TagEnd::CodeBlock) => is_code = false,
                    Event::Text(text) if is_code => code.push(text.into_string()),
                    Event::Code(text) => code.push(text.into_string()),
                    _ => {}
                }
            }
        }
        code.iter().flat_map(|piece| [piece.trim_end_matches('\n'), "\n"]).collect()
    }
}

/// A page's text, after the commands that the scenario typed for the learner and before its credits.
fn framed(text: &str, page: &Page, typed: &[String]) -> String {
    let fence = if typed.is_empty() { String::new() } else { markdown::run_fence(&typed.join("\n")) };
    let credits = page.credits.as_ref().map_or("", |credits| &credits.name);
    [&fence, text, credits].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}
