use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::*;
use crate::markdown::to_html;
use crate::{Folder, compile};

struct Memory(BTreeMap<String, Vec<u8>>);

impl Tree for Memory {
    fn read(&self, path: &str) -> Result<Vec<u8>, Unread> {
        self.0.get(path).cloned().ok_or(if path.starts_with("..") {
            Unread::Outside
        } else {
            Unread::Missing
        })
    }

    fn read_image(&self, path: &str) -> Result<Vec<u8>, Unread> {
        self.read(path)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Unread> {
        Ok(self
            .0
            .keys()
            .filter_map(|path| Some(path.strip_prefix(&format!("{folder}/"))?.to_owned()))
            .collect())
    }
}

fn tree(index: &str, files: &[(&str, &str)]) -> Memory {
    let files = [("index.json", index)].into_iter().chain(files.iter().copied());
    Memory(files.map(|(path, text)| (reader::join("demo", path), text.into())).collect())
}

/// The scenario in the folder `demo`, whose lab must compile.
fn import(index: Value, files: &[(&str, &str)]) -> Imported {
    let imported = convert(&tree(&format!("{index:#}"), files), "demo", None).unwrap();
    let is_binary = |(path, _): &(String, _)| path.starts_with("assets/") || path.starts_with("images/");
    let (binaries, texts): (Vec<_>, Vec<_>) = imported.files.clone().into_iter().partition(is_binary);
    let texts = texts.into_iter().map(|(path, text)| (path, String::from_utf8(text).unwrap()));
    let manifest = compile(&Folder::new("demo".into(), "demo", texts).with_binaries(binaries)).unwrap();
    assert_eq!(manifest.warnings, []);
    imported
}

fn scenario(details: Value) -> Value {
    json!({"title": "Demo", "backend": {"imageid": "ubuntu"}, "details": details})
}

/// A scenario of one text. It is not compiled, which saves the time for many cases.
fn page(text: &str) -> Imported {
    let index = scenario(json!({"intro": {"text": "a.md"}})).to_string();
    convert(&tree(&index, &[("a.md", text)]), "demo", None).unwrap()
}

impl Imported {
    fn text(&self, path: &str) -> &str {
        self.files.get(path).map_or("", |bytes| str::from_utf8(bytes).unwrap())
    }

    fn outline(&self) -> Value {
        serde_yaml::from_str(self.text("lab.yaml")).unwrap()
    }

    /// A setup without its last lines, which are always the same.
    fn setup(&self, path: &str) -> &str {
        self.text(path).rsplit_once("\n\n# As on Killercoda").map_or("", |(own, _)| own)
    }

    fn said(&self, kind: Kind) -> Vec<String> {
        let notes = self.notes.iter().filter(|note| note.kind == kind);
        notes.map(|note| format!("{}: {}", note.place, note.message)).collect()
    }

    #[track_caller]
    fn assert_says(&self, kind: Kind, expected: &[&str]) {
        let said = self.said(kind);
        let is_same =
            said.len() == expected.len() && said.iter().zip(expected).all(|(said, part)| said.contains(part));
        assert!(is_same, "{said:#?}");
    }
}

#[track_caller]
fn assert_rewrites(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(page(text).text("intro.md").trim_end(), *expected, "from {text:?}");
        let saved_on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(page(&saved_on_windows).files, page(text).files);
    }
}

#[test]
fn a_marker_after_a_fence_becomes_its_info_string_however_it_is_spelt() {
    for (markers, info) in [
        (
            "{{exec}}|{{execute}}|{{ execute T1 }}|{{ exec}}|{{execute HOST1}}|{{execute T2}}|{{exex}}|{{exeute}}",
            "sh run",
        ),
        ("{{exec}|{exec}}|exec}}| {{exec}}|{{exec|{{EXEC}}|\n{{exec}}|{{exec}}x{{other}}", "sh run"),
        ("{{exec interrupt}}|{{execute interrupt T1}}", "sh run interrupt"),
        ("{{copy}}|{{ecopy}}|{{cope}}|{{fmt}}|{{novel}}|{{execute ctrl-seq}}|{{execute HOST2}}|", ""),
        ("{{}}", "nocopy"),
    ] {
        for marker in markers.split('|') {
            assert_rewrites(&[(
                &format!("```\nls\n```{marker}\nNext"),
                &format!("```{info}\nls\n```\nNext"),
            )]);
        }
    }
    page("```\nls\n```{{execute HOST2}}")
        .assert_says(Kind::LeftOut, &["demo/a.md:3: {{execute HOST2}} has no button"]);
}

#[test]
fn no_fence_swallows_the_text_after_it() {
    for (text, expected) in [
        ("```yaml{1,2}\na: b\n```{{copy}}", "```yaml\na: b\n```"),
        ("```plain\nls\n```{{exec}} Then go on.", "```sh run\nls\n```\nThen go on."),
        ("1. a\n   ```bash\n   ls\n   ```{{exec}}", "1. a\n   ```bash run\n   ls\n   ```"),
        ("1. a\n   ```\nif a\n  b\n```{{exec}}", "1. a\n   ```sh run\n   if a\n     b\n   ```"),
        ("- ```\n  ls\n  ```{{exec}}", "- ```sh run\n  ls\n  ```"),
        ("> ```\n> a\n>\n> b\n> ```{{exec}}", "> ```sh run\n> a\n>\n> b\n> ```"),
        ("a\n\n      ```\n      ls\n      ```{{exec}}", "a\n\n```sh run\nls\n```"),
        ("```\nls\n``{{exec}}", "```sh run\nls\n```"),
        ("```sh\nls\n```sh{{exec}}", "```sh run\nls\n```"),
        ("```\nls\n``` and so on.", "```\nls\n```\nand so on."),
        ("```\nls```{{exec}}", "```sh run\nls\n```"),
        ("```ls -l\n```{{exec}}", "```sh run\nls -l\n```"),
        ("```bash{{exec}}\nls\n```", "```bash run\nls\n```"),
        ("~~~\nls\n~~~{{exec}}", "```sh run\nls\n```"),
        ("```\nls\n```\n```{{exec}}", "```sh run\nls\n```"),
        ("Run: ```bash\nls\n```{{exec}}", "Run: \n```sh run\nls\n```"),
        ("a\n\ncat <<END\nb\n\nc\nEND\n```{{exec}}", "a\n\n```sh run\ncat <<END\nb\n\nc\nEND\n```"),
        ("```sh\na\n```sh\nb\n```{{exec}}", "```sh\na\n```\n```sh run\nb\n```"),
        ("```\ncat <<E\n```c\nb\n```\nE\n```{{exec}}", "````sh run\ncat <<E\n```c\nb\n```\nE\n````"),
        ("<name>\n```\nls\n```{{exec}}", "\\<name>\n```sh run\nls\n```"),
    ] {
        assert_rewrites(&[(text, expected)]);
        let html = to_html(page(&format!("{text}\n\nAfter")).text("intro.md"));
        assert!(html.trim_end().ends_with("<p>After</p>") && html.contains("<pre"), "{html}");
    }
    page("a\n\nls\n```{{exec}}").assert_says(Kind::Warning, &["a.md:4: this fence was never opened"]);
    page("a\n```\nls").assert_says(Kind::Warning, &["a.md:2: this fence is never closed"]);
}

#[test]
fn inline_code_that_runs_gets_a_fence_and_other_braces_stay() {
    assert_rewrites(&[
        ("`ls`{{exec}}", "```sh run\nls\n```"),
        (r"|`a \| b`{{exec}}|", "|`a \\| b`|\n```sh run\na | b\n```"),
        (r"`grep 'a\|b'`{{exec}}", "```sh run\ngrep 'a\\|b'\n```"),
        ("```ls```{{exec}}", "```sh run\nls\n```"),
        ("- `a`{{exec}}\n- `b`{{exec}}", "- ```sh run\n  a\n  ```\n- ```sh run\n  b\n  ```"),
        ("List them: `ls`{{exec}}\nMore", "List them:\n```sh run\nls\n```\nMore"),
        ("Use `a`{{exec}} or\n`b`{{copy}} now.\nMore", "Use `a` or\n`b` now.\n```sh run\na\n```\nMore"),
        ("|a|\n|-|\n|`b`{{exec}}|\n|c|", "|a|\n|-|\n|`b`|\n|c|\n```sh run\nb\n```"),
        ("`a\n\nb`{{execute}}", "```sh run\na\n\nb\n```"),
        ("`a.js`{{open}} and `b`{{}}", "`a.js` and `b`"),
    ]);
    for text in [
        "`a`{{ .Values.x }} `{{exec}}` `b`{} {{ end }}",
        "```\n{{ .Name }}\n`a`{{exec}} <b>c</b>\n```",
        "a\n\n    <b>c</b>",
    ] {
        assert_rewrites(&[(text, text)]);
    }
}

#[test]
fn html_becomes_markdown_but_for_the_allowed_tags_and_placeholders() {
    let kept = "<details><summary>Tip</summary>\n<br>\nUse <table>, <section> or `<b>a</b>` for <your name>.\n</details>";
    assert_rewrites(&[
        (kept, kept),
        ("<strong>a </strong><I>b</I> <code>c &amp;&lt;</code>", "**a** *b* `c &<`"),
        (
            "<div align=\"center\">\n    <h1>a</h1>\n    <p>b <a href='https://example.com/c d'>e</a></p>\n</div>",
            "# a\n\nb [e](https://example.com/c%20d)",
        ),
        ("<ol>\n    <li>a</li>\n    <li><b>b</b></li>\n</ol>", "1. a\n1. **b**"),
        (
            "<table><tr><th>a</th><th>b</th></tr>\n<tr><td>c</td><td>d</td></tr></table>",
            "| a | b |\n|---|---|\n| c | d |",
        ),
        ("a<!-- b\nc -->d\n<!--\n```\n-->", "ad"),
        ("<pre>\na &gt; b\n</pre>", "```\na > b\n```"),
        (
            "<pre class=\"file\" data-filename=\"a b\" data-target=\"append\">EOF</pre>",
            "```sh run\ncat >>~/'a b' <<'EOF_'\nEOF\nEOF_\n```",
        ),
    ]);
    let scripted = page("a\n<script>b()</script>");
    assert_eq!(scripted.text("intro.md"), "a\n");
    scripted.assert_says(Kind::LeftOut, &["a.md:2: a <script>"]);
}

#[test]
fn a_preview_is_left_out_by_its_line_and_its_address_stays_readable() {
    for (text, expected, said) in [
        ("[App]({{TRAFFIC_HOST1_80}}/a)", "App (`http://localhost:80/a`)", "port 80"),
        ("[http://localhost:81]({{TRAFFIC_HOST1_81}})", "`http://localhost:81`", "port 81"),
        ("[Ports]({{TRAFFIC_SELECTOR}})", "Ports", "list of ports"),
        ("`curl {{TRAFFIC_HOST2_82}}`", "`curl http://host02:82`", "second host"),
        ("{{TRAFFIC_HOSTX_Y}}", "http://localhost:PORT", "port PORT"),
        (
            "https://[[HOST_SUBDOMAIN]]-83-[[KATACODA_HOST]].environments.katacoda.com/a",
            "http://localhost:83/a",
            "port 83",
        ),
        ("`cat /etc/killercoda/host`", "`cat /etc/killercoda/host`", "no previews"),
        ("`ssh node01`", "`ssh node01`", "second host"),
    ] {
        let lab = page(&format!("\n{text}"));
        assert_eq!(lab.text("intro.md").trim_end(), expected);
        lab.assert_says(Kind::LeftOut, &[said]);
        lab.assert_says(Kind::LeftOut, &["demo/a.md:2: "]);
    }
}

#[test]
fn each_image_is_copied_once_and_one_that_cannot_be_shown_is_named() {
    let text = "![a](../../shared/My%20Logo.PNG \"t\") <img src=\"logo.png\" alt=\"b\" width=\"9\"> ![c][c]\n\
                ![d](/author/demo/assets/d.gif) ![e](https://example.com/e.png)\n![f](gone.png)\n![g](../../../g.png)\n\
                ![h](h.bmp)\n\n[c]: ./logo.png";
    let files = [
        ("one/a.md", text),
        ("../shared/My Logo.PNG", "1"),
        ("one/logo.png", "2"),
        ("assets/d.gif", "3"),
        ("one/h.bmp", "4"),
    ];
    let lab = import(scenario(json!({"steps": [{"title": "One", "text": "./one/a.md"}]})), &files);
    assert_eq!(
        lab.text("steps/one/task.md"),
        "![a](../../images/my-logo.png \"t\") ![b](../../images/logo.png) ![c][c]\n\
         ![d](../../images/d.gif) ![e](https://example.com/e.png)\nf\ng\nh\n\n[c]: ../../images/logo.png\n"
    );
    assert_eq!(
        ["my-logo.png", "logo.png", "d.gif"].map(|name| lab.text(&format!("images/{name}"))),
        ["1", "2", "3"]
    );
    lab.assert_says(Kind::Warning, &["one/a.md:3: the image gone.png does not exist"]);
    lab.assert_says(
        Kind::LeftOut,
        &["a.md:4: the image ../../../g.png is outside", "a.md:5: the image h.bmp"],
    );
}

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

fn with_scripts(background: &str, foreground: &str) -> Imported {
    let assets = json!({"host01": [{"file": "*.sh", "target": "/opt"}]});
    let details =
        json!({"intro": {"text": "a.md", "background": "b.sh", "foreground": "f.sh"}, "assets": assets});
    let files = [
        ("a.md", "Look at $SHOWN"),
        ("b.sh", background),
        ("f.sh", foreground),
        ("assets/spin.sh", "rm $0\nuntil [ -e /tmp/flag ]; do printf .; sleep 1; done"),
        ("assets/short.sh", "alias l=ls"),
    ];
    import(scenario(details), &files)
}

#[test]
fn a_foreground_script_is_shared_out_between_the_setup_the_shell_and_the_page() {
    for (foreground, setup, shell) in [
        (
            "echo Loading...\nwhile [ ! -f /tmp/flag ]\ndo\n  sleep 1\ndone\nclear; echo Done\necho Hi",
            "",
            "echo Hi\n",
        ),
        ("S=/opt/spin.sh; until test -f $S; do sleep 1; done; bash ${S}", "", ""),
        (
            "D=/srv\nSHOWN=1\nOTHER=2\ncd $D\nalias a=b\n. /opt/short.sh",
            "",
            "D=/srv\nSHOWN=1\ncd $D\nalias a=b\n. /opt/short.sh\n",
        ),
        (
            "#!/bin/sh\n# Why\nmkdir a && cd a && clear && touch b\nrm \"$0\"",
            "# Why\nmkdir a && cd a && true && touch b",
            "cd a\n",
        ),
        ("cat >a <<END\ncd b\nclear\nEND\n(cd c; ls)", "cat >a <<END\ncd b\nclear\nEND\n(cd c; ls)", ""),
        ("until nc -z localhost 1; do sleep 1; done", "until nc -z localhost 1; do sleep 1; done", ""),
    ] {
        let lab = with_scripts("", foreground);
        assert_eq!((lab.setup("setup.sh"), lab.text("shell.sh")), (setup, shell), "from {foreground:?}");
        lab.assert_says(Kind::LeftOut, &[]);
    }
    assert_eq!(
        with_scripts("", "su - guest").text("intro.md"),
        "```sh run\nsu - guest\n```\n\nLook at $SHOWN\n"
    );
}

#[test]
fn a_background_script_cannot_keep_a_setup_from_ending() {
    for (background, setup) in [
        ("while [ ! -f /opt/spin.sh ]; do sleep 1; done\ntouch a", "touch a"),
        (
            "while [ ! -f made-later ]; do sleep 1; done\ntouch a",
            "(\nwhile [ ! -f made-later ]; do sleep 1; done\ntouch a\n) &",
        ),
        ("python3 -m http.server 80 # serves", "python3 -m http.server 80 & # serves"),
        ("while true; do date >a; done; touch b", "while true; do date >a; done & touch b"),
        ("#!/usr/bin/env python3\nprint(1)", "/usr/local/lib/scenario/b.sh"),
        ("touch a\nif true; fi", "bash /usr/local/lib/scenario/b.sh"),
    ] {
        assert_eq!(with_scripts(background, "").setup("setup.sh"), setup);
    }
    let warnings = with_scripts("touch a\nif true; fi", "true").said(Kind::Warning);
    assert!(warnings[0].starts_with("demo/b.sh:2: bash stops here"), "{warnings:?}");
}

#[test]
fn a_wait_is_dropped_only_if_what_it_waits_for_has_happened() {
    let flag = "until [ -f /tmp/flag ]; do sleep 1; done";
    let own = "start\nuntil grep -q up /tmp/log; do sleep 1; done\ntouch /tmp/flag";
    let learner = "while true; do\n  [ -f answer ] && break\n  sleep 1\ndone\ntouch /tmp/flag";
    for (background, foreground, setup) in [
        (own, flag, own.to_owned()),
        ("", own, own.to_owned()),
        ("touch /tmp/flag", &*format!("date\n{flag}"), "touch /tmp/flag\n\ndate".to_owned()),
        (learner, flag, format!("(\n{learner}\n) &\n\n{flag}")),
        (learner, "/opt/spin.sh", format!("(\n{learner}\n) &\n\n/opt/spin.sh")),
        (
            "docker run -p 1:1 a\ndocker run -d -p 2:2 a",
            "",
            "docker run -p 1:1 a &\ndocker run -d -p 2:2 a".to_owned(),
        ),
    ] {
        assert_eq!(with_scripts(background, foreground).setup("setup.sh"), setup);
    }
    with_scripts("for a in b; do\n  tail -f $a\ndone", "true")
        .assert_says(Kind::Warning, &["seems never to end"]);
}

#[test]
fn a_setup_runs_each_script_whatever_became_of_the_one_before() {
    let lab = with_scripts("set -e\ncd /\npwd\nfalse\npwd", "basename \"$PWD\"\nfalse");
    let mut bash = std::process::Command::new("bash");
    let output = bash.args(["-c", lab.text("setup.sh")]).current_dir("src").output().unwrap();
    assert_eq!((output.status.code(), str::from_utf8(&output.stdout).unwrap()), (Some(0), "/\nsrc\n"));
}

#[test]
fn the_scripts_of_later_pages_become_their_steps_setups() {
    let step = json!({"title": "One", "text": "a.md", "courseData": "b.sh", "code": "f.sh", "hint": "b.sh", "verify": "bad.sh"});
    let details = json!({"steps": [step], "finish": {"text": "a.md", "background": "b.sh"}});
    let lab = import(
        scenario(details),
        &[("a.md", "A"), ("assets/b.sh", "touch b"), ("f.sh", "cd /srv"), ("bad.sh", "if")],
    );
    assert_eq!(["one", "finish"].map(|id| lab.setup(&format!("steps/{id}/setup.sh"))), ["touch b"; 2]);
    assert_eq!(lab.text("steps/one/task.md"), "```sh run\ncd /srv\n```\n\nA\n");
    assert_eq!(
        [lab.text("steps/finish/task.md"), lab.text("finish.md"), lab.text("shell.sh")],
        ["A\n", "", ""]
    );
    lab.assert_says(Kind::LeftOut, &["b.sh, a script that prints hints", "bad.sh, which bash refuses"]);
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
        json!({"intro": {"text": "a.md"}, "assets": {"host01": entries, "host02": [{"file": "run"}]}});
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
        &["the asset out is outside", "to /root/run/run, where a file and a folder", "host02"],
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
        "backend": {"imageid": "kubernetes-kubeadm-2nodes-4GB"}, "interface": {"layout": "ide"},
        "environment": {"uilayout": "terminal", "dashboards": [{"port": 80}], "terminals": [{"target": "host02"}]},
    });
    let lab = import(index, &[]);
    let outline = lab.outline();
    assert_eq!(
        [&outline["title"], &outline["description"], &outline["machine"]["memory"]],
        ["yes", "Short line (easy, 5 minutes)", "4Gi"]
    );
    let mut said = lab.said(Kind::LeftOut).join("\n");
    for part in
        ["Kubernetes cluster", "second host of", "dashboard", "terminal on a second", "unknown key novel"]
    {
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
fn katacodas_questions_become_quizzes() {
    let text = "Read.\n\n>>Q1: Which are `even`?<<\n[*] 2\n[ ] 3\n[*] 4\n\n>>Name it<<\n=== ls\n<pre>\n>>Shown<<\n=== a\n</pre>\n";
    let lab = import(scenario(json!({"steps": [{"title": "One", "text": "a.md"}]})), &[("a.md", text)]);
    let quiz = json!({"id": "q1-which-are-even", "title": "Q1: Which are even?", "quiz": {"choices": ["2", "3", "4"], "answer": [1, 3]}});
    assert_eq!(lab.outline()["steps"][1], quiz);
    assert!(!lab.text("steps/one/task.md").contains("[*]"));
    lab.assert_says(Kind::LeftOut, &["a.md:8: the grading of a typed answer"]);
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

#[test]
fn no_mixture_of_markup_or_shell_crashes_the_import() {
    let pieces: Vec<_> = "```|~~~|`|{{exec}}|{{|}}|\n|\n|\n\n|    |> |- |<pre>|</pre>|<b>|</b>|<p>|<li>|</li>|<!--|-->|![é](|)|語|<<E|E|\\|'|\"|$(|((|;|&|&&|while true|do|done|clear|cd a|>>a<<|(*) a|:"
        .split('|')
        .collect();
    let assets = assets::Assets::default();
    let mut state = 1_u64;
    let mut piece = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        pieces[(state >> 33) as usize % pieces.len()]
    };
    for _ in 0..600 {
        let content: String = std::iter::repeat_with(&mut piece).take(24).collect();
        let text = text::Text::new("a", 1, content.clone());
        let mut reader =
            reader::Reader { tree: &Memory(BTreeMap::new()), folder: "", notes: notes::Notes::default() };
        let rest = markdown::quiz::extract(&text, &mut reader.notes).0;
        let written = markdown::convert(&rest, "", &mut markdown::Images::new(0), &mut reader);
        assert!(!written.contains('\u{fdd1}'), "{content:?} gave {written:?}");
        let context = scripts::adapt::Context {
            is_foreground: true,
            is_intro: true,
            words: "",
            assets: &assets,
            earlier: "",
            follows_detached: false,
        };
        scripts::adapt::script(&text, &context, &mut reader.notes);
    }
}
