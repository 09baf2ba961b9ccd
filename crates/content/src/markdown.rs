//! Renders a lab's Markdown for the learner's page.

use std::collections::HashSet;

use ammonia::UrlRelative;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// Sanitised HTML: it holds no script, and links only to absolute http, https and mailto URLs.
pub fn to_html(markdown: &str) -> String {
    let parser = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    // HTML is shown as it was typed, which also keeps a placeholder such as <name> from vanishing.
    let events = parser.map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        other => other,
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    ammonia::Builder::default()
        .url_schemes(HashSet::from(["http", "https", "mailto"]))
        .url_relative(UrlRelative::Deny)
        .set_tag_attribute_value("a", "target", "_blank")
        .add_allowed_classes("code", ["language-sh", "language-bash", "language-shell"])
        .clean(&html)
        .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_never_becomes_anything_that_acts() {
        for (markdown, expected) in [
            ("<script>alert(1)</script>", "<pre><code>&lt;script&gt;alert(1)&lt;/script&gt;</code></pre>"),
            ("a <img src=x onerror=y>", "<p>a &lt;img src=x onerror=y&gt;</p>"),
            ("```sh\nls\n```", "<pre><code class=\"language-sh\">ls\n</code></pre>"),
        ] {
            assert_eq!(to_html(markdown).trim(), expected);
        }
        for markdown in ["[a](javascript:alert(1))", "[a](#other-link)", "![a](/v1/x)", "<data:text/html,a>"]
        {
            let html = to_html(markdown);
            assert!(!html.contains("href") && !html.contains("src"), "{html}");
        }
        let link = to_html("[a](https://example.com)");
        assert!(link.contains("href=\"https://example.com\"") && link.contains("noreferrer"), "{link}");
    }
}
