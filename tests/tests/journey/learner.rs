//! The journey's lab, and the steps in which a learner works on it.

use std::time::Duration;

use labyard_tests::Terminal;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::journey::{Journey, LAB, SESSION, within};

pub fn lab(machine: &Value) -> Value {
    let step = json!({
        "id": "greet",
        "title": "Write a greeting",
        "task": "Put `hello` in `/root/greeting`.",
        "check": "grep -qsx hello greeting || fail 'hello in /root/greeting' 'no such line'",
    });
    json!({
        "apiVersion": "labyard.dev/v1", "kind": "Lab", "metadata": {"name": LAB},
        "spec": {"title": "The journey", "machine": machine, "setup": "echo once | tee -a set-up /var/set-up", "steps": [step]},
    })
}

pub async fn check(journey: &Journey) {
    let not_yet = journey.labyard(&["check", SESSION, "--output", "json"]).await.exits(2);
    let not_yet: Value = serde_json::from_str(&not_yet).unwrap();
    assert_eq!([&not_yet["expected"], &not_yet["found"]], ["hello in /root/greeting", "no such line"]);

    pass_the_step(journey).await;
    let grade = &journey.session().await["status"]["steps"][0];
    assert!(grade["passed"] == true && grade["attempts"] == 2, "{grade}");
}

pub async fn pass_the_step(journey: &Journey) {
    journey.bash("echo hello >greeting").await;
    journey.labyard(&["check", SESSION]).await.success();
}

/// A shell answers, outlives its connection, and passes its exit code on.
pub async fn terminal(journey: &Journey) {
    let limit = journey.settings.timeout;
    let mut first = Terminal::open(journey.labyard_command(&["shell", SESSION]));
    shows(&mut first, "# ", limit).await;
    // What is awaited is never in what is typed, so the terminal's echo cannot satisfy it.
    first.press("answer=$((6 * 7)); echo \"日本 $answer $(stty size)\"\r").await;
    shows(&mut first, "日本 42 30 100", limit).await;
    first.press("~.").await;
    assert!(within(limit, "the terminal to detach", first.child.wait()).await.unwrap().success());

    let mut second = Terminal::open(journey.labyard_command(&["shell", SESSION]));
    shows(&mut second, "日本 42 30 100", limit).await;
    second.press("exit $answer\r").await;
    assert_eq!(within(limit, "the shell to exit", second.child.wait()).await.unwrap().code(), Some(42));
}

/// Neither the learner's firewall nor their link is in the way of a command or a check.
pub async fn firewall(journey: &Journey) {
    let card = journey.bash("ip -4 route show default | cut -d ' ' -f 5").await;
    journey
        .bash(&format!("iptables -P INPUT DROP; iptables -P OUTPUT DROP; ip link set {} down", card.trim()))
        .await;
    pass_the_step(journey).await;
    journey
        .bash(&format!("iptables -P INPUT ACCEPT; iptables -P OUTPUT ACCEPT; ip link set {} up", card.trim()))
        .await;
}

/// Like [`Terminal::shows`], with the journey's own timeout.
async fn shows(terminal: &mut Terminal, wanted: &str, limit: Duration) {
    let mut screen = Vec::new();
    let read = async {
        while !String::from_utf8_lossy(&screen).contains(wanted) {
            if !matches!(terminal.pty.read_buf(&mut screen).await, Ok(1..)) {
                return false;
            }
        }
        true
    };
    let is_shown = tokio::time::timeout(limit, read).await == Ok(true);
    assert!(is_shown, "the terminal did not show {wanted:?}, but:\n{}", String::from_utf8_lossy(&screen));
}
