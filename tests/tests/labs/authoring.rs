//! `labyard lab test` itself: it must pass a fair lab, catch an unfair one, and leave nothing behind.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{Example, assert_failures, assert_nothing_is_left, cases, sandbox};

#[tokio::test]
async fn a_new_lab_passes_its_test() {
    let ns = sandbox().await;
    let lab = Example::new(&ns).await;
    let junit = lab.path().join("junit.xml");
    let table = ns.labyard(["lab", "test", "--junit"]).args([&junit, &lab.path()]).await.success();
    assert!(table.ends_with("demo: 9 cases, all judged fairly\n"), "{table}");
    assert!(std::fs::read_to_string(junit).unwrap().contains(r#"tests="9" failures="0" errors="0""#));
    assert_nothing_is_left(&ns).await;
}

#[tokio::test]
async fn a_new_lab_accepts_the_cheats_that_survive_in_it() {
    let ns = sandbox().await;
    let report = Example::new(&ns).await.test(&ns, &["--cheats", "--case", "cheat"], 0).await;
    assert!(cases(&report).contains(&("script cheat/replay:hello/greet.sh".into(), "")), "{report:#}");
}

#[tokio::test]
async fn each_kind_of_unfair_grader_is_caught() {
    let ns = sandbox().await;
    let lab = Example::new(&ns).await;
    let fair = "[[ -s ID ]] || fail 'text in ID' nothing";
    let once = format!("{fair}; [[ ! -e /run/labyard/seen ]] || fail once twice; touch /run/labyard/seen");
    // The step, its check, and the case that must fail, with its problem.
    let graders = [
        ("lenient", "true", "untouched", "should have been refused"),
        ("shallow", "[[ -e ID ]] || fail 'text in ID' nothing", "wrong/empty", "should have been refused"),
        ("strict", "fail 'text in ID' anything", "right/text", "was refused"),
        ("vague", "[[ -s ID ]] || fail better worse", "wrong/empty", "another reason than `text in`"),
        ("broken", "[[ -s ID ]] || exit 2", "wrong/empty", "could not be checked"),
        (
            "meddling",
            &format!("{fair}; echo more >>ID"),
            "right/text",
            "changed by the check\n/root/meddling",
        ),
        ("touching", &format!("{fair}; touch ID"), "right/text", "changed by the check\n/root/touching"),
        ("once", &once, "right/text", "passed once, but then was refused"),
        ("typo", fair, "wrong/typo", "the answer exited with status 127"),
        ("unsolved", fair, "right/*", "is missing"),
    ];
    std::fs::remove_dir_all(lab.path().join("steps")).unwrap();
    let mut outline = String::from("title: Unfair\nsteps:\n");
    for (id, check, ..) in graders {
        outline += &format!("- {{id: {id}, title: {id}}}\n");
        lab.write(&format!("steps/{id}/task.md"), "Write some text.");
        lab.write(&format!("steps/{id}/check.sh"), &check.replace("ID", id));
        lab.write(&format!("steps/{id}/wrong/empty.sh"), &format!("# expect: text in\ntouch {id}"));
        if id != "unsolved" {
            lab.write(&format!("steps/{id}/right/text.sh"), &format!("echo text >{id}"));
        }
    }
    lab.write("steps/typo/wrong/typo.sh", "# expect: text in\nehco");
    lab.write("lab.yaml", &outline);

    let report = ns.labyard(["lab", "test", "-o", "json"]).args([lab.path()]).await.exits(1);
    let report: Value = serde_json::from_str(&report).unwrap();
    let cases = report["labs"][0]["cases"].as_array().unwrap();
    let problem = |step: &str, name: &str| {
        let case = cases.iter().find(|case| case["step"] == step && case["name"] == name);
        case.unwrap_or_else(|| panic!("no {step} {name} in {report:#}"))["problem"].as_str()
    };
    for (step, _, name, wanted) in graders {
        assert!(problem(step, name).is_some_and(|problem| problem.contains(wanted)), "{step}: {report:#}");
    }
    assert_eq!((problem("typo", "wrong/empty"), problem("typo", "right/text")), (None, None));
}

#[tokio::test]
async fn a_borrowed_session_is_put_back_as_it_was_with_the_state_that_the_lab_saves_itself() {
    let ns = sandbox().await;
    let lab = Example::new(&ns).await;
    lab.write("tests/save.sh", r#"cp /run/labyard/outside "$LABYARD_SNAPSHOT""#);
    lab.write("tests/restore.sh", r#"cp "$LABYARD_SNAPSHOT/outside" /run/labyard"#);
    lab.write("tests/lib.sh", "echo changed >/run/labyard/outside");
    ns.labyard(["start", "--name", "a", "--wait"]).await.success();
    let bash = async |script: &str| ns.labyard(["exec", "a", "--", "bash", "-c", script]).await.success();
    bash("echo found >/run/labyard/outside; touch -d 2001-01-01 mine").await;
    let describe = "cat /run/labyard/outside; ls /data; find /root -mindepth 1 -printf '%p %m %T@\\n' | sort";
    let before = bash(describe).await;

    let test = || ns.labyard(["lab", "test", "--session", "a", "--step", "script"]).args([lab.path()]);
    test().await.fails_with("--yes");
    assert!(test().args(["--yes", "--keep"]).await.success().contains("5 cases"));
    assert_eq!(bash("hello/greet.sh you").await, "hello, you\n");
    test().args(["--yes"]).await.success();
    assert_eq!(bash(describe).await, before);
    assert!(ns.list("Lab").await.is_empty());
}

#[tokio::test]
async fn every_kind_of_step_is_proved_on_a_new_session_and_on_a_borrowed_one() {
    let ns = sandbox().await;
    let lab = Example::of(
        "files: [{from: seed, to: /opt/demo/seed}]
steps:
- {id: read, title: Read}
- {id: pick, title: Pick, quiz: {choices: [a, b, c], answer: [1, 3], tries: 1}}
- {id: extra, title: Extra, optional: true}
- {id: mend, title: Mend}",
        &[
            ("assets/seed", "seed\n"),
            ("setup.sh", "cp /opt/demo/seed order"),
            ("steps/read/task.md", "![A dot](dot.svg)"),
            ("steps/read/dot.svg", "<svg xmlns='http://www.w3.org/2000/svg'/>"),
            ("steps/read/setup.sh", "echo read >>order"),
            ("steps/read/right/typed.sh", "echo typed >>order"),
            ("steps/pick/setup.sh", "echo pick >>order"),
            ("steps/extra/setup.sh", "echo extra >>order"),
            ("steps/extra/check.sh", "need_file /root/tool"),
            ("steps/extra/right/tool.sh", "echo mended >tool"),
            ("steps/mend/setup.sh", "echo mend >>order; echo broken >/etc/demo"),
            (
                "steps/mend/verify.sh",
                "#!/bin/sh\ntest \"$(cat order /etc/demo | xargs)\" = 'seed read typed pick extra mend mended'",
            ),
            ("steps/mend/wrong/removed.sh", "rm /etc/demo"),
            ("steps/mend/right/with-tool.sh", "cp tool /etc/demo"),
        ],
    );
    ns.labyard(["start", "--name", "a", "--wait"]).await.success();
    for args in [&[][..], &["--session", "a", "--yes"]] {
        let report = lab.test(&ns, args, 1).await;
        assert_failures(&report, &[("mend right/with-tool without extra", "cannot stat 'tool'")]);
        let names: Vec<_> = cases(&report).into_iter().map(|(name, _)| name).collect();
        assert_eq!(
            names.join(", "),
            "pick right/answer, pick wrong/other-choice, extra untouched, extra right/tool, mend untouched, \
             mend wrong/removed, mend right/with-tool, mend untouched without extra, mend right/with-tool without extra"
        );
        assert!(!ns.kubectl(["get", "configmaps", "-o", "name"]).await.success().contains("labyard-blob"));
    }
    ns.labyard(["exec", "a", "--", "test", "-e", "/opt/demo", "-o", "-e", "order"]).await.exits(1);
}

#[tokio::test]
async fn setups_run_as_they_do_for_a_learner_and_leave_the_learners_records_alone() {
    // The first does nothing if it is sourced, and the second succeeds only then.
    let guarded = |name| format!("[[ $0 != \"${{BASH_SOURCE[0]}}\" ]] || touch {name}");
    let lab = Example::of(
        "steps: [{id: guarded, title: Guarded}, {id: returning, title: Returning}]",
        &[
            ("setup.sh", &guarded("of-lab")),
            ("steps/guarded/setup.sh", &guarded("of-step")),
            ("steps/guarded/verify.sh", "test -e done"),
            ("steps/guarded/right/a.sh", "cat of-lab of-step >done"),
            ("steps/returning/setup.sh", "return 0"),
        ],
    );
    let ns = sandbox().await;
    ns.labyard(["start", "--name", "a", "--wait"]).await.success();
    let report = lab.test(&ns, &["--session", "a", "--yes"], 1).await;
    let why = "steps/returning/setup.sh exited with 2\nsteps/returning/setup.sh: line 1: return: ";
    assert_failures(&report, &[("returning setup", why)]);
    ns.labyard(["exec", "a", "--", "test", "-e", "/data/labyard/steps"]).await.exits(1);
}

#[tokio::test]
async fn a_lab_without_answers_is_told_where_they_go() {
    let ns = sandbox().await;
    let outline = "steps: [{id: read, title: Read}, {id: one, title: One}, {id: two, title: Two}]";
    let lab = Example::of(outline, &[("steps/one/verify.sh", "false"), ("steps/two/verify.sh", "false")]);
    let report = lab.test(&ns, &[], 1).await;
    assert_failures(&report, &[("one right/*", "in steps/one/right/NAME.sh")]);
    assert!(report["error"].as_str().unwrap().ends_with("also missing for two"), "{report:#}");
}

#[tokio::test]
async fn ctrl_c_leaves_nothing_behind() {
    let ns = sandbox().await;
    let lab = Example::new(&ns).await;
    lab.write("steps/greeting/wrong/endless.sh", "# expect: nothing\nsleep infinity");
    let mut command = ns.labyard(["lab", "test"]).args([lab.path()]).into_inner();
    let mut test = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(test.stderr.take().unwrap()).lines();
    while !progress.next_line().await.unwrap().expect("the test ended early").contains("untouched") {}

    kill(Pid::from_raw(test.id().unwrap().cast_signed()), Signal::SIGINT).unwrap();
    let output = test.wait_with_output().await.unwrap();
    assert_eq!(output.status.code(), Some(130));
    assert!(String::from_utf8_lossy(&output.stdout).contains("stopped after 1 case (0 failed): interrupted"));
    assert_nothing_is_left(&ns).await;
}
