//! Rewrites a scenario's Markdown as a lab's.
//!
//! A fence that ends in `{{exec}}` is not closed in CommonMark, so no parser can read the original. `fences` cuts it
//! into blocks line by line, `prose` and `html` rewrite what is between the fences, and `block` writes them out.

mod action;
mod block;
mod fences;
mod html;
mod images;
mod prose;
pub(super) mod quiz;

use std::collections::HashSet;

use self::block::Block;
pub(super) use self::block::run_fence;
use self::fences::Piece;
pub(super) use self::images::Images;
use super::notes::Notes;
use super::ports;
use super::reader::Reader;
use super::text::Text;

/// `to_root` leads from the new text's folder to the lab's, such as `../../`.
pub(super) fn convert(text: &Text, to_root: &str, images: &mut Images, reader: &mut Reader<'_>) -> String {
    let text = ports::in_markdown(text, &prose_lines(text), &mut reader.notes);
    let mut blocks = Vec::new();
    for piece in fences::split(&text, &mut reader.notes) {
        match piece {
            Piece::Code(code) => blocks.push(Block::Code(code)),
            Piece::Prose(text) => blocks.extend(prose::convert(&text, to_root, images, reader)),
        }
    }
    block::write(blocks)
}

/// The numbers of the lines that are in no fence.
fn prose_lines(text: &Text) -> HashSet<usize> {
    let mut lines = HashSet::new();
    for piece in fences::split(text, &mut Notes::default()) {
        if let Piece::Prose(prose) = piece {
            lines.extend((0..prose.content.lines().count()).map(|index| prose.line(index).line));
        }
    }
    lines
}

/// The heading on a text's first line, if no later one is its equal, and the text after it.
pub(super) fn heading(markdown: &str) -> Option<(String, &str)> {
    let top = pattern!(r"^(?:\s|<br */?>)*(#{1,6}) +(.+?)[ #]*\n").captures(markdown)?;
    let rest = &markdown[top.get(0)?.end()..];
    let is_peer = |event| match event {
        pulldown_cmark::Event::Start(pulldown_cmark::Tag::Heading { level, .. }) => {
            level as usize <= top[1].len()
        }
        _ => false,
    };
    let title = pattern!(r"!?\[([^\]]*)\]\([^)]*\)|\*\*|`").replace_all(&top[2], "$1").trim().to_owned();
    (!title.is_empty() && !pulldown_cmark::Parser::new(rest).any(is_peer))
        .then(|| (title, rest.trim_start_matches('\n')))
}
