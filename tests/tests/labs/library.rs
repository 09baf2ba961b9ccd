//! The promises of `labs/lib` that no lab's answers can show: faults are never the
//! learner's, and the learner's files survive whatever happens to a check.

use labyard_tests::Namespace;

use crate::{Example, sandbox};

const PASSED: i32 = 0;
const COULD_NOT_CHECK: i32 = 1;
const NOT_YET: i32 = 2;

/// Starts the session `a`, of a lab with this setup and these checks.
async fn start(setup: &str, timeout: &str, checks: &[&str]) -> Namespace {
    let ns = sandbox().await;
    let lab = Example::new(&ns).await;
    std::fs::remove_dir_all(lab.path().join("steps")).unwrap();
    let mut outline = String::from("title: Library\ntranslations: [{language: ja-JP}]\nsteps:\n");
    for (index, check) in checks.iter().enumerate() {
        outline += &format!("- {{id: s{index}, title: Step, timeout: {timeout}}}\n");
        lab.write(&format!("steps/s{index}/task.md"), "Nothing.");
        lab.write(&format!("steps/s{index}/check.sh"), check);
    }
    lab.write("lab.yaml", &outline);
    lab.write("setup.sh", setup);
    ns.labyard(["apply", "--yes", "-f"]).args([lab.path()]).await.success();
    ns.labyard(["start", "demo", "--name", "a", "--wait"]).await.success();
    ns
}

async fn assert_verdicts(setup: &str, cases: &[(&str, i32)]) -> Namespace {
    let ns = start(setup, "2m", &cases.iter().map(|(check, _)| *check).collect::<Vec<_>>()).await;
    for (index, (_, verdict)) in cases.iter().enumerate() {
        ns.labyard(["check", "a", &format!("s{index}"), "--dry-run"]).await.exits(*verdict);
    }
    ns
}

async fn bash(ns: &Namespace, script: &str) -> String {
    ns.labyard(["exec", "a", "--", "bash", "-c", script]).await.success()
}

#[tokio::test]
async fn a_verdict_survives_a_subshell_and_a_bug_is_no_verdict() {
    let cases = [
        ("text=$(fail this that) || true", NOT_YET),
        ("echo | while read -r; do fail this that; done || true", NOT_YET),
        ("misspelt || fail this that", COULD_NOT_CHECK),
        ("misspelt || true", COULD_NOT_CHECK),
        ("holds '{}' 'not a filter' || fail this that", COULD_NOT_CHECK),
        ("grep word /missing; true", COULD_NOT_CHECK),
        ("on_exit false", COULD_NOT_CHECK),
        ("run env; [[ $OUT == *PATH=* && $OUT != *LABYARD_VERDICT* ]]", PASSED),
    ];
    assert_verdicts("true", &cases).await;
}

#[tokio::test]
async fn a_broken_tofu_is_not_blamed_on_the_learner_and_a_held_lock_is_no_obstacle() {
    let setup = r#"set -e; mkdir work; cd work
        echo 'resource "terraform_data" "a" {}' >main.tf
        tofu init && tofu apply -auto-approve"#;
    let check = "use_copy /root/work; expect_clean /root/work";
    let with_tofu = |body: &str| {
        format!("bin=$(scratch); echo '{body}' >$bin/tofu; chmod +x $bin/tofu; PATH=$bin:$PATH; {check}")
    };
    let locked = format!(
        "sleep 600 | tofu -chdir=work destroy &>/dev/null &
        until [[ -e work/.terraform.tfstate.lock.info ]]; do sleep 0.1; done; {check}"
    );
    let cases = [
        (&*with_tofu("exit 0"), COULD_NOT_CHECK),
        (&with_tofu("echo Error >&2; exit 1"), COULD_NOT_CHECK),
        (&with_tofu("kill -9 $$"), COULD_NOT_CHECK),
        (&locked, PASSED),
    ];
    assert_verdicts(setup, &cases).await;
}

#[tokio::test]
async fn neither_a_script_nor_a_link_leads_from_the_copy_to_the_original() {
    let setup = "mkdir work; echo mine | tee work/file outside
        ln -s /root/work/file work/in; ln -s /root/outside work/out";
    let check = r#"use_copy /root/work
        echo more | tee -a "$COPY/in" "$COPY/out"
        run sh -c 'echo again >>/root/work/file'
        expect_file "$COPY/file" mine more again"#;
    // A failing unshare is how a machine that allows no namespaces looks.
    let without_namespaces =
        format!("bin=$(scratch); ln -s /bin/false $bin/unshare; PATH=$bin:$PATH; {check}");
    let ns = assert_verdicts(setup, &[(check, PASSED), (&without_namespaces, PASSED)]).await;
    assert_eq!(bash(&ns, "cat work/file outside; ls -d work*").await, "mine\nmine\nwork\n");
}

#[tokio::test]
async fn a_file_that_is_too_big_to_copy_is_named_with_the_space() {
    let check = r#"mount -t tmpfs -o size=2m none "$_work"; use_copy /root/work"#;
    let ns = start("mkdir work; head -c 5M /dev/zero >'work/big file'", "2m", &[check]).await;
    let verdict = ns.labyard(["check", "a"]).await.exits(NOT_YET);
    assert!(
        verdict.contains("/root/work/big file is 5 MiB") && verdict.contains("2 MiB that are free"),
        "{verdict}"
    );
}

#[tokio::test]
async fn a_scratch_directory_never_takes_the_name_of_a_file_that_a_run_needs() {
    let checks = ["log", "out", "err"].map(|name| {
        format!(
            r#"mktemp() {{ mkdir "${{2%XXX}}{name}" && echo "${{2%XXX}}{name}"; }}
            directory=$(scratch); run echo hello; [[ -d $directory && $OUT == hello ]]"#
        )
    });
    assert_verdicts("true", &checks.each_ref().map(|check| (check.as_str(), PASSED))).await;
}

#[tokio::test]
async fn a_check_that_times_out_still_cleans_up() {
    // The slow mktemp stands for an emulated guest, on which cleaning up takes a while.
    let check = "undo() { rm /root/$marker; }
        mktemp() { sleep 0.3; command mktemp \"$@\"; }
        marker=probe; touch $marker reached; on_exit undo; use_copy /root/work
        run -t 600 sh -c 'rm file; trap \"\" TERM; setsid sleep 600 & sleep 600'";
    let ns = start("mkdir work; touch work/file", "5s", &[check, "settle"]).await;
    ns.labyard(["check", "a", "s0", "--dry-run"]).await.exits(COULD_NOT_CHECK);
    ns.labyard(["check", "a", "s1", "--dry-run"]).await.exits(PASSED);
    let left = "ls -d probe reached work/file 2>/dev/null; grep -sx sleep /proc/*/comm; true";
    assert_eq!(bash(&ns, left).await, "reached\nwork/file\n");
}

#[tokio::test]
async fn a_reason_comes_in_the_language_asked_for_and_its_values_stay_as_they_are() {
    let own = r#"translate ja <<'END'
{1} before {2}
  {2} の前に {1}
no such file
  訳
END
        fail "$(say '{1} before {2}' '{2} & %s $(touch ran)' 'no such file')" "$(say 'only in {1}' English)""#;
    let ns = start("true", "2m", &[own, "say() { echo mine; }; need_file /missing"]).await;
    let check = async |step: &str, options: &[&str]| {
        ns.labyard(["check", "a", step, "--dry-run"]).args(options).await.exits(NOT_YET)
    };
    let japanese = ["--language", "ja-JP"];
    for (step, options, texts) in [
        ("s0", &japanese[..], ["no such file の前に {2} & %s $(touch ran)", "only in English"]),
        ("s0", &[], ["{2} & %s $(touch ran) before no such file", "only in English"]),
        ("s1", &japanese, ["ファイル /missing", "そのファイルはありません"]),
        ("s1", &[], ["the file /missing", "no such file"]),
    ] {
        let verdict = check(step, options).await;
        assert!(texts.iter().all(|text| verdict.contains(text)), "{verdict}");
    }
    bash(&ns, "[[ ! -e ran ]]").await;
}
