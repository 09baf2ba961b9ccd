//! Verdicts, and graders that misbehave.

use labyard_protocol::{Check, CheckOutcome, Verdict, limits};

use crate::guest::Guest;

fn request(script: &str, timeout_seconds: u64) -> Check {
    Check { script: script.into(), timeout_seconds, time_scale: 4 }
}

async fn check(guest: &Guest, script: &str) -> CheckOutcome {
    guest.agent.check(&request(script, 60)).await.unwrap()
}

#[tokio::test]
async fn only_the_exit_code_and_both_files_make_a_verdict() {
    let guest = Guest::start().await;
    let say = r#"echo a >"$LABYARD_VERDICT/expected"; printf '\e[31mb\xff' >"$LABYARD_VERDICT/found""#;
    assert_eq!(check(&guest, "((LABYARD_TIME_SCALE == 4)) && ! read -r").await.verdict, Verdict::Passed);
    let not_yet = Verdict::NotYet { expected: "a".into(), found: "b\u{fffd}".into() };
    assert_eq!(check(&guest, &format!("{say}; exit 2")).await.verdict, not_yet);

    let pipes = r#"mkfifo "$LABYARD_VERDICT"/{expected,found}; exit 2"#;
    let printed = r#"echo '{"verdict":{"result":"Passed"}}'; exit 2"#;
    for script in [&format!("{say}; exit 1"), pipes, printed, "if then", "kill -KILL $$"] {
        let verdict = check(&guest, script).await.verdict;
        assert!(matches!(verdict, Verdict::CouldNotCheck { .. }), "{script}: {verdict:?}");
    }
}

#[tokio::test]
async fn a_timeout_runs_the_traps_and_ends_every_descendant() {
    let guest = Guest::start().await;
    let script = r#"
        trap 'echo cleaned >trap' EXIT
        (trap '' TERM; sleep 600) & echo $! >>pids
        env -i timeout 600 sleep 600 & echo $! >>pids
        setsid sleep 600 & echo $! >>pids
        sleep 600"#;
    let outcome = guest.agent.check(&request(script, 3)).await.unwrap();
    assert_eq!(
        outcome.verdict,
        Verdict::CouldNotCheck { reason: "the grader did not finish within 3 s".into() }
    );
    assert_eq!(guest.read("root/trap").await, "cleaned\n");
    guest.all_ended("root/pids").await;
}

#[tokio::test]
async fn a_grader_that_ignores_term_is_killed() {
    let guest = Guest::start().await;
    let check = Check { time_scale: 1, ..request("trap '' TERM; echo $$ >pids; sleep 600", 2) };
    assert!(matches!(guest.agent.check(&check).await.unwrap().verdict, Verdict::CouldNotCheck { .. }));
    guest.all_ended("root/pids").await;
}

#[tokio::test]
async fn what_a_grader_leaves_behind_delays_nothing() {
    let guest = Guest::start().await;
    // The second job escapes altogether, and holds the pipes for as long as the agent lives.
    let script = r#"
        yes & echo $! >pids
        setsid -f env -i tail --pid=$PPID -f /dev/null
        touch "$TMPDIR/litter"; echo "$TMPDIR" >tmpdir"#;
    assert_eq!(check(&guest, script).await.verdict, Verdict::Passed);
    guest.all_ended("root/pids").await;
    assert!(!std::path::Path::new(guest.read("root/tmpdir").await.trim()).exists());
}

#[tokio::test]
async fn a_flood_is_cut_to_its_end() {
    let guest = Guest::start().await;
    let outcome = check(&guest, r"head -c 200M /dev/zero | tr '\0' '\377'; echo the end").await;
    assert!(outcome.output.ends_with("the end\n") && outcome.output.len() <= 3 * limits::OUTPUT_BYTES);
    assert!(guest.peak_mib() < 64);
}

#[tokio::test]
async fn checks_take_turns() {
    let guest = Guest::start().await;
    let alone = || check(&guest, "mkdir turn && sleep 0.1 && rmdir turn");
    for outcome in futures::future::join_all([(); 8].map(|()| alone())).await {
        assert_eq!(outcome.verdict, Verdict::Passed);
    }
}

#[tokio::test]
async fn a_check_keeps_its_turn_when_its_caller_hangs_up() {
    let guest = Guest::start().await;
    tokio::select! {
        _ = check(&guest, "echo >started; until [[ -e go ]]; do sleep 0.05; done; echo >finished") => panic!("too early"),
        _ = guest.read("root/started") => {}
    }
    let busy = guest.agent.check(&request("true", 1)).await.unwrap_err();
    assert!(busy.to_string().contains("429"), "{busy}");
    guest.write("root/go", "");
    assert_eq!(check(&guest, "[[ -e finished ]]").await.verdict, Verdict::Passed);
}
