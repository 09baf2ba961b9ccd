//! `exec`, `cp` and `check` against the real agent.

use std::os::unix::fs::PermissionsExt;

use crate::{Example, sandbox, write};

#[tokio::test]
async fn exec_passes_bytes_arguments_and_exit_codes_through() {
    let ns = sandbox().await;
    ns.labyard(["start", "--name", "a", "--wait"]).await.success();
    let exec = |command: &[&str]| ns.labyard(["exec", "a", "--"]).args(command);

    let mut random = fastrand::Rng::with_seed(1);
    let bytes: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(3 << 20).collect();
    assert!(exec(&["cat"]).stdin(bytes.clone()).await.stdout_bytes == bytes);
    exec(&["true"]).stdin(bytes).await.success();
    assert_eq!(exec(&["printf", "%s|", "$(id)", "a b", "-n", ""]).await.success(), "$(id)|a b|-n||");

    let failed = exec(&["bash", "-c", "pwd; echo err >&2; exit 7"]).await;
    assert_eq!((failed.exits(7).as_str(), failed.stderr.as_str()), ("/root\n", "err\n"));
    exec(&["no-such-program"]).await.exits(127);
    ns.labyard(["exec", "b", "--", "true"]).await.exits(1);
}

#[tokio::test]
async fn cp_carries_files_and_directories_both_ways() {
    let ns = sandbox().await;
    ns.labyard(["start", "--name", "a", "--wait"]).await.success();
    let here = tempfile::tempdir().unwrap();
    let cp = |from: &str, to: &str| ns.labyard(["cp", from, to]).current_dir(&here);
    let script = here.path().join("project/深い dir/run.sh");
    write(&script, "#!/bin/sh\necho ran\n");
    std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();

    cp("project", "a:").await.success();
    assert_eq!(ns.labyard(["exec", "a", "--", "project/深い dir/run.sh"]).await.success(), "ran\n");
    cp("a:project", "back").await.success();
    cp("a:/root/project/深い dir/run.sh", ".").await.success();
    for copy in ["back/深い dir/run.sh", "run.sh"] {
        assert_eq!(std::fs::read(here.path().join(copy)).unwrap(), std::fs::read(&script).unwrap());
    }
    cp("a:absent", ".").await.fails_with("No such file");
    cp("run.sh", "a:absent/x").await.fails_with("does not exist");
}

#[tokio::test]
async fn an_unruly_script_gets_a_clear_result_and_harms_nothing() {
    let ns = sandbox().await;
    let lab = Example::new(&ns).await;
    ns.labyard(["apply", "--yes", "-f"]).args([lab.path()]).await.success();
    ns.labyard(["start", "demo", "--name", "a", "--wait"]).await.success();
    let save = async |file: &str, text: &str| {
        ns.labyard(["exec", "a", "--", "tee", file]).stdin(text).await.success()
    };
    save("hello/greeting.txt", "hello, world\n").await;
    ns.labyard(["check", "a"]).await.exits(0);

    for (script, said) in [
        ("sleep 4242", "still running"),
        ("for _ in {1..600}; do setsid sleep 4242 & done; wait", "it was st"),
        ("yes", "more than 1 MiB"),
        (r"printf 'a\xff\033]0;title\007\033[2Jb'", "the output: a\u{fffd}"),
    ] {
        save("hello/greet.sh", script).await;
        let result = ns.labyard(["check", "a"]).await.exits(2);
        assert!(result.contains(said) && !result.contains(['\x1b', '\x07']), "{script}: {result}");
    }
    let processes = ns.labyard(["exec", "a", "--", "bash", "-c", "cat /proc/*/comm"]).await.stdout;
    assert!(processes.contains("bash") && !processes.contains("sleep\nsleep"), "{processes}");
    save("hello/greet.sh", r#"echo "hello, $1""#).await;
    ns.labyard(["check", "a"]).await.exits(0);
    assert_eq!(ns.get("LabSession", "a").await.unwrap()["status"]["score"], "2/2");
}
