//! `labyard lab test` itself: it must pass a fair lab, catch an unfair one, and leave nothing behind.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{Example, assert_nothing_is_left, sandbox};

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
async fn each_kind_of_unfair_grader_is_caught() {
    let ns = sandbox().await;
    let lab = Example::new(&ns).await;
    let fair = "[[ -s ID ]] || fail 'text in ID' nothing";
    let once = format!("{fair}; [[ ! -e /data/seen ]] || fail once twice; touch /data/seen");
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
async fn a_borrowed_session_is_put_back_as_it_was_with_the_state_outside_root() {
    let ns = sandbox().await;
    let lab = Example::new(&ns).await;
    lab.write("tests/save.sh", r#"cp /data/outside "$LABYARD_SNAPSHOT""#);
    lab.write("tests/restore.sh", r#"cp "$LABYARD_SNAPSHOT/outside" /data"#);
    lab.write("tests/lib.sh", "echo changed >/data/outside");
    ns.labyard(["start", "--name", "a", "--wait"]).await.success();
    let bash = async |script: &str| ns.labyard(["exec", "a", "--", "bash", "-c", script]).await.success();
    bash("echo found >/data/outside; touch -d 2001-01-01 mine").await;
    let describe = "cat /data/outside; ls /data; find /root -mindepth 1 -printf '%p %m %T@\\n' | sort";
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
