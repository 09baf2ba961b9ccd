//! Every relative link in the README and the docs leads to a file, and to a heading in it.

use std::fs;
use std::path::{Path, PathBuf};

use labyard_tests::repository;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// The anchors that GitHub gives a page's headings.
fn anchors(markdown: &str) -> Vec<String> {
    let (mut anchors, mut heading) = (Vec::new(), None);
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading = Some(String::new()),
            Event::Text(text) | Event::Code(text) => heading.iter_mut().for_each(|it| it.push_str(&text)),
            Event::End(TagEnd::Heading(_)) => {
                let mut anchor = heading.take().unwrap().to_lowercase().replace(' ', "-");
                anchor.retain(|character| character.is_alphanumeric() || "-_".contains(character));
                anchors.push(anchor);
            }
            _ => {}
        }
    }
    anchors
}

fn broken_links(page: &Path) -> Vec<String> {
    let resolves = |link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { page.to_owned() } else { page.parent().unwrap().join(file) };
        let has_anchor =
            || anchors(&fs::read_to_string(&target).unwrap_or_default()).iter().any(|it| it == anchor);
        target.exists() && (anchor.is_empty() || has_anchor())
    };
    let markdown = fs::read_to_string(page).unwrap();
    let links = Parser::new_ext(&markdown, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url.to_string()),
        _ => None,
    });
    links.filter(|link| !link.contains(':') && !resolves(link)).collect()
}

#[test]
fn every_relative_link_resolves() {
    let files = ["", "docs", "labs"].into_iter().flat_map(|it| fs::read_dir(repository().join(it)).unwrap());
    let pages =
        files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "md"));
    let broken: Vec<(Vec<String>, PathBuf)> =
        pages.map(|page| (broken_links(&page), page)).filter(|(links, _)| !links.is_empty()).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_missing_file_or_heading_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("a.md");
    fs::write(&page, "# Use `it`, now\n[a](a.md#use-it-now) [b](b.md) [c](#use) `[d](d.md)`").unwrap();
    assert_eq!(broken_links(&page), ["b.md", "#use"]);
}
