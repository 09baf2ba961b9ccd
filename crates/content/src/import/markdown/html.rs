//! Markdown for the HTML tags that a lab's page would show as text.

use crate::import::text::one_line;

/// Tags that mean something only in pairs. Alone, `<table>` or `<code>` is more likely a placeholder.
const PAIRED: &str = "a b strong i em s del strike code kbd tt samp h1 h2 h3 h4 h5 h6 ul ol li blockquote table thead \
                      tbody tr th td span font u ins small big sub sup mark abbr iframe video audio picture pre";

pub(super) fn is_paired(name: &str) -> bool {
    PAIRED.split_whitespace().any(|known| known == name)
}

/// The Markdown for an element whose content is Markdown already.
pub(super) fn element(name: &str, attributes: &str, content: &str, parent: Option<&str>) -> String {
    let inner = content.trim();
    let around = |mark: &str| match content.split_once(inner) {
        Some((before, after)) if !inner.is_empty() => format!("{before}{mark}{inner}{mark}{after}"),
        _ => content.to_owned(),
    };
    let link = |key, label: &str| match attribute(attributes, key) {
        Some(url) => format!("[{}]({})", if label.is_empty() { &url } else { label }, destination(&url)),
        None => content.to_owned(),
    };
    match name {
        "b" | "strong" => around("**"),
        "i" | "em" => around("*"),
        "s" | "del" | "strike" => around("~~"),
        "code" | "kbd" | "tt" | "samp" | "pre" if !inner.is_empty() && !inner.contains('`') => {
            format!("`{}`", unescape(inner))
        }
        "a" => link("href", &one_line(inner)),
        "iframe" | "video" | "audio" => link("src", ""),
        "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => {
            format!("\n\n{} {}\n\n", "#".repeat(name[1..].parse().unwrap_or(1)), one_line(inner))
        }
        "li" => {
            let marker = if parent == Some("ol") { "1." } else { "-" };
            let lines: Vec<_> = inner.lines().filter(|line| !line.trim().is_empty()).collect();
            format!("\n{marker} {}\n", lines.join("\n   "))
        }
        "ul" | "ol" => {
            let lines: Vec<_> = inner.lines().filter(|line| !line.trim().is_empty()).collect();
            format!("\n\n{}\n\n", lines.join("\n"))
        }
        "blockquote" => {
            format!("\n\n> {}\n\n", inner.lines().map(str::trim).collect::<Vec<_>>().join("\n> "))
        }
        "th" | "td" => format!(" {} |", one_line(inner).replace('|', r"\|")),
        "tr" => format!("\n| {}\n", one_line(inner)),
        "table" => {
            let mut rows: Vec<_> = inner.lines().map(str::trim).filter(|row| !row.is_empty()).collect();
            let rule = "|---".repeat(rows.first().map_or(0, |row| row.matches(" |").count())) + "|";
            rows.insert(rows.len().min(1), &rule);
            format!("\n\n{}\n\n", rows.join("\n"))
        }
        _ => content.to_owned(),
    }
}

/// A URL as the target of a Markdown link.
pub(super) fn destination(url: &str) -> String {
    one_line(url).replace(' ', "%20").replace('(', "%28").replace(')', "%29")
}

pub(super) fn attribute(attributes: &str, name: &str) -> Option<String> {
    let pair = pattern!(r#"([A-Za-z-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+))"#);
    let found = pair.captures_iter(attributes).find(|found| found[1].eq_ignore_ascii_case(name))?;
    found.iter().skip(2).flatten().next().map(|value| unescape(value.as_str()))
}

/// Lets the Markdown parser read each entity, since it knows them all.
pub(super) fn unescape(text: &str) -> String {
    let decode = |entity: &regex::Captures<'_>| {
        let text = pulldown_cmark::Parser::new(&entity[0]).filter_map(|event| match event {
            pulldown_cmark::Event::Text(text) => Some(text.into_string()),
            _ => None,
        });
        text.collect::<String>()
    };
    pattern!("&#?[A-Za-z0-9]+;").replace_all(text, decode).into()
}
