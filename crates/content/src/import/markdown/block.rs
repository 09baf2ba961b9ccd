//! Writes blocks as CommonMark, in which every fence ends where it should.

use std::collections::HashSet;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use super::action::Action;
use crate::import::hosts::{Host, SECOND};

pub(super) enum Block {
    /// Whole lines.
    Prose(String),
    Code(Code),
}

#[derive(Default)]
pub(super) struct Code {
    /// What stands before the opening fence: spaces, `>` and a list's marker.
    pub margin: String,
    pub language: String,
    pub action: Action,
    /// Without the margin.
    pub lines: Vec<String>,
}

/// The start of a line that says what it is a part of.
pub(super) fn margin(line: &str) -> &str {
    pattern!(r"^[ \t>]*(?:(?:[-+*]|[0-9]{1,9}[.)])[ \t]+)?").find(line).map_or("", |found| found.as_str())
}

/// The margin of the lines that continue a line with this one.
pub(super) fn indent(margin: &str) -> String {
    margin.chars().map(|c| if matches!(c, '>' | '\t') { c } else { ' ' }).collect()
}

pub(in crate::import) fn run_fence(commands: &str) -> String {
    let lines = commands.lines().map(str::to_owned).collect();
    Code { action: Action::Run(Host::First), lines, ..Code::default() }.write()
}

pub(super) fn write(mut blocks: Vec<Block>) -> String {
    let (text, starts) = join(&blocks);
    // A lab's page reads Markdown next to its tags, so none may start a block of HTML here.
    let untagged = text.replace('<', "x");
    let fences = Parser::new(&untagged).into_offset_iter().filter_map(|(event, range)| {
        matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))))
            .then(|| text[..range.start].rfind('\n').map_or(0, |end| end + 1))
    });
    let fences: HashSet<usize> = fences.collect();
    for (block, start) in blocks.iter_mut().zip(starts) {
        match block {
            // It is indented too far to be a fence, and would show its backticks.
            Block::Code(code) if !fences.contains(&start) => code.margin.clear(),
            _ => {}
        }
    }
    let text = join(&blocks).0;
    let first = pattern!(r"^(?:[ \t]*\n)*").find(&text).map_or(0, |blank| blank.end());
    format!("{}\n", text[first..].trim_end())
}

/// The text, and where each block starts in it.
fn join(blocks: &[Block]) -> (String, Vec<usize>) {
    let (mut text, mut starts) = (String::new(), Vec::new());
    for block in blocks {
        starts.push(text.len());
        match block {
            Block::Prose(prose) => text.push_str(prose),
            Block::Code(code) => text.push_str(&code.write()),
        }
    }
    (text, starts)
}

impl Code {
    fn write(&self) -> String {
        let ticks = |line: &String| line.trim_start().bytes().take_while(|byte| *byte == b'`').count();
        let fence = "`".repeat(self.lines.iter().map(ticks).max().unwrap_or(0).max(2) + 1);
        let language = match (self.language.as_str(), self.action) {
            ("" | "plain" | "plaintext" | "text", Action::Run(_) | Action::Interrupt(_)) => "sh",
            (language, _) => language,
        };
        let action = match self.action {
            Action::Copy => "",
            Action::NoCopy => "nocopy",
            Action::Run(_) => "run",
            Action::Interrupt(_) => "run interrupt",
        };
        let action = match self.action {
            Action::Run(Host::Second) | Action::Interrupt(Host::Second) => {
                &format!("{action} machine={SECOND}")
            }
            _ => action,
        };
        let indent = indent(&self.margin);
        let mut text = format!("{}{fence}{}\n", self.margin, format!("{language} {action}").trim());
        for line in self.lines.iter().chain([&fence]) {
            text.extend([if line.is_empty() { indent.trim_end() } else { &indent }, line, "\n"]);
        }
        text
    }
}
