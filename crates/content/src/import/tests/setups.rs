//! What becomes of a scenario's background and foreground scripts.

use super::*;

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
