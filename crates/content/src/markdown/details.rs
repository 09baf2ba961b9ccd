//! Turns the allowed tags into elements that nest properly, however they were written.

use pulldown_cmark::{Event, Tag, TagEnd};

use super::tag::Allowed;

/// A `details` ends with the list item or quotation that it began in, at the latest.
pub(super) fn balance<'a>(events: impl Iterator<Item = Event<'a>>) -> Vec<Event<'a>> {
    let mut writer = Writer::default();
    for event in events {
        writer.take(event);
    }
    writer.end_summary();
    writer.end_details(|_| true);
    writer.written
}

#[derive(Default)]
struct Writer<'a> {
    written: Vec<Event<'a>>,
    /// The open elements of Markdown's own, without paragraphs.
    parents: Vec<TagEnd>,
    details: Vec<Details>,
    paragraph: Paragraph,
    /// How much had been written when the open summary began.
    summary: Option<usize>,
}

struct Details {
    /// Its number of parents.
    depth: usize,
    has_summary: bool,
    /// Its end tag came inside a list or quotation, which has to end first.
    is_ending: bool,
}

/// A paragraph cannot hold a `details`, so it is cut there, and a part is written only if it has content.
#[derive(Default, PartialEq)]
enum Paragraph {
    #[default]
    Outside,
    Empty,
    Written,
}

impl<'a> Writer<'a> {
    fn take(&mut self, event: Event<'a>) {
        match event {
            Event::Start(Tag::Paragraph) => self.paragraph = Paragraph::Empty,
            Event::End(TagEnd::Paragraph) => {
                self.cut_paragraph();
                self.paragraph = Paragraph::Outside;
                if self.summary.is_some_and(|start| self.written.len() > start) {
                    self.end_summary();
                }
            }
            Event::Start(ref tag) => {
                if is_inline(tag.to_end()) {
                    self.begin_content();
                } else {
                    self.end_summary();
                }
                self.parents.push(tag.to_end());
                self.written.push(event);
            }
            Event::End(tag) => {
                let depth = self.parents.len();
                if !is_inline(tag) {
                    self.end_summary();
                    self.end_details(|details| details.depth == depth);
                }
                self.parents.pop();
                self.written.push(event);
                self.end_details(|details| details.is_ending && details.depth + 1 == depth);
            }
            // Other HTML is shown as it was typed, which also keeps a placeholder such as <name> from vanishing.
            Event::InlineHtml(text) => {
                if !Allowed::starting(&text).is_some_and(|tag| self.obey(tag)) {
                    self.take(Event::Text(text));
                }
            }
            Event::Text(ref text) if text.trim().is_empty() && self.awaits_content() => {}
            Event::Text(ref text) if text.is_empty() => {}
            Event::SoftBreak | Event::HardBreak if self.awaits_content() => {}
            Event::Rule => {
                self.end_summary();
                self.written.push(event);
            }
            _ => {
                self.begin_content();
                self.written.push(event);
            }
        }
    }

    /// False if the tag can mean nothing here.
    fn obey(&mut self, tag: Allowed) -> bool {
        let depth = self.parents.len();
        let holds_blocks = matches!(self.parents.last(), None | Some(TagEnd::Item | TagEnd::BlockQuote(_)));
        match tag {
            Allowed::Break => self.written.push(Event::InlineHtml("<br>".into())),
            Allowed::Details { open } if holds_blocks => {
                self.end_summary();
                self.cut_paragraph();
                self.html(if open { "<details open>" } else { "<details>" });
                self.details.push(Details { depth, has_summary: false, is_ending: false });
            }
            Allowed::Summary if holds_blocks => {
                let Some(details) = self.details.last_mut().filter(|d| d.depth == depth && !d.has_summary)
                else {
                    return false;
                };
                details.has_summary = true;
                self.cut_paragraph();
                self.html("<summary>");
                self.summary = Some(self.written.len());
            }
            Allowed::Details { .. } | Allowed::Summary => return false,
            Allowed::EndSummary if self.details.is_empty() => return false,
            Allowed::EndSummary if holds_blocks => self.end_summary(),
            Allowed::EndSummary => {}
            Allowed::EndDetails => {
                if let Some(details) = self.details.iter_mut().rfind(|details| !details.is_ending) {
                    details.is_ending = true;
                }
                self.end_details(|details| details.is_ending && details.depth == depth);
            }
        }
        true
    }

    fn awaits_content(&self) -> bool {
        self.summary.map_or(self.paragraph == Paragraph::Empty, |start| self.written.len() == start)
    }

    fn begin_content(&mut self) {
        if self.paragraph == Paragraph::Empty && self.summary.is_none() {
            self.written.push(Event::Start(Tag::Paragraph));
            self.paragraph = Paragraph::Written;
        }
    }

    fn cut_paragraph(&mut self) {
        if self.paragraph == Paragraph::Written {
            self.written.push(Event::End(TagEnd::Paragraph));
            self.paragraph = Paragraph::Empty;
        }
    }

    fn end_summary(&mut self) {
        if self.summary.take().is_some() {
            self.html("</summary>");
        }
    }

    fn end_details(&mut self, is_over: impl Fn(&Details) -> bool) {
        while self.details.pop_if(|details| is_over(details)).is_some() {
            self.end_summary();
            self.cut_paragraph();
            self.html("</details>");
        }
    }

    fn html(&mut self, html: &'static str) {
        self.written.push(Event::Html(html.into()));
    }
}

fn is_inline(tag: TagEnd) -> bool {
    matches!(tag, TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::Link | TagEnd::Image)
}
