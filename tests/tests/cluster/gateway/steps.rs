//! The kinds of step: setups, verify scripts, pages and quizzes.

use futures::future::join_all;
use labyard_protocol::Run;
use labyard_tests::{Cluster, Namespace, text};
use serde_json::{Value, json};

use super::{Caller, Reply};

/// Applies the Lab `lab`. Each step is given as its id and its other fields.
pub(super) async fn lab(ns: &Namespace, steps: &[(&str, Value)], mut spec: Value) {
    let complete = |(id, step): &(&str, Value)| {
        let mut step = step.clone();
        (step["id"], step["title"], step["task"]) = (json!(id), json!(id), json!("Do it."));
        step
    };
    spec["steps"] = steps.iter().map(complete).collect();
    ns.resource("Lab", "lab", spec).await;
}

/// What a script prints in the session's guest.
pub(super) async fn bash(ns: &Namespace, session: &str, script: &str) -> String {
    let run = Run { script: script.into(), timeout_seconds: 100 };
    let outcome = ns.agent(session).await.run(&run).await.unwrap();
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    outcome.stdout
}

impl Caller {
    async fn open(&self, session: &str, step: &str) -> Reply {
        self.call("POST", &format!("sessions/{session}/steps/{step}/open")).await
    }

    async fn answer(&self, session: &str, step: &str, choices: Value) -> Reply {
        self.post(&format!("sessions/{session}/steps/{step}/check"), json!({"choices": choices})).await
    }
}

#[tokio::test]
async fn a_setup_runs_once_on_a_disk_whoever_asks_and_again_in_order_after_a_reset() {
    let ns = Cluster::sandbox().await.namespace().await;
    let slow =
        "echo begun >>ran; until [[ -e go ]]; do sleep 0.05; done; sleep 600 & echo $! >pid; echo one >>ran";
    let steps = [
        ("one", json!({"setup": slow, "check": "true"})),
        ("extra", json!({"setup": "echo extra >>ran; exit 1", "optional": true, "check": "true"})),
        ("two", json!({"setup": "\u{feff}echo two >>ran\r\nrm \"$0\"\r\n", "check": "grep -q two ran"})),
    ];
    lab(&ns, &steps, json!({})).await;
    let backend = Caller::backend(&ns).await;
    let name = &backend.start("lab", "alice").await;
    let learner = backend.linked(&format!("sessions/{name}/link")).await;
    let elsewhere = backend.at_another_replica(&ns).await;

    learner.open(name, "two").await.problem(409, "StepLocked", "step 1 (one)");
    backend.call("POST", &format!("sessions/{name}/steps/one/check?dryRun=true")).await.ok();
    bash(&ns, name, "[[ ! -e ran ]]").await;

    tokio::select! {
        reply = learner.open(name, "one") => panic!("too early: {reply:?}"),
        _ = bash(&ns, name, "until [[ -e ran ]]; do sleep 0.05; done") => {}
    }
    let waiting = "until (($(grep -lx flock /proc/*/comm | wc -l) == 3)); do sleep 0.05; done; touch go";
    let (first, second, third, _) = tokio::join!(
        learner.open(name, "one"),
        elsewhere.open(name, "1"),
        learner.open(name, "one"),
        bash(&ns, name, waiting)
    );
    assert_eq!([first.status, second.status, third.status], [204; 3]);

    let warned = ns.labyard(["check", name]).await;
    assert!(
        warned.success().starts_with("Passed step 1")
            && warned.stderr.contains("step 2 (extra) exited with 1")
    );
    assert_eq!(learner.check(name, "two").await.ok()["result"], "Passed");
    assert_eq!(bash(&ns, name, "kill -0 $(<pid) && cat ran").await, "begun\none\nextra\ntwo\n");

    assert_eq!(backend.call("POST", &format!("sessions/{name}/reset?wait=120")).await.ok()["ready"], true);
    bash(&ns, name, "[[ ! -e ran ]] && touch go").await;
    assert_eq!(learner.check(name, "two").await.ok()["message"], "passed");
    assert_eq!(bash(&ns, name, "cat ran").await, "begun\none\nextra\ntwo\n");
}

#[tokio::test]
async fn a_setup_that_fails_names_its_step_costs_nothing_and_is_tried_again() {
    let ns = Cluster::sandbox().await.namespace().await;
    let quiz = json!({"choices": ["a", "b"], "answer": [1], "tries": 1});
    lab(&ns, &[("ask", json!({"setup": "true\ncd project", "quiz": quiz}))], json!({})).await;
    let caller = Caller::backend(&ns).await;
    let name = &caller.start("lab", "alice").await;

    let why = "the setup of step 1 (ask) exited with 1: setup.sh: line 2: cd: project: No such file";
    caller.open(name, "ask").await.problem(409, "SetupFailed", why);
    let reply = caller.answer(name, "ask", json!([1])).await.ok();
    assert_eq!(
        json!([reply["result"], reply["attempts"], reply["triesLeft"]]),
        json!(["CouldNotCheck", 0, 1])
    );
    assert!(text(&reply, "/message").contains(why), "{reply}");

    bash(&ns, name, "mkdir project").await;
    assert_eq!(caller.answer(name, "ask", json!([1])).await.ok()["result"], "Passed");
}

#[tokio::test]
async fn a_verify_script_is_judged_as_it_would_be_by_itself_and_a_broken_check_names_its_line() {
    let ns = Cluster::sandbox().await.namespace().await;
    let silent = "found: not that yet (the check exited with 1)";
    let cases = [
        ("verify", "false\nseq 200000 | grep -q 1\necho $unset", "Passed", "passed"),
        ("verify", "\u{feff}#!/bin/sh\r\n[ -z \"$BASH_VERSION$LABYARD_VERDICT\" ]\r\n", "Passed", "passed"),
        ("verify", "[ -f x ] && echo done", "NotYet", silent),
        ("verify", "#!/bin/bash -e\nfalse\necho done", "NotYet", silent),
        ("verify", "seq 100000; echo \"it's 語\" >&2; exit 2", "NotYet", "100000\nit's 語"),
        (
            "verify",
            "#!/usr/bin/env bash\nmisspelt",
            "NotYet",
            "found: verify.sh: line 2: misspelt: command not found",
        ),
        ("verify", "#!/usr/bin/env nosuch", "CouldNotCheck", "needs nosuch, which the machine does not have"),
        ("check", "echo $nope", "CouldNotCheck", ": check.sh: line 1: nope: unbound variable"),
        ("check", "true\nfalse", "CouldNotCheck", ": check.sh: line 2: the check stopped at: false"),
        (
            "check",
            "\n\nmisspelt || fail a b",
            "CouldNotCheck",
            ": check.sh: line 3: misspelt: command not found",
        ),
        ("check", "true\nneed_file", "CouldNotCheck", ": check.sh: line 2: the check stopped in need_file"),
        ("check", "own", "CouldNotCheck", ": lib.sh: line 2: gone: unbound variable"),
        (
            "check",
            "if then fi (",
            "CouldNotCheck",
            ": check.sh: line 1: syntax error near unexpected token `then'",
        ),
    ];
    let ids: Vec<_> = (0..cases.len()).map(|index| format!("s{index}")).collect();
    let mut steps = vec![("say", json!({"check": "fail \"${LABYARD_LANGUAGE-none}\" x"}))];
    steps.extend(ids.iter().zip(&cases).map(|(id, (field, script, ..))| (&**id, json!({*field: script}))));
    lab(&ns, &steps, json!({"library": "own() {\n  echo $gone\n}\n", "translations": [{"language": "ja"}]}))
        .await;
    let caller = Caller::backend(&ns).await;
    let name = &caller.start("lab", "alice").await;

    for (id, (_, script, result, ending)) in ids.iter().zip(cases) {
        let reply = caller
            .call("POST", &format!("sessions/{name}/steps/{id}/check?dryRun=true&language=en"))
            .await
            .ok();
        assert!(reply["result"] == result && text(&reply, "/message").ends_with(ending), "{script}: {reply}");
    }

    let learner = caller.linked(&format!("sessions/{name}/link")).await;
    for (query, language) in [("", "none"), ("?language=fr,ja-JP", "ja"), ("?language=';exit", "en")] {
        let reply = learner.call("POST", &format!("sessions/{name}/steps/say/check{query}")).await.ok();
        assert_eq!(reply["expected"], language);
    }
    let attempts = &ns.get("LabResult", name).await.unwrap()["spec"]["attempts"];
    assert_eq!([&attempts[1]["grader"], &attempts[2]["grader"]], [&attempts[0]["grader"]; 2]);
}

#[tokio::test]
async fn pages_and_quizzes_need_no_machine_and_a_quiz_keeps_its_answer_and_its_limit() {
    let ns = Namespace::shared().await;
    let quiz =
        |answer: Value, tries: Value| json!({"choices": ["*a*", "b", "c"], "answer": answer, "tries": tries});
    let steps = [
        ("read", json!({})),
        ("bonus", json!({"quiz": quiz(json!([1, 3]), json!(9)), "optional": true, "points": 5})),
        ("ask", json!({"quiz": quiz(json!([2]), json!(2))})),
        ("last", json!({"quiz": quiz(json!([3]), json!(3)), "points": 2})),
    ];
    lab(&ns, &steps, json!({"finish": "**Done**", "description": "Short"})).await;
    ns.session("a", json!({"lab": "lab", "state": "Stopped", "machine": {"disk": {"type": "Persistent"}}}))
        .await;
    ns.reason("LabSession", "a", "Stopped").await;
    let backend = Caller::instructor(&ns).await;
    let (learner, elsewhere) =
        (backend.linked("sessions/a/link").await, backend.at_another_replica(&ns).await);

    let shown = learner.call("GET", "sessions/a/lab").await.ok();
    assert_eq!(
        json!([shown["description"], shown["finish"]]),
        json!(["Short", "<p><strong>Done</strong></p>\n"])
    );
    let bonus = &shown["steps"][1];
    assert_eq!(
        json!([bonus["kind"], bonus["points"], bonus["optional"], bonus["hasSetup"]]),
        json!(["quiz", 5, true, false])
    );
    assert_eq!(json!([bonus["quiz"]["multiple"], bonus["quiz"]["tries"]]), json!([true, 9]));
    assert!(text(bonus, "/quiz/choices/0").contains("<em>a</em>"));
    assert!(!json!([shown, backend.call("GET", "labs").await.ok()]).to_string().contains("answer"));
    learner.post("sessions/a/steps/ask/check?dryRun=true", json!({"choices": [2]})).await.problem(
        403,
        "Forbidden",
        "",
    );

    learner.answer("a", "ask", json!([2])).await.problem(409, "StepLocked", "step 1 (read)");
    assert_eq!(learner.open("a", "read").await.status, 204);
    for _ in 0..2 {
        let reply = learner.check("a", "read").await.ok();
        assert_eq!(json!([reply["result"], reply["attempts"], reply["score"]]), json!(["Passed", 1, "0/3"]));
    }

    learner.answer("a", "ask", json!([4])).await.problem(400, "Invalid", "one choice from 1 to 3");
    let guesses =
        [&learner, &elsewhere].repeat(4).into_iter().map(|caller| caller.answer("a", "ask", json!([1])));
    let mut statuses: Vec<_> = join_all(guesses).await.iter().map(|reply| reply.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 200, 409, 409, 409, 409, 409, 409]);
    learner.answer("a", "ask", json!([2])).await.problem(409, "NoTriesLeft", "ask");

    // An answer to a quiz that an instructor has decided is free, so a right and a wrong one must look alike.
    for verdict in ["Pass", "Fail"] {
        backend
            .post("sessions/a/steps/last/override", json!({"verdict": verdict, "reason": "Why not"}))
            .await
            .ok();
        let right = learner.answer("a", "last", json!([3])).await.ok();
        assert_eq!(right, learner.answer("a", "last", json!([1])).await.ok());
        assert_eq!(json!([right["passed"], right["attempts"]]), json!([verdict == "Pass", 0]));
    }
    backend.post("sessions/a/steps/last/override", json!({"verdict": "Undo", "reason": "Sorry"})).await.ok();

    ns.labyard(["check", "a"])
        .await
        .fails_with("3. c\nPick one (3 tries left) with `labyard check a last --choices N");
    assert!(ns.labyard(["check", "a", "--choices", "1"]).await.exits(2).ends_with("2 tries left\n"));
    ns.labyard(["check", "a", "--choices", "3"]).await.success();
    ns.labyard(["check", "a", "--choices", "3,1"]).await.success();
    let session = backend.call("DELETE", "sessions/a").await.ok();
    assert_eq!(json!([session["score"], session["steps"][2]["triesLeft"]]), json!(["7/3", 0]));
    backend.check("a", "read").await.problem(409, "Ended", "");
}
