//! Parses Markdown in which the allowed tags hide nothing.
//!
//! CommonMark reads no Markdown from a line that begins with a tag until the next blank line, and authors leave
//! those out. So such a tag gets a character in front, which makes it inline HTML, and blank lines around it. Only
//! the parser knows which lines are code, so both are added everywhere, and taken out of the text that it gives.

use pulldown_cmark::{CodeBlockKind, CowStr, Event, Options, Parser, Tag, TagEnd, TextMergeStream};

use super::tag::Allowed;

/// A noncharacter, which Unicode keeps for a program's own use.
const INLINE: char = '\u{fdd0}';
/// Ends an added blank line, in a pattern that nobody types.
const BLANK: &str = "\t \t\t  \t\t\t \t\n";

pub(super) fn prepare(markdown: &str) -> String {
    let mut source = String::new();
    let mut follows_tag = false;
    for line in markdown.trim_start_matches('\u{feff}').replace(INLINE, "").split_inclusive('\n') {
        let rest = line.trim_start_matches(|c: char| " \t>-+*.)".contains(c) || c.is_ascii_digit());
        let markers = &line[..line.len() - rest.len()];
        let tag =
            Allowed::starting(rest).filter(|_| markers.is_empty() || markers.ends_with([' ', '\t', '>']));
        let margin = &line[..line.len() - line.trim_start_matches([' ', '\t', '>']).len()];
        let is_boundary =
            margin == markers && matches!(tag, Some(Allowed::Details { .. } | Allowed::EndDetails));
        // After a blank line, a line that is indented this far would be code.
        if (is_boundary || follows_tag) && !margin.contains("    ") && !margin.contains('\t') {
            // The spaces are for a list or a fence to take its indentation from.
            source.extend([margin, "        ", BLANK]);
        }
        source.push_str(markers);
        source.extend(tag.map(|_| INLINE));
        source.push_str(rest);
        let last = rest.rfind('<').filter(|_| rest.trim_end().ends_with('>')).map(|at| &rest[at..]);
        follows_tag = match last.and_then(Allowed::starting) {
            Some(Allowed::EndSummary | Allowed::EndDetails) => tag.is_some(),
            Some(Allowed::Break) => last == Some(rest),
            _ => false,
        };
    }
    source
}

/// The events of a prepared text. The only HTML in them is inline.
pub(super) fn parse(source: &str) -> impl Iterator<Item = Event<'_>> {
    let parser = Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let events = parser.map(|event| match event {
        Event::Html(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        other => other,
    });
    TextMergeStream::new(events).map(|event| match event {
        Event::Text(text) => Event::Text(restore(&text)),
        Event::Code(text) => Event::Code(restore(&text)),
        Event::InlineHtml(text) => Event::InlineHtml(restore(&text)),
        other => other,
    })
}

fn restore(text: &str) -> CowStr<'static> {
    let lines = text.split_inclusive('\n').filter(|line| !line.ends_with(BLANK));
    lines.collect::<String>().replace(INLINE, "").into()
}
