//! What becomes of index.json: steps, names, assets and the machine.

use super::*;

#[test]
fn steps_get_readable_ids_and_titles() {
    let steps = json!([
        {"title": "Step 1: Let's mount the disk", "text": "a.md", "verify": "v.sh"},
        {"title": "Let's mount the disk", "text": "b.md", "hint": "b.md", "answer": "b.md"},
        {"text": "a.md"}, {"text": "03_make_a_user\\text.md"}, {"text": "step5.md"},
        {"title": "3 ways", "text": "empty.md"}, {"title": "ディスク", "text": "gone.md", "verify": "gone.sh"},
        {"title": "Copy every one of these large files to the other disk"},
    ]);
    let files = [
        ("a.md", "## Let's mount the disk\n\nDo"),
        ("b.md", "B"),
        ("v.sh", "test -d /mnt"),
        ("empty.md", " \n"),
        ("step5.md", "# a\n# b"),
    ];
    let lab = import(scenario(json!({"steps": steps, "finish": {"text": "b.md"}})), &files);
    let ids: Vec<_> =
        lab.outline()["steps"].as_array().unwrap().iter().map(|step| step["id"].clone()).collect();
    let expected = "lets-mount-the-disk lets-mount-the-disk-2 lets-mount-the-disk-3 make-a-user step-5 step-3-ways step-7 \
                    copy-every-one-of-these-large-files";
    assert_eq!(ids, Vec::from_iter(expected.split(' ')));
    assert_eq!(lab.text("steps/lets-mount-the-disk/task.md"), "Do\n");
    assert_eq!(lab.text("steps/lets-mount-the-disk/verify.sh"), "test -d /mnt\n");
    assert_eq!([lab.text("steps/lets-mount-the-disk-2/hint.md"), lab.text("finish.md")], ["B\n\nB\n", "B\n"]);
    assert_eq!(lab.text("steps/step-7/task.md"), "ディスク\n");
    lab.assert_says(
        Kind::Warning,
        &["text.md does not exist", "empty.md is empty", "gone.md does not", "gone.sh does not", "no text"],
    );
    lab.assert_says(Kind::LeftOut, &[]);
}

#[test]
fn labs_are_named_by_their_paths() {
    let folders = ["one/same", "two/same", "AI_ML/06.5-tmux", "ai-ml/06-5-tmux", "演習", &"long/".repeat(20)]
        .map(String::from);
    let names = lab_names(&folders);
    assert_eq!(names[..4], ["one-same", "two-same", "ai-ml-06-5-tmux", "ai-ml-06-5-tmux-2"]);
    assert!(
        names.iter().all(|name| name.len() <= 63 && name.parse::<labyard_api::ObjectName>().is_ok()),
        "{names:?}"
    );
}

#[test]
fn assets_become_files() {
    let entries = json!([
        {"file": "run", "target": "~/", "chmod": "+x"}, {"file": "run", "target": "/usr/local/bin/", "chmod": "+w"},
        {"file": "app*/**/*.*", "target": "/srv"}, {"file": "**/*.{json,toml}", "target": "$HOME/../json", "chmod": "600"},
        {"file": "app/x.txt", "target": "flat"}, {"file": "../../common/c.sh", "target": "/c.sh"},
        {"file": "none*", "target": "/"}, {"file": "../../../out", "target": "/"}, {"file": "run", "target": "/root/run"},
    ]);
    let files = [
        ("a.md", "See ~/flat/x.txt"),
        ("assets/run", "r"),
        ("assets/app/x.txt", "x"),
        ("assets/app/in/y.json", "y"),
        ("assets/unused", "u"),
        ("../common/c.sh", "\u{feff}#!/bin/sh\r\nls\r\n"),
    ];
    let details =
        json!({"intro": {"text": "a.md"}, "assets": {"host01": entries, "host03": [{"file": "run"}]}});
    let lab = import(scenario(details), &files);
    let expected = json!([
        {"from": "c.sh", "to": "/c.sh"},
        {"from": "app/in/y.json", "to": "/json/app/in/y.json", "mode": "0600"},
        {"from": "app/x.txt", "to": "/root/flat/x.txt"},
        {"from": "run", "to": "/root/run", "mode": "0755"},
        {"from": "app", "to": "/srv/app"},
        {"from": "run", "to": "/usr/local/bin/run"},
    ]);
    assert_eq!(lab.outline()["files"], expected);
    assert_eq!([lab.text("assets/c.sh"), lab.text("assets/unused")], ["#!/bin/sh\nls\n", ""]);
    lab.assert_says(Kind::Warning, &["none* matches no file"]);
    lab.assert_says(
        Kind::LeftOut,
        &["the asset out is outside", "to /root/run/run, where a file and a folder", "host03"],
    );
}

#[test]
fn the_machine_has_what_the_code_uses() {
    let machine = |code: &str| page(&format!("<details>\n\n```\n{code}\n```")).outline()["machine"].clone();
    let plain = json!({"tools": ["docker", "compose"], "images": [], "packages": ["sudo", "wget"]});
    for offline in
        ["ls", "curl http://localhost:80/a.sh", "wget 127.0.0.1 -O a.txt", "echo https://example.com tree"]
    {
        assert_eq!(machine(offline), plain, "{offline}");
    }
    for online in [
        "sudo apt -y install a",
        "docker run a",
        "git clone a",
        "curl -s \\\n https://example.com/a",
        "wget example.org",
    ] {
        assert_eq!(machine(online)["egress"]["mode"], "Internet", "{online}");
    }
    let used = machine("ls | sudo unzip a; ssh localhost");
    assert_eq!(
        (&used["packages"], &used["tools"][2]),
        (&json!(["sudo", "unzip", "wget", "zip"]), &json!("ssh"))
    );
    assert!(machine("add-apt-repository ppa:a/b")["image"].as_str().unwrap().contains("ubuntu"));
    let prepared = page("`apt install a` `curl 172.30.1.2`");
    assert!(
        ["apt-get update", "ip address add 172.30.1.2"]
            .iter()
            .all(|line| prepared.text("setup.sh").contains(line))
    );
}

#[test]
fn every_key_is_used_or_named() {
    let index = json!({
        "title": "yes", "description": "Short\nline", "time": "5 minutes", "difficulty": "easy", "icon": "a", "novel": 1,
        "backend": {"imageid": "kubernetes-kubeadm-3nodes-4GB"}, "interface": {"layout": "ide"},
        "environment": {"uilayout": "terminal", "dashboards": [{"href": "https://example.com"}], "terminals": [{"target": "host03"}]},
    });
    let lab = import(index, &[]);
    let outline = lab.outline();
    assert_eq!(
        [&outline["title"], &outline["description"], &outline["machine"]["memory"]],
        ["yes", "Short line (easy, 5 minutes)", "4Gi"]
    );
    let mut said = lab.said(Kind::LeftOut).join("\n");
    for part in ["after the second; add", "dashboard", "terminal on a host after", "unknown key novel"] {
        assert!(said.contains(part), "{said}");
    }
    said = lab.said(Kind::Changed).join("\n");
    assert!(
        ["icon is dropped", "environment.uilayout is dropped", "layout `ide`"]
            .iter()
            .all(|part| said.contains(part)),
        "{said}"
    );
}

#[test]
fn a_scenario_that_cannot_be_a_lab_is_refused_with_its_line() {
    let many = format!("{{\"details\": {{\"steps\": [{}{{}}]}}}}", "{},\n".repeat(50));
    for (index, message) in [
        ("{\n\"title\": }", "demo/index.json:2: this is not JSON"),
        ("[]", "demo/index.json:1: the file must be an object"),
        (
            "{\"details\":\n{\"steps\": [{},\n{\"text\": [1]}]}}",
            "demo/index.json:3: details.steps[1].text must be a string",
        ),
        (&many, "demo/index.json:51: a lab has at most 50 steps"),
        (
            r#"{"details": {"intro": {"text": "long.md"}}}"#,
            "demo/long.md:1: a lab's text has at most 32768 characters",
        ),
    ] {
        let error = convert(&tree(index, &[("long.md", &"a".repeat(70_000))]), "demo", None)
            .err()
            .unwrap()
            .to_string();
        assert!(error.starts_with(message), "{error}");
    }
}
