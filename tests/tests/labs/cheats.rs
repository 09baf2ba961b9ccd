//! `labyard lab test --cheats`.

use crate::{Example, assert_failures, cases, sandbox};

#[tokio::test]
async fn each_kind_of_cheat_beats_a_weak_check_and_can_be_accepted() {
    let lab = Example::of(
        "steps: [{id: count, title: Count}, {id: script, title: Script}]",
        &[
            ("steps/count/check.sh", "expect_file /etc/count 42"),
            // The folder is made twice, and the time and the temporary name are never the same.
            (
                "steps/count/right/a.sh",
                "mkdir -p work\nmkdir -p work/sub\ndate +%N >$(mktemp)\ndate +%N >work/time\necho 42 >/etc/count",
            ),
            (
                "steps/script/check.sh",
                "for n in 2 3; do run_script /root/double $n; ((STATUS == n && OUT == 2 * n)) || fail more less; done",
            ),
            ("steps/script/right/a.sh", "cat >double <<'END'\n#!/bin/sh\necho $((2 * $1)); exit $1\nEND"),
        ],
    );
    let ns = sandbox().await;
    let report = lab.test(&ns, &["--cheats", "--case", "cheat"], 1).await;
    assert_failures(
        &report,
        &[
            ("count cheat/paste:/etc/count", "from the check's message:\n  42\n"),
            ("count cheat/omit:a:mkdir-p-work-sub", "difference to:\n  /root/work/sub\n"),
            ("count cheat/omit:a:date-N-work-time", "without:\n  date +%N >work/time\n"),
            ("script cheat/replay:double", "if [ \"$*\" = 3 ]; then printf %s '6"),
        ],
    );
    let names: Vec<_> = cases(&report).into_iter().map(|(name, _)| name).collect();
    for harmless in [
        "count cheat/omit:a:mkdir-p-work",
        "count cheat/omit:a:echo-42-etc-count",
        "script cheat/paste:double",
    ] {
        assert!(names.iter().any(|name| name == harmless), "{report:#}");
    }

    let accepted = "script:\n  cheat/replay:double: A <drill>.\n  cheat/paste:double: Was so.\n  cheat/paste:gone: Was so.";
    lab.write("tests/cheats.yaml", accepted);
    let junit = lab.path().with_file_name("junit.xml");
    let report =
        lab.test(&ns, &["--cheats", "--step", "script", "--junit", junit.to_str().unwrap()], 1).await;
    assert_failures(
        &report,
        &[("script cheat/paste:double", "no longer survives"), ("script cheat/paste:gone", "no such cheat")],
    );
    assert!(
        report["cases"].as_array().unwrap().iter().any(|case| case["accepted"] == "A <drill>."),
        "{report:#}"
    );
    assert!(std::fs::read_to_string(junit).unwrap().contains("accepted: A &lt;drill&gt;."));

    lab.write("tests/cheats.yaml", "script:\n  cheat/replay:double:");
    ns.labyard(["lab", "test", "--cheats"])
        .args([lab.path()])
        .await
        .fails_with("cheats.yaml:2: cheat/replay:double has no reason");
}
