//! A lab's text as the learner's page shows it: in one language, and as HTML that cannot act.

use std::collections::HashSet;

use ammonia::UrlRelative;
use labyard_api::{LabSpec, Language, Translation};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::wire::{LabText, StepText};

/// `wanted` is a list of language tags with commas between them, the best first.
pub fn lab_text(lab: &LabSpec, wanted: &str) -> LabText {
    let original = language(lab);
    let translations = lab.translations.iter().map(|translation| translation.language.to_string());
    let languages = std::iter::once(original.to_owned()).chain(translations).collect();
    let translation = choose(lab, wanted);
    let lab = translation.map_or_else(|| lab.clone(), |translation| lab.translated(translation));
    let steps = lab.steps.iter().map(|step| StepText {
        id: step.id.to_string(),
        title: step.title.clone(),
        task: html(&step.task),
        hint: step.hint.as_deref().map(html),
    });
    LabText {
        language: language(&lab).to_owned(),
        languages,
        note: translation.and_then(|translation| translation.note.clone()),
        intro: lab.intro.as_deref().map(html),
        steps: steps.collect(),
        title: lab.title,
    }
}

fn language(lab: &LabSpec) -> &str {
    lab.language.as_ref().map_or("en", Language::as_str)
}

/// The translation that suits the reader best, unless the original does.
pub fn choose<'a>(lab: &'a LabSpec, wanted: &str) -> Option<&'a Translation> {
    let translations = lab.translations.iter().map(|text| (text.language.as_str(), Some(text)));
    let offers: Vec<_> = std::iter::once((language(lab), None)).chain(translations).collect();
    let primary = |tag: &str| tag.split('-').next().unwrap_or(tag).to_ascii_lowercase();
    let best = wanted.split(',').map(str::trim).find_map(|tag| {
        let exact = offers.iter().find(|(offer, _)| offer.eq_ignore_ascii_case(tag));
        exact.or_else(|| offers.iter().find(|(offer, _)| primary(offer) == primary(tag)))
    });
    best?.1
}

fn html(markdown: &str) -> String {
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
    use serde_json::json;

    use super::*;

    #[test]
    fn markdown_never_becomes_anything_that_acts() {
        for (markdown, expected) in [
            ("<script>alert(1)</script>", "<pre><code>&lt;script&gt;alert(1)&lt;/script&gt;</code></pre>"),
            ("a <img src=x onerror=y>", "<p>a &lt;img src=x onerror=y&gt;</p>"),
            ("```sh\nls\n```", "<pre><code class=\"language-sh\">ls\n</code></pre>"),
        ] {
            assert_eq!(html(markdown).trim(), expected);
        }
        for markdown in ["[a](javascript:alert(1))", "[a](#other-link)", "![a](/v1/x)", "<data:text/html,a>"]
        {
            let html = html(markdown);
            assert!(!html.contains("href") && !html.contains("src"), "{html}");
        }
        let link = html("[a](https://example.com)");
        assert!(link.contains("href=\"https://example.com\"") && link.contains("noreferrer"), "{link}");
    }

    #[test]
    fn the_first_wanted_language_that_the_lab_has_is_chosen() {
        let translations = ["ja", "pt-PT", "pt-BR"].map(|language| json!({"language": language}));
        let lab = serde_json::from_value(json!({"translations": translations})).unwrap();
        for (wanted, chosen) in
            [("fr, ja-JP, en", "ja"), ("en-GB,ja", "en"), ("pt-br", "pt-BR"), ("pt", "pt-PT"), ("", "en")]
        {
            assert_eq!(lab_text(&lab, wanted).language, chosen, "{wanted}");
        }
    }
}
