//! Finds the code blocks of a scenario's text, also where a fence is missing or misplaced.

use super::action::{Action, Marker};
use super::block::{Code, margin};
use super::html;
use crate::import::hosts::Host;
use crate::import::notes::Notes;
use crate::import::text::{Text, group};

/// How far the end of a here-document is looked for.
const HEREDOC_LINES: usize = 300;

pub(super) enum Piece {
    Prose(Text),
    Code(Code),
}

/// A line that begins with a fence.
struct Fence<'a> {
    margin: &'a str,
    ticks: &'a str,
    info: &'a str,
    /// The marker, with whatever follows it.
    end: &'a str,
}

struct Splitter<'a> {
    text: &'a Text,
    lines: Vec<&'a str>,
    notes: &'a mut Notes,
    pieces: Vec<Piece>,
    /// The first line that is in no piece yet.
    pending: usize,
}

pub(super) fn split(text: &Text, notes: &mut Notes) -> Vec<Piece> {
    let mut splitter =
        Splitter { text, lines: text.content.lines().collect(), notes, pieces: Vec::new(), pending: 0 };
    let mut at = 0;
    while let Some(&line) = splitter.lines.get(at) {
        at = match Fence::on(line) {
            Some(fence) if splitter.is_stray(&fence, at) => splitter.mend_stray(&fence, at),
            Some(fence) => splitter.fenced(&fence, at),
            None => splitter.tagged(at),
        };
    }
    splitter.end_prose(at, "");
    splitter.pieces
}

impl<'a> Fence<'a> {
    fn on(line: &'a str) -> Option<Self> {
        let margin = margin(line);
        let ticks = pattern!("^(?:`{3,}|~{3,})").find(&line[margin.len()..])?.as_str();
        let rest = &line[margin.len() + ticks.len()..];
        let marker = rest
            .find('{')
            .filter(|&at| rest[at..].starts_with("{{") || Marker::starting(&rest[at..]).is_some());
        let (info, end) = rest.split_at(Marker::starting(rest).map(|_| 0).or(marker).unwrap_or(rest.len()));
        // With more backticks on its line, it is inline code.
        (!info.contains('`')).then(|| Self { margin, ticks, info: info.trim(), end: end.trim_end() })
    }

    fn is_bare(&self) -> bool {
        self.info.is_empty() && self.end.is_empty()
    }

    fn is_marked_end(&self) -> bool {
        self.info.is_empty() && !self.end.is_empty()
    }
}

impl<'a> Splitter<'a> {
    /// Whether this is a closing fence where none is open, and not an opening fence that has the marker.
    fn is_stray(&self, fence: &Fence<'_>, at: usize) -> bool {
        let rest = &self.lines[at + 1..];
        let has_code = rest.first().is_some_and(|line| !line.trim().is_empty());
        let is_closed = || rest.iter().find_map(|line| Fence::on(line)).is_some_and(|next| next.is_bare());
        fence.is_marked_end() && !(has_code && is_closed())
    }

    fn mend_stray(&mut self, fence: &Fence<'a>, at: usize) -> usize {
        let before = &self.lines[self.pending..at];
        let place = self.text.line(at);
        if before.iter().all(|line| line.trim().is_empty()) {
            self.notes.warn(&place, "this fence closes nothing, and is dropped");
            let (action, tail) = self.marker(fence.end, at);
            if let Some(Piece::Code(code)) = self.pieces.last_mut() {
                code.action = action;
            }
            return self.resume(at, tail);
        }
        // The code is taken to be the paragraph above, from as far back as its here-document begins.
        let last = before.iter().rposition(|line| !line.trim().is_empty()).unwrap_or(0);
        let opener = before.iter().rposition(|line| pattern!("[^`]```[a-z]* *$").is_match(line));
        let heredoc = before.iter().rposition(|line| heredoc_end(line) == Some(before[last].trim()));
        let paragraph = before[..heredoc.unwrap_or(last)].iter().rposition(|line| line.trim().is_empty());
        let first = self.pending + opener.or(paragraph).map_or(0, |line| line + 1);
        let lead = opener.and_then(|_| self.lines[first - 1].rsplit_once("```"));
        self.end_prose(first - usize::from(lead.is_some()), lead.map_or("", |(words, _)| words));
        self.notes.warn(
            &place,
            format!(
                "this fence was never opened; the code now starts at line {}",
                self.text.line(first).line
            ),
        );
        let (action, tail) = self.marker(fence.end, at);
        let lines = dedent(&self.lines[first..at], fence.margin);
        self.pieces.push(Piece::Code(Code {
            margin: fence.margin.to_owned(),
            action,
            lines,
            ..Code::default()
        }));
        self.resume(at, tail)
    }

    fn fenced(&mut self, opener: &Fence<'a>, at: usize) -> usize {
        self.end_prose(at, "");
        let closing = self.closing(opener, at);
        let mut body = self.lines[at + 1..closing.line].to_vec();
        body.extend(closing.code);
        let mut code =
            Code { margin: opener.margin.to_owned(), lines: dedent(&body, opener.margin), ..Code::default() };
        if body.is_empty() || (closing.code.is_some() && opener.info.contains(' ')) {
            code.lines.splice(..0, (!opener.info.is_empty()).then(|| opener.info.to_owned()));
        } else {
            let (language, more) =
                opener.info.split_at(opener.info.find([' ', '{']).unwrap_or(opener.info.len()));
            language.clone_into(&mut code.language);
            if !more.is_empty() {
                let message =
                    format!("`{}` is dropped from the fence: a lab highlights no lines", more.trim());
                self.notes.changed(&self.text.line(at), message);
            }
        }
        code.action = self.marker(opener.end, at).0;
        let Some(mut end) = closing.end else {
            self.notes.warn(&self.text.line(at), "this fence is never closed; see where its code should end");
            self.pieces.push(Piece::Code(code));
            self.pending = closing.line;
            return closing.line;
        };
        let mut last = closing.line;
        if let Some(next) =
            self.lines.get(last + 1).filter(|next| end.is_empty() && Marker::starting(next).is_some())
        {
            (end, last) = (next, last + 1);
        }
        let (action, tail) = self.marker(end, last);
        code.action = if end.is_empty() { code.action } else { action };
        self.pieces.push(Piece::Code(code));
        self.resume(last, tail)
    }

    fn closing(&self, opener: &Fence<'_>, start: usize) -> Closing<'a> {
        let mut inside = start;
        for (line, &text) in self.lines.iter().enumerate().skip(start + 1) {
            if line <= inside {
                continue;
            }
            let fence = Fence::on(text).filter(|fence| fence.ticks.starts_with(opener.ticks));
            match fence {
                Some(fence) if !fence.end.is_empty() => {
                    return Closing { line, code: None, end: Some(fence.end) };
                }
                Some(fence) if fence.margin.len() >= opener.margin.len() + 4 => {}
                Some(fence) if fence.is_bare() => return Closing { line, code: None, end: Some("") },
                // Words that name no language go on with the text.
                Some(fence) if !pattern!(r"^[A-Za-z][A-Za-z0-9_+#-]*(?: *\{.*)?$").is_match(fence.info) => {
                    return Closing { line, code: None, end: Some(fence.info) };
                }
                Some(fence) if fence.margin == opener.margin => {
                    return Closing { line, code: None, end: None };
                }
                Some(_) => {}
                None if pattern!(r"^ *``?\{\{[^`]*$").is_match(text)
                    && Marker::starting(text.trim_start_matches([' ', '`'])).is_some() =>
                {
                    return Closing { line, code: None, end: Some(text.trim_start_matches([' ', '`'])) };
                }
                None => match text.rsplit_once(opener.ticks) {
                    Some((code, end)) if Marker::starting(end).is_some() => {
                        return Closing { line, code: Some(code), end: Some(end) };
                    }
                    _ => inside = self.heredoc_end(line).unwrap_or(line),
                },
            }
        }
        Closing { line: self.lines.len(), code: None, end: None }
    }

    /// The last line of a here-document that starts on this one. It may write Markdown, with fences of its own.
    fn heredoc_end(&self, start: usize) -> Option<usize> {
        let word = heredoc_end(self.lines[start])?;
        let goes_on = |line: &&&str| {
            heredoc_end(line) != Some(word) && !Fence::on(line).is_some_and(|fence| fence.is_marked_end())
        };
        let length = self.lines[start + 1..]
            .iter()
            .take(HEREDOC_LINES)
            .take_while(goes_on)
            .position(|line| line.trim() == word)?;
        Some(start + 1 + length)
    }

    /// Takes a `<pre>` as code, and passes over a comment, in which a fence means nothing.
    fn tagged(&mut self, at: usize) -> usize {
        let margin = margin(self.lines[at]);
        let line = &self.lines[at][margin.len()..];
        let end =
            |tag: &str| self.lines[at..].iter().position(|line| line.contains(tag)).map(|length| at + length);
        if line.starts_with("<!--") {
            return end("-->").unwrap_or(at) + 1;
        }
        let Some(last) = pattern!("^<pre[ >]").find(line).and_then(|_| end("</pre>")) else { return at + 1 };
        let whole = self.lines[at..=last].join("\n");
        let pre = pattern!(
            r#"(?s)<pre(?<attributes>(?:"[^"]*"|[^">])*)>(?:\s*<code[^>]*>)?\n?(?<code>.*?)(?:</code>\s*)?</pre>"#
        );
        let Some(found) = pre.captures(&whole) else { return at + 1 };
        self.end_prose(at, "");
        let body = html::unescape(group(&found, "code").trim_end());
        let mut code = Code {
            margin: margin.to_owned(),
            lines: dedent(&Vec::from_iter(body.lines()), margin),
            ..Code::default()
        };
        let attribute = |name| html::attribute(group(&found, "attributes"), name);
        let outcome = match (attribute("data-filename"), attribute("data-target").as_deref()) {
            (Some(file), Some(target @ ("replace" | "append"))) => {
                write_file(&mut code, &file, target == "append");
                format!("<pre> became a `run` fence that writes {file}")
            }
            (Some(file), _) => format!("<pre> became a fence, which the learner copies into {file}"),
            (None, _) => "<pre> became a fence".to_owned(),
        };
        self.notes.changed(&self.text.line(at), outcome);
        let after = self.lines[last].split_once("</pre>").map_or("", |(_, after)| after);
        let (action, tail) = self.marker(after, last);
        code.action = if code.action == Action::Copy { action } else { code.action };
        self.pieces.push(Piece::Code(code));
        self.resume(last, tail)
    }

    /// The action that `end` begins with, and the words after it.
    fn marker(&mut self, end: &'a str, at: usize) -> (Action, &'a str) {
        let place = self.text.line(at);
        let marker = Marker::starting(end);
        let tail = end[marker.as_ref().map_or(0, |marker| marker.text.len())..].trim();
        let junk = pattern!(r"^\S*\{\{[^}]*\}*").find(tail).map_or("", |junk| junk.as_str());
        if !junk.is_empty() {
            self.notes.warn(&place, format!("{junk} is no action, and is dropped"));
        }
        (marker.map_or(Action::Copy, |marker| marker.action(false, &place, self.notes)), &tail[junk.len()..])
    }

    /// Goes on after the line `last`, of which `tail` is left.
    fn resume(&mut self, last: usize, tail: &'a str) -> usize {
        self.lines[last] = tail;
        self.pending = last + usize::from(tail.is_empty());
        last + 1
    }

    fn end_prose(&mut self, end: usize, more: &str) {
        let lines = self.lines[self.pending..end].iter().copied().chain((!more.is_empty()).then_some(more));
        let content: String = lines.flat_map(|line| [line, "\n"]).collect();
        if !content.is_empty() {
            self.pieces.push(Piece::Prose(Text::new(
                &self.text.file,
                self.text.line(self.pending).line,
                content,
            )));
        }
        self.pending = end;
    }
}

struct Closing<'a> {
    line: usize,
    /// Code that stands before the fence on its line.
    code: Option<&'a str>,
    /// What follows the fence. None if the fence is missing.
    end: Option<&'a str>,
}

fn heredoc_end(line: &str) -> Option<&str> {
    Some(pattern!(r#"(?:^|[^<])<<-? *['"\\]?([A-Za-z_][A-Za-z0-9_]*)"#).captures(line)?.get(1)?.as_str())
}

/// Takes the margin off, or as much of it as every line has.
fn dedent(lines: &[&str], margin: &str) -> Vec<String> {
    let quotes = margin.rfind('>').map_or("", |last| &margin[..=last]);
    let lines: Vec<_> = lines.iter().map(|line| line.strip_prefix(quotes).unwrap_or(line)).collect();
    let depth = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let depths = lines.iter().filter(|line| !line.trim().is_empty()).map(|line| depth(line));
    let common = depths.fold(margin.len() - quotes.len(), usize::min);
    lines.iter().map(|line| line[common.min(depth(line))..].to_owned()).collect()
}

/// Katacoda's editor wrote such a block to a file on a click.
fn write_file(code: &mut Code, file: &str, append: bool) {
    let mut word = "EOF".to_owned();
    while code.lines.contains(&word) {
        word.push('_');
    }
    let file = crate::import::text::shell_word(file.trim_start_matches("~/"));
    let path = if file.trim_start_matches('\'').starts_with('/') { file } else { format!("~/{file}") };
    code.lines.insert(0, format!("cat {}{path} <<'{word}'", if append { ">>" } else { ">" }));
    if path.matches('/').count() > 1 {
        code.lines.insert(0, format!("mkdir -p \"$(dirname {path})\""));
    }
    code.lines.push(word);
    code.action = Action::Run(Host::First);
}
