//! `lab import` on real folders. The conversion has its tests in `labyard_content`.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Output;

use serde_json::{Value, json};

use crate::{labyard, refused, succeeded};

const PNG: &[u8] = b"\x89PNG logo";

fn write(path: &Path, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

fn scenario(folder: &Path, image: &str, text: &str, assets: Value) {
    let details = json!({"steps": [{"title": "Look", "text": "look.md"}], "assets": {"host01": assets}});
    write(
        &folder.join("index.json"),
        json!({"title": "T", "details": details, "backend": {"imageid": image}}).to_string(),
    );
    write(&folder.join("look.md"), text);
}

fn import(home: &Path, dir: &str, out: &str) -> (Option<i32>, String) {
    let Output { status, stdout, .. } =
        labyard(home, &["lab", "import", dir, "--out", out]).output().unwrap();
    (status.code(), String::from_utf8(stdout).unwrap())
}

#[test]
fn a_bad_scenario_does_not_stop_a_tree_and_the_exit_code_is_that_of_the_worst() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    scenario(&home.join("repo/A_1/same"), "ubuntu", "`touch ran`{{exec}} \x1b[2J<b>a</b>", json!([]));
    write(&home.join("repo/A_1/same/assets/index.json"), "{");
    write(&home.join("repo/site/index.json"), "[]");
    assert_eq!(import(home, "repo", "whole").0, Some(0));
    scenario(&home.join("repo/b/same"), "java-\x1b[2J", "Text", json!([]));
    let (code, report) = import(home, "repo", "partial");
    assert!(
        code == Some(2) && report.contains("left out  repo/b/same/index.json:1: whatever the image"),
        "{report}"
    );
    assert!(!report.contains('\x1b'));

    write(&home.join("repo/a-broken/index.json"), "{\n\n,");
    let output = labyard(home, &["lab", "import", "repo", "--out", "labs", "-o", "json"]).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        (output.status.code(), [&report["complete"], &report["incomplete"], &report["failed"]]),
        (Some(1), [&json!(1); 3])
    );
    assert!(
        report["scenarios"][1]["error"].as_str().unwrap().starts_with("repo/a-broken/index.json:3: "),
        "{report}"
    );
    let note = &report["scenarios"][2]["notes"][0];
    assert_eq!(
        [&note["kind"], &note["file"], &note["line"]],
        [&json!("leftOut"), &json!("repo/b/same/index.json"), &json!(1)]
    );
    let labs = succeeded(labyard(home, &["render", "-f", "labs"]).output().unwrap());
    assert!(labs.contains("name: a-1-same") && labs.contains("name: b-same"), "{labs}");
    refused(labyard(home, &["lab", "import", "labs", "--out", "x"]).output().unwrap(), "holds no scenario");
}

#[test]
fn a_second_run_keeps_the_authors_edits() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    scenario(&home.join("one"), "ubuntu", "Old", json!([]));
    assert_eq!([(); 2].map(|()| import(home, "one", "My Lab").0), [Some(0); 2]);
    assert!(succeeded(labyard(home, &["render", "-f", "My Lab"]).output().unwrap()).contains("name: one"));
    let task = home.join("My Lab/steps/look/task.md");
    write(&task, "New\n");
    let (code, report) = import(home, "one", "My Lab");
    assert!(
        code == Some(1) && report.contains("steps/look/task.md is not what would be written"),
        "{report}"
    );
    assert_eq!(std::fs::read_to_string(task).unwrap(), "New\n");
}

#[test]
fn nothing_is_read_from_outside_the_tree_or_written_outside_out() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    for private in ["private/key.png", "repo/.git/config", "repo/assets/not-an-image.png"] {
        write(
            &home.join(private),
            if private.starts_with("private") { b"\x89PNG PRIVATE" } else { &b"PRIVATE"[..] },
        );
    }
    write(&home.join("repo/assets/logo.png"), PNG);
    symlink(home.join("private/key.png"), home.join("repo/assets/link.png")).unwrap();
    let text =
        "![](../assets/logo.png) ![](../assets/link.png) ![](../../private/key.png) ![](assets/file.png)";
    let files = ["**", "../../../private/key.png", "../../.git/config"];
    let one = home.join("repo/one");
    scenario(
        &one,
        "ubuntu",
        text,
        files.iter().map(|file| json!({"file": file, "target": "../../../x"})).collect(),
    );
    write(&one.join("assets/own"), "own");
    for (link, target) in [("file.png", "private/key.png"), ("folder", "private"), ("loop", "repo/one")] {
        symlink(home.join(target), one.join("assets").join(link)).unwrap();
    }
    symlink(home.join("private"), home.join("repo/linked")).unwrap();

    for (dir, lab) in [("repo", "tree/one"), ("repo/one", "alone")] {
        if dir == "repo/one" {
            write(&one.join("look.md"), format!("{text} ![](../assets/not-an-image.png)"));
        }
        let (code, report) = import(home, dir, lab.trim_end_matches("/one"));
        assert_eq!(code, Some(2), "{report}");
        for name in ["link.png", "key.png", "file.png", "asset folder", "asset config"] {
            assert!(report.contains(&format!("{name} is outside")), "{name}: {report}");
        }
        let held = |folder: &str| -> Vec<_> {
            home.join(lab)
                .join(folder)
                .read_dir()
                .unwrap()
                .map(|file| std::fs::read(file.unwrap().path()).unwrap())
                .collect()
        };
        assert_eq!((held("images"), held("assets")), (vec![PNG.to_vec()], vec![b"own".to_vec()]));
    }

    std::fs::create_dir_all(home.join("elsewhere")).unwrap();
    std::fs::create_dir_all(home.join("out")).unwrap();
    symlink(home.join("elsewhere"), home.join("out/one")).unwrap();
    assert_eq!(import(home, "repo", "out").0, Some(1));
    assert_eq!(home.join("elsewhere").read_dir().unwrap().count(), 0);
}
