//! Rewrites the text between fences: inline code with its markers, HTML and images.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Captures;

use super::action::{Action, Marker};
use super::block::{Block, Code, indent, margin};
use super::html;
use super::images::Images;
use crate::import::reader::Reader;
use crate::import::text::{Text, group, one_line};

/// Noncharacters, which Unicode keeps for a program's own use. This one stands for inline code that a click runs.
const COMMAND: char = '\u{fdd1}';
/// Elements nest no deeper, which bounds the work of rewriting them.
const DEPTH: usize = 32;
const TOKEN: &str = concat!(
    r"\\[[:punct:]]|(?<ticks>`+)|(?<comment><!--)|(?<braces>\{\{)",
    r#"|<(?<end>/?)(?<tag>[A-Za-z][A-Za-z0-9]*)(?<attributes>\s(?:"[^"]*"|[^<>"])*)?/?>"#,
    r#"|!\[(?<alt>[^\]]*)\]\(\s*(?:<(?<quoted>[^>\n]*)>|(?<url>(?:[^\s()]|\([^\s()]*\)| +[^\s()"'=])+))(?: +=[0-9x]+)?(?<title>\s+(?:"[^"]*"|'[^']*'))?\s*\)"#,
    r"|(?m:^)(?<label> {0,3}\[[^\]\n]+\]: *)(?<defined>\S+\.(?i:png|jpe?g|gif|webp|svg))\b",
    r"|\]\((?<link>[^\s():#]+)(?:#[^\s()]*)?\)",
);

/// Inline code that a click runs. In a lab only a fence can be run.
struct Command {
    span: String,
    code: String,
    action: Action,
}

/// An element whose end tag has not come yet.
struct Open {
    name: String,
    attributes: String,
    /// Where its start tag is in the output.
    tag: Range<usize>,
    offset: usize,
}

struct Rewriter<'a, 'b> {
    text: &'a Text,
    to_root: &'a str,
    images: &'a mut Images,
    reader: &'a mut Reader<'b>,
    output: String,
    commands: Vec<Command>,
    open: Vec<Open>,
}

pub(super) fn convert(
    text: &Text,
    to_root: &str,
    images: &mut Images,
    reader: &mut Reader<'_>,
) -> Vec<Block> {
    let text = &text.with(text.content.replace(COMMAND, ""));
    let mut rewriter = Rewriter {
        text,
        to_root,
        images,
        reader,
        output: String::new(),
        commands: Vec::new(),
        open: Vec::new(),
    };
    let literal = indented_code(&text.content);
    let mut at = 0;
    while let Some((token, whole)) = pattern!(TOKEN)
        .captures_at(&text.content, at)
        .and_then(|token| token.get(0).map(|whole| (token, whole)))
    {
        rewriter.output.push_str(&text.content[at..whole.start()]);
        let is_literal =
            token.name("ticks").is_none() && literal.iter().any(|code| code.contains(&whole.start()));
        at = (!is_literal).then(|| rewriter.rewrite(&token, whole.range())).flatten().unwrap_or_else(|| {
            rewriter.output.push_str(whole.as_str());
            whole.end()
        });
    }
    rewriter.output.push_str(&text.content[at..]);
    let mut output = rewriter.output;
    if output != text.content {
        output = pattern!(r"\n(?:[ \t]*\n){2,}").replace_all(&output, "\n\n").into();
    }
    // Alone on its line, a tag such as <name> would take the lines below it, and any fence, for HTML.
    let lone = pattern!(r"(?m)^([ >]{0,3})(</?([A-Za-z][A-Za-z0-9-]*)(?:\s[^<>\n]*)?/?> *)$");
    let output = lone.replace_all(&output, |tag: &Captures<'_>| match is_allowed(&tag[3].to_lowercase()) {
        true => tag[0].to_owned(),
        false => format!("{}\\{}", &tag[1], &tag[2]),
    });
    with_fences(&output, rewriter.commands)
}

fn is_allowed(tag: &str) -> bool {
    matches!(tag, "details" | "summary" | "br")
}

/// Text that starts indented continues a list from before the last fence, and is not code.
fn indented_code(text: &str) -> Vec<Range<usize>> {
    if text.trim_start_matches('\n').starts_with([' ', '\t']) {
        return Vec::new();
    }
    let is_code = |event: &Event<'_>| matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)));
    Parser::new(text).into_offset_iter().filter(|(event, _)| is_code(event)).map(|(_, range)| range).collect()
}

impl Rewriter<'_, '_> {
    /// Writes what a token becomes, and gives where to go on. None leaves it as it is.
    fn rewrite(&mut self, token: &Captures<'_>, range: Range<usize>) -> Option<usize> {
        let (text, has) = (self.text, |name| token.name(name).is_some());
        let place = text.place(range.start);
        let rest = &text.content[range.start..];
        if has("ticks") {
            self.code(range)
        } else if has("tag") {
            self.tag(token, range)
        } else if has("comment") {
            let end = range.start + rest.find("-->")? + "-->".len();
            self.reader.notes.changed(&place, "a comment is dropped, since a lab would show it");
            Some(end)
        } else if has("braces") {
            let marker = Marker::starting(rest)
                .filter(|marker| pattern!(r"^\{\{ *(?:exec|copy)").is_match(marker.text))?;
            self.reader.notes.warn(&place, format!("{} follows no code, and is dropped", marker.text));
            Some(range.start + marker.text.len())
        } else if has("alt") {
            let url = [group(token, "quoted"), group(token, "url")].concat();
            self.image(group(token, "alt"), &url, group(token, "title"), range.start);
            Some(range.end)
        } else if has("defined") && !group(token, "defined").contains(':') {
            let path = self.images.copy(group(token, "defined"), text, range.start, self.reader)?;
            self.output.extend([group(token, "label"), self.to_root, &path]);
            Some(range.end)
        } else {
            let link = token.name("link")?.as_str();
            self.reader.notes.warn(&place, format!("the link to {link} leads nowhere; give it a whole URL"));
            None
        }
    }

    fn code(&mut self, opening: Range<usize>) -> Option<usize> {
        let content = &self.text.content;
        let rest = &content[opening.end..];
        let closing = pattern!("`+").find_iter(rest).find(|ticks| ticks.len() == opening.len())?;
        let (code, end) = (&rest[..closing.start()], opening.end + closing.end());
        let marker = Marker::starting(&content[end..]);
        // Only Katacoda lets inline code hold a blank line, and only code that has a marker does so.
        let starts_line = content[..opening.start].ends_with('\n') || opening.start == 0;
        if pattern!(r"\n[ \t]*\n").is_match(code) && !(marker.is_some() && starts_line) {
            return None;
        }
        let span = &content[opening.start..end];
        let action =
            marker.as_ref().map(|marker| marker.action(true, &self.text.place(end), &mut self.reader.notes));
        match action {
            Some(action) if action != Action::Copy || code.trim().contains('\n') => {
                // In a table, a pipe must be escaped even in code.
                let line = content[..opening.start].rsplit('\n').next().unwrap_or_default();
                let is_in_table = line[margin(line).len()..].starts_with('|');
                let code = if is_in_table { code.trim().replace(r"\|", "|") } else { code.trim().to_owned() };
                self.commands.push(Command { span: one_line(span), code, action });
                self.output.push(COMMAND);
            }
            _ => self.output.push_str(span),
        }
        Some(end + marker.map_or(0, |marker| marker.text.len()))
    }

    fn tag(&mut self, token: &Captures<'_>, range: Range<usize>) -> Option<usize> {
        let (name, attributes) = (group(token, "tag").to_lowercase(), group(token, "attributes"));
        let (is_end, place) = (!group(token, "end").is_empty(), self.text.place(range.start));
        let mut end = range.end;
        match name.as_str() {
            "script" | "style" if !is_end => {
                let rest = &self.text.content[end..];
                end += pattern!(r"(?i)</(?:script|style) *>").find(rest)?.end();
                match name.as_str() {
                    "script" => {
                        self.reader.notes.left_out(&place, "a <script>, which a lab's page does not run")
                    }
                    _ => self.reader.notes.changed(&place, "a <style> is dropped: the page has its own"),
                }
                return Some(end);
            }
            "img" if is_end => return Some(end),
            "img" => {
                let alt = html::attribute(attributes, "alt").unwrap_or_default().replace(['[', ']'], "");
                self.image(&one_line(&alt), &html::attribute(attributes, "src")?, "", range.start);
                if ["width", "height", "style"].iter().any(|size| html::attribute(attributes, size).is_some())
                {
                    self.reader.notes.changed(&place, "the image's size is dropped: it is as wide as fits");
                }
            }
            "hr" => self.paragraph("---\n\n", &mut end),
            "p" | "div" | "center" => self.paragraph("", &mut end),
            // Within a sentence, each is more likely a placeholder.
            "section" | "article" | "figure" | "figcaption"
                if is_end || self.output.rsplit('\n').next().is_some_and(|line| line.trim().is_empty()) =>
            {
                self.paragraph("", &mut end)
            }
            _ if is_end => return self.close(&name).map(|()| end),
            _ if html::is_paired(&name) && self.open.len() < DEPTH => {
                let tag = self.output.len()..self.output.len() + range.len();
                self.open.push(Open { name, attributes: attributes.to_owned(), tag, offset: range.start });
                return None;
            }
            _ => return None,
        }
        if !is_end {
            self.reader.notes.changed(&place, format!("<{name}> became Markdown"));
        }
        Some(end)
    }

    fn close(&mut self, name: &str) -> Option<()> {
        let depth = self.open.iter().rposition(|open| open.name == name)?;
        let open = self.open.drain(depth..).next()?;
        let content = self.output.split_off(open.tag.end);
        self.output.truncate(open.tag.start);
        let parent = self.open.last().map(|parent| parent.name.as_str());
        self.output.push_str(&html::element(name, &open.attributes, &content, parent));
        self.reader.notes.changed(&self.text.place(open.offset), format!("<{name}> became Markdown"));
        Some(())
    }

    /// Ends a paragraph. The indentation of HTML must go with it, or what follows would be code.
    fn paragraph(&mut self, between: &str, end: &mut usize) {
        self.output.truncate(self.output.trim_end_matches([' ', '\t']).len());
        self.output.extend(["\n\n", between]);
        *end = self.text.content.len() - self.text.content[*end..].trim_start().len();
    }

    fn image(&mut self, alt: &str, url: &str, title: &str, offset: usize) {
        let place = self.text.place(offset);
        let target = if url.starts_with("https://") {
            Some(html::destination(url))
        } else if let Some(address) = url.strip_prefix("http://").or(url.strip_prefix("//")) {
            self.reader
                .notes
                .changed(&place, format!("the image {url} is fetched by https, as a lab's page requires"));
            Some(html::destination(&format!("https://{address}")))
        } else if url.starts_with("data:") {
            self.reader.notes.left_out(&place, "an image in a data: URL; save it as a file");
            None
        } else {
            self.images
                .copy(url, self.text, offset, self.reader)
                .map(|path| format!("{}{path}", self.to_root))
        };
        self.output
            .push_str(&target.map_or_else(|| alt.to_owned(), |target| format!("![{alt}]({target}{title})")));
    }
}

/// Gives each command a fence: in its place if it stands apart, or else after the sentence that holds it.
fn with_fences(text: &str, commands: Vec<Command>) -> Vec<Block> {
    let (mut blocks, mut waiting, mut commands) = (Vec::new(), Vec::new(), commands.into_iter());
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        let margin = margin(line);
        let body = &line[margin.len()..];
        let lead =
            body.trim_end().trim_end_matches("<br>").trim_end().strip_suffix(COMMAND).map(str::trim_end);
        let apart = lead.filter(|lead| lead.is_empty() || lead.ends_with(':'));
        let mut written = String::new();
        for character in apart.unwrap_or(body).chars() {
            match (character == COMMAND).then(|| commands.next()).flatten() {
                Some(command) => {
                    written.push_str(&command.span);
                    waiting.push(command.fence(indent(margin)));
                }
                None => written.push(character),
            }
        }
        if apart != Some("") {
            blocks.push(Block::Prose(format!("{margin}{written}\n")));
        }
        let own_margin = if apart == Some("") { margin.to_owned() } else { indent(margin) };
        waiting.extend(apart.and_then(|_| commands.next()).map(|command| command.fence(own_margin)));
        let next = lines.peek().copied().unwrap_or_default();
        let is_in_table = body.starts_with('|') && next.contains('|');
        let ends_sentence =
            lead.is_some() || body.starts_with('#') || body.trim_end().ends_with(['.', ':', '!', '?']);
        let ends_block = pattern!(r"^[ \t>]*(?:$|[-+*] |[0-9]+[.)] |[#<\u{fdd1}])").is_match(next);
        if !is_in_table && (ends_sentence || ends_block) {
            blocks.append(&mut waiting);
        }
    }
    blocks.append(&mut waiting);
    blocks
}

impl Command {
    fn fence(self, margin: String) -> Block {
        let indent = indent(&margin);
        let lines =
            self.code.lines().map(|line| line.strip_prefix(&indent).unwrap_or(line).to_owned()).collect();
        Block::Code(Code { margin, action: self.action, lines, ..Code::default() })
    }
}
