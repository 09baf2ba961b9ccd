//! No case of `labyard lab test` sees what another left. Units, Docker and /usr are tested on a real guest.

use crate::{Example, assert_failures, sandbox};

const ONE_STEP: &str = "steps: [{id: one, title: One}]";

#[tokio::test]
async fn an_answer_does_not_pass_by_the_file_that_another_made() {
    let files = [
        ("steps/one/check.sh", "need_file /etc/x"),
        ("steps/one/right/a-nothing.sh", "true"),
        ("steps/one/right/b-file.sh", "touch /etc/x"),
    ];
    let report = Example::of(ONE_STEP, &files).test(&sandbox().await, &[], 1).await;
    assert_failures(&report, &[("one right/a-nothing", "was refused")]);
}

#[tokio::test]
async fn all_that_a_case_does_is_undone_and_the_learners_own_work_goes_on() {
    let describe = r"find /root /etc /usr/local /opt/app /var/tmp /home /srv /mnt /data/app /run/app /dev/shm /tmp/app \
                       -mindepth 1 -path /etc/alternatives -prune -o -printf '%p %y %m %n %l %T@\n' | sort
                     cat /etc/passwd /opt/app/{same-size,log}; grep -c /mnt /proc/mounts; grep -hx sleep /proc/*/comm";
    let vandal = r#"set -e
        [[ $(bash /srv/describe) == "$(</run/labyard/before)" ]]
        echo 'eve:x:7:7::/home/eve:/bin/sh' >>/etc/passwd
        mkdir -p /home/eve/$'a\nb\tc' /root/closed/in && chmod 0 /root/closed /usr/local/bin/tofu
        touch /var/tmp/a /data/app/a /run/app/a /dev/shm/a /tmp/app/a /usr/local/bin/-a $'/srv/\xff'
        cd /opt/app
        echo two >same-size && touch -d 2001-01-01 same-size
        echo more >>log
        rm -r folder link twin && ln -s /etc folder && mkdir link && mkfifo pipe
        mount -t tmpfs none /mnt && touch /mnt/a
        setsid env -i sh -c 'sleep 600 & sleep 600' &"#;
    let lab = Example::of(
        ONE_STEP,
        &[
            ("steps/one/check.sh", "need_file /root/done"),
            ("steps/one/wrong/a.sh", &format!("# expect: done\n{vandal}")),
            ("steps/one/right/a.sh", &format!("{vandal}\ntouch /root/done")),
        ],
    );
    let ns = sandbox().await;
    ns.labyard(["start", "--name", "a", "--wait"]).await.success();
    let bash = async |script: &str| ns.labyard(["exec", "a", "--", "bash", "-ec", script]).await.success();
    let own_work = "mkdir -p /opt/app/folder /srv /{data,run,tmp}/app; cat >/srv/describe; cd /opt/app
        echo one >same-size; touch -d 2001-01-01 same-size; touch folder/passwd; ln folder/passwd twin; ln -s log link
        sleep 600 >>log 2>&1 & echo $! >/run/labyard/job
        until [[ $(</proc/$!/comm) == sleep ]]; do :; done";
    ns.labyard(["exec", "a", "--", "bash", "-ec", own_work]).stdin(describe).await.success();
    let before = bash("bash /srv/describe | tee /run/labyard/before").await;

    let report = lab.test(&ns, &["--session", "a", "--yes"], 0).await;
    assert!(report["warnings"].is_null(), "{report:#}");
    assert_eq!(bash("bash /srv/describe").await, before);
    bash("[[ /proc/$(</run/labyard/job)/fd/1 -ef /opt/app/log ]]").await;
}

#[tokio::test]
async fn a_process_that_a_case_ends_is_started_again_by_its_step_or_else_said_to_be_lost() {
    let start = |name| format!("cp /bin/sleep /tmp/{name}; /tmp/{name} 600 & until runs {name}; do :; done");
    let library = "runs() { grep -qsx $1 /proc/*/comm; }
                   end() { kill -9 $(grep -lsx $1 /proc/*/comm | cut -d/ -f3); while runs $1; do :; done; }";
    let lab = Example::of(
        "steps: [{id: start, title: Start}, {id: end, title: End}]",
        &[
            ("lib.sh", library),
            ("tests/lib.sh", &format!("set -e; {library}")),
            ("setup.sh", &format!("{library}\n{}", start("of-lab"))),
            ("steps/start/check.sh", "runs of-answer || fail running not"),
            ("steps/start/right/a.sh", &start("of-answer")),
            ("steps/end/setup.sh", &format!("{library}\n{}", start("of-step"))),
            ("steps/end/check.sh", "! runs of-answer && ! runs of-step || fail ended running"),
            ("steps/end/wrong/other.sh", "# expect: ended\nend of-lab"),
            ("steps/end/right/a.sh", "end of-answer; end of-step"),
            ("steps/end/right/b.sh", "end of-step; end of-answer"),
        ],
    );
    let report = lab.test(&sandbox().await, &[], 0).await;
    let warnings = report["warnings"].as_array().unwrap();
    assert!(warnings.len() == 1 && warnings[0].as_str().unwrap().contains("process of-lab"), "{report:#}");
}

#[tokio::test]
async fn a_check_is_blamed_for_what_it_changes_anywhere_and_not_for_a_job_that_writes() {
    let lab = Example::of(
        "steps: [{id: fair, title: Fair}, {id: meddling, title: Meddling}]",
        &[
            ("steps/fair/setup.sh", "while date +%N >/etc/tick; do sleep 0.05; done &"),
            ("steps/fair/check.sh", "need_file /root/a; sleep 0.1"),
            ("steps/fair/right/a.sh", "touch a"),
            (
                "steps/meddling/check.sh",
                "echo >>/etc/hosts; setsid -f sleep 600 &>/dev/null; until grep -qsa ^sleep.600 /proc/*/cmdline; do :; done",
            ),
            ("steps/meddling/right/a.sh", "true"),
        ],
    );
    let report = lab.test(&sandbox().await, &["--quick"], 1).await;
    assert_failures(&report, &[("meddling right/a", "changed by the check\n/etc/hosts\nprocess sleep")]);
}
