//! Bash scripts that run to their end: plain runs, and checks with their verdicts.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use labyard_protocol::{Check, CheckOutcome, Run, RunOutcome, Verdict, limits, printable, printable_line};
use tempfile::TempDir;
use tokio::process::Command;

use crate::process::{self, Job};
use crate::root::{self, Root};

/// The time between TERM and KILL for anything but a check, which brings its own.
pub const GRACE: Duration = Duration::from_secs(3);

/// A script in a private directory. It runs from a file because one argument holds only 128 KiB.
pub struct Script(TempDir);

impl Script {
    pub fn new(text: &str) -> io::Result<Self> {
        // The second place lets a check give its verdict when the learner has filled or removed /tmp.
        Self::within("/tmp", text).or_else(|error| Self::within("/dev/shm", text).map_err(|_| error))
    }

    fn within(parent: &str, text: &str) -> io::Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let directory = tempfile::Builder::new().prefix("labyard").permissions(private).tempdir_in(parent)?;
        fs::write(
            directory.path().join("script"),
            text.trim_start_matches('\u{feff}').replace("\r\n", "\n"),
        )?;
        Ok(Self(directory))
    }

    pub fn command(&self, root: &Root) -> Command {
        let mut command = process::command(root, "bash");
        command.arg(self.0.path().join("script"));
        command
    }
}

/// What a script leaves in the background lives on, unless the script times out.
pub async fn run(root: &Root, run: &Run) -> io::Result<RunOutcome> {
    let script = Script::new(&run.script)?;
    let mut job = Job::spawn(&mut script.command(root))?;
    let (stdout, stderr) = job.output();
    let (code, stdout, stderr) = tokio::join!(
        job.wait_or_end(Duration::from_secs(run.timeout_seconds), GRACE),
        stdout.tail(limits::OUTPUT_BYTES),
        stderr.tail(limits::OUTPUT_BYTES),
    );
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ok(RunOutcome { code: code?, stdout: text(&stdout), stderr: text(&stderr) })
}

/// What a grader starts ends with it, unless it both leaves the session and drops `LABYARD_VERDICT`,
/// which is how a grader protects its clean-up.
pub async fn check(root: &Root, check: &Check) -> CheckOutcome {
    grade(root, check).await.unwrap_or_else(|error| CheckOutcome {
        verdict: Verdict::CouldNotCheck { reason: format!("the grader could not be run: {error}") },
        output: String::new(),
    })
}

async fn grade(root: &Root, check: &Check) -> io::Result<CheckOutcome> {
    let script = Script::new(&check.script)?;
    let (verdict_dir, temp_dir) = (script.0.path().join("verdict"), script.0.path().join("tmp"));
    fs::create_dir(&verdict_dir)?;
    fs::create_dir(&temp_dir)?;
    let mut command = script.command(root);
    command.env("LABYARD_VERDICT", &verdict_dir).env("TMPDIR", &temp_dir);
    command.env("LABYARD_TIME_SCALE", check.time_scale.max(1).to_string());

    let mark = format!("LABYARD_VERDICT={}", verdict_dir.display());
    let mut job = Job::spawn(&mut command)?.marked(mark);
    let (stdout, stderr) = job.output();
    let finish = async {
        let code = job.wait_or_end(check.timeout(), check.grace()).await;
        job.kill().await;
        code
    };
    let half = limits::OUTPUT_BYTES / 2;
    let (code, stdout, stderr) = tokio::join!(finish, stdout.tail(half), stderr.tail(half));
    let verdict = verdict(code?, said(&verdict_dir), &stderr, check.timeout_seconds);
    // A grader's copies can be large.
    tokio::task::spawn_blocking(move || drop(script)).await?;
    Ok(CheckOutcome { verdict, output: printable([stdout, stderr].concat(), 3 * limits::OUTPUT_BYTES) })
}

/// What the grader expected and found, if it wrote both.
fn said(directory: &Path) -> Option<(String, String)> {
    let read = |name| root::read_text(&directory.join(name)).ok();
    let clean = |text: String| printable(text.trim_end_matches('\n'), limits::VERDICT_BYTES);
    Some((clean(read("expected")?), clean(read("found")?)))
}

fn verdict(
    code: Option<i32>,
    said: Option<(String, String)>,
    stderr: &[u8],
    timeout_seconds: u64,
) -> Verdict {
    let reason = match (code, said) {
        (Some(0), _) => return Verdict::Passed,
        (Some(2), Some((expected, found))) => return Verdict::NotYet { expected, found },
        (Some(code), _) => format!("the grader exited with {code} and gave no verdict{}", last_words(stderr)),
        (None, _) => format!("the grader did not finish within {timeout_seconds} s"),
    };
    Verdict::CouldNotCheck { reason }
}

/// The last line of some output as the end of a sentence, if there is one.
pub fn last_words(output: &[u8]) -> String {
    let mut lines = output.rsplit(|&byte| byte == b'\n').map(|line| printable_line(line, 300));
    lines.find(|line| !line.is_empty()).map(|line| format!(": {line}")).unwrap_or_default()
}
