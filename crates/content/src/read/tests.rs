use std::os::unix::fs::{PermissionsExt, symlink};

use labyard_api::{Blob, Lab};
use tempfile::TempDir;

use super::*;
use crate::{Manifest, compile};

/// A lab of one page. `more` is added to lab.yaml from its line 3.
fn lab(more: &str, files: &[(&str, &str)]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    let outline = format!("name: demo\ntitle: Demo\n{more}\nsteps: [{{id: one, title: One}}]\n");
    for (path, text) in [("lab.yaml", &*outline), ("steps/one/task.md", "Read")].iter().chain(files) {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    root
}

fn compiled(root: &TempDir) -> Result<Manifest> {
    compile(&Folder::read(root.path())?)
}

fn relative(root: &TempDir, text: impl ToString) -> String {
    text.to_string().replace(&format!("{}/", root.path().display()), "")
}

fn refusal(root: &TempDir) -> String {
    relative(root, compiled(root).unwrap_err())
}

fn warnings(root: &TempDir) -> Vec<String> {
    compiled(root).unwrap().warnings.iter().map(|warning| relative(root, warning)).collect()
}

fn bytes(manifest: &Manifest, blob: &Blob) -> Vec<u8> {
    let part = |name| manifest.config_maps.iter().find(|part| part.metadata.name.as_ref() == Some(name));
    let bytes: Vec<u8> =
        blob.parts.iter().flat_map(|name| Blob::content(part(name).unwrap()).unwrap()).copied().collect();
    assert!(blob.matches(&bytes));
    bytes
}

const ALL: &str = "files: [{from: ., to: /root}]";

#[test]
fn the_archive_holds_what_is_copied_and_nothing_of_the_authors_disk() {
    let files = [("assets/app/.env", "A=1"), ("assets/app/run", "#!/bin/sh\n"), ("assets/unused", "")];
    let root = lab("files: [{from: app/, to: /srv/app}]", &files);
    std::fs::create_dir(root.path().join("assets/app/empty")).unwrap();
    symlink(".env", root.path().join("assets/app/linked")).unwrap();
    let manifest = compiled(&root).unwrap();
    let archive = bytes(&manifest, &manifest.document.typed::<Lab>().unwrap().spec.assets.unwrap());
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&archive[..]));
    let listed = archive.entries().unwrap().map(Result::unwrap).map(|entry| {
        format!("{} {:o} {}", entry.path().unwrap().display(), entry.header().mode().unwrap(), entry.size())
    });
    let expected = ["app 755 0", "app/.env 644 3", "app/empty 755 0", "app/linked 644 3", "app/run 755 10"];
    assert_eq!(listed.collect::<Vec<_>>(), expected);
    assert_eq!(
        warnings(&root),
        ["assets/unused:1: this is left out of the lab, as no entry of `files:` copies it"]
    );

    let file = File::open(root.path().join("assets/app/.env")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    file.set_permissions(std::fs::Permissions::from_mode(0o700)).unwrap();
    assert_eq!(compiled(&root).unwrap().document.value, manifest.document.value);
}

#[test]
fn a_script_among_the_assets_that_an_editor_has_spoilt_is_named() {
    let files =
        [("assets/a", "\u{feff}#!/bin/sh\n"), ("assets/b", "#!/bin/sh\r\n"), ("assets/c", "\u{feff}x\r\n")];
    let expected = [("a", "a byte order mark"), ("b", "CRLF")].map(|(name, cause)| {
        format!("assets/{name}:1: assets are copied as they are, and {cause} keeps this script from running")
    });
    assert_eq!(warnings(&lab(ALL, &files)), expected);
}

#[test]
fn a_bad_entry_of_files_is_refused_by_name() {
    let files = [("assets/a", ""), ("assets/b", ""), ("assets/tree/a", "")];
    for (entries, message) in [
        ("{from: ../lab.yaml, to: /x}", "\"../lab.yaml\" leaves assets/"),
        ("{from: /etc/hostname, to: /x}", "\"/etc/hostname\" leaves assets/"),
        ("{from: c, to: /x}", "there is nothing at assets/c"),
        ("{from: a, to: x}", "\"x\" must be an absolute path"),
        ("{from: a, to: /root/../x}", "must be an absolute path without `..`"),
        ("{from: a, to: /root/}", "give the file's whole path"),
        ("{from: a, to: /x, mode: rwx}", "\"rwx\" is not an octal mode"),
        ("{from: a, to: /x, mode: 755}", "put it in quotes"),
        ("{from: a}", "missing field `to`"),
        ("{from: a, to: /x}, {from: b, to: //x}", "assets/a and assets/b both go to /x"),
        ("{from: tree, to: /x}, {from: b, to: /x/a}", "assets/tree/a and assets/b both go to /x/a"),
        (
            "{from: a, to: /x}, {from: tree, to: /x/y}",
            "assets/a goes to /x, where assets/tree/a needs a folder",
        ),
        (
            "{from: tree, to: /x/y}, {from: a, to: /x}",
            "assets/a goes to /x, where assets/tree/a needs a folder",
        ),
    ] {
        let refusal = refusal(&lab(&format!("files: [{entries}]"), &files));
        assert!(refusal.starts_with("lab.yaml:3: ") && refusal.contains(message), "{refusal}");
    }
    compiled(&lab("files: [{from: tree, to: /x}, {from: tree/a, to: /x/a, mode: 0600}]", &files)).unwrap();
}

#[test]
fn a_link_that_leaves_the_folder_or_leads_nowhere_is_refused_by_name() {
    let outside = lab("", &[("a.png", "")]);
    for (link, target, message) in [
        ("assets/link", outside.path().join("a.png"), "assets/link leaves the lab's folder"),
        ("assets/link", outside.path().to_owned(), "assets/link leaves the lab's folder"),
        ("assets/link", "..".into(), "assets/link links to a folder that it is in"),
        ("assets/link", "gone".into(), "cannot read assets/link"),
        ("pictures", outside.path().to_owned(), "pictures/a.png leaves the lab's folder"),
    ] {
        let root = lab(ALL, &[("assets/a", ""), ("intro.md", "![](pictures/a.png)")]);
        symlink(target, root.path().join(link)).unwrap();
        assert!(refusal(&root).starts_with(message), "{}", refusal(&root));
    }
}

#[test]
fn assets_and_images_share_one_limit_and_are_measured_before_they_are_read() {
    let root = lab(ALL, &[("assets/big", ""), ("intro.md", "![](a.png)"), ("a.png", "12")]);
    let resize = |size| File::create(root.path().join("assets/big")).unwrap().set_len(size).unwrap();
    resize(limits::ASSET_BYTES as u64 - 2);
    Folder::read(root.path()).unwrap();
    for size in [limits::ASSET_BYTES as u64 - 1, 1 << 40] {
        resize(size);
        assert!(refusal(&root).contains("(16 MiB); the largest is assets/big"), "{}", refusal(&root));
    }
}

#[test]
fn images_are_found_from_the_text_that_names_them_and_stored_once() {
    let outline = "name: demo\ntitle: Demo\ntranslations: [{language: ja}]\n\
                   steps: [{id: one, title: One, quiz: {choices: ['![](c.gif)', b], answer: [1]}}]";
    let root = lab(
        "",
        &[
            ("lab.yaml", outline),
            ("finish.ja.md", "![](art/a%20b.svg)"),
            ("steps/one/hint.md", "![](../../art/a%20b.svg) ![](./b.PNG) ![](https://example.com/x.png)"),
            ("art/a b.svg", "A"),
            ("steps/one/b.PNG", "B"),
            ("steps/one/c.gif", "B"),
        ],
    );
    let manifest = compiled(&root).unwrap();
    let images = manifest.document.typed::<Lab>().unwrap().spec.images;
    let images: Vec<_> =
        images.iter().map(|image| (&*image.path, bytes(&manifest, &image.blob)[0])).collect();
    assert_eq!(images, [("art/a b.svg", b'A'), ("steps/one/b.PNG", b'B'), ("steps/one/c.gif", b'B')]);
    assert_eq!((manifest.config_maps.len(), manifest.warnings), (2, vec![]));
}

#[test]
fn what_is_left_out_is_named_and_the_lab_is_the_same_without_it() {
    let task = ("steps/one/task.md", "Read\n\n![](gone.png)\n![](check.txt)\n![](../../../a.png)");
    let strays = ["README.md", "assets/a", "notes/a/b", "steps/one/chek.sh", "steps/one/notes.txt"];
    let mut files = strays.map(|path| (path, "")).to_vec();
    files.extend([task, ("steps/one/wrong/a.sh", ""), ("tests/cheats.yaml", "{}")]);
    let root = lab("", &files);
    let expected = [
        "assets/:1: this is left out of the lab; name it under `files:`",
        "lab.yaml:4: step `one` has wrong answers but no check.sh",
        "notes/:1: this is left out",
        "steps/one/chek.sh:1: this is left out",
        "steps/one/notes.txt:1: this is left out",
        "steps/one/task.md:3: the image \"gone.png\" is missing",
        "steps/one/task.md:4: the image \"check.txt\" is not shown",
        "steps/one/task.md:5: the image \"../../../a.png\" is outside",
    ];
    let warnings = warnings(&root);
    assert_eq!(warnings.len(), expected.len(), "{warnings:#?}");
    assert!(warnings.iter().zip(expected).all(|(found, start)| found.starts_with(start)), "{warnings:#?}");
    assert_eq!(compiled(&root).unwrap().document.value, compiled(&lab("", &[task])).unwrap().document.value);
    assert_eq!(Folder::read(root.path()).unwrap().get("tests/cheats.yaml"), Some("{}"));
}

#[test]
fn only_a_verify_script_in_bash_has_to_parse_as_bash() {
    let verify = |program| compiled(&lab("", &[("steps/one/verify.sh", program)])).is_ok();
    assert!(verify("#!/usr/bin/python3\nprint(1)"));
    assert!(!verify("#!/bin/bash -e\nprint(1)") && !verify("print(1)"));
}
