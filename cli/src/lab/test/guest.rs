//! Calls the shell functions of `guest/` on one of a session's machines, and asks for its steps' verdicts.

use anyhow::{Context, Result};
use labyard_client::wire::{CheckQuery, CheckReply, CheckResult};
use labyard_protocol::{Frame, Verdict};

use crate::gateway::{Gateway, Target};
use crate::guest::{check, exec};
use crate::text;

const FUNCTIONS: &str = concat!(
    include_str!("guest/run.sh"),
    include_str!("guest/files.sh"),
    include_str!("guest/system.sh"),
    include_str!("guest/docker.sh"),
    include_str!("guest/snapshots.sh"),
    include_str!("guest/cheats.sh"),
);

/// Room for a line about each file of some large packages.
const OUTPUT_BYTES: usize = 16 << 20;

pub struct Guest<'a> {
    pub gateway: &'a Gateway,
    pub session: &'a str,
    /// The Lab whose checks are run.
    pub lab: &'a str,
    /// None for the first, or the only one.
    pub machine: Option<&'a str>,
}

/// What a script printed if it succeeded, or else why it failed. Either way the guest was reached.
pub type Ran = std::result::Result<String, String>;

impl Guest<'_> {
    pub async fn check(&self, step: &str) -> Result<Verdict> {
        self.gateway.check(self.session, step, &self.dry_run()).await.map(verdict)
    }

    pub async fn choose(&self, step: &str, choices: &[u32]) -> Result<Verdict> {
        self.gateway.answer(self.session, step, &self.dry_run(), choices).await.map(verdict)
    }

    pub fn target(&self) -> Target<'_> {
        Target { session: self.session, machine: self.machine }
    }

    fn dry_run(&self) -> CheckQuery {
        CheckQuery { dry_run: true, lab: Some(self.lab.to_owned()) }
    }

    pub async fn require(&self, calls: &str) -> Result<String> {
        let ran = self.script(calls).await.and_then(|ran| ran.map_err(anyhow::Error::msg));
        match self.machine {
            Some(machine) => ran.with_context(|| format!("on {machine}")),
            None => ran,
        }
    }

    /// Names a path or another thing of this machine.
    pub fn label(&self, thing: &str) -> String {
        label(self.machine, thing)
    }

    pub async fn script(&self, calls: &str) -> Result<Ran> {
        bash(self.gateway, self.target(), &format!("{FUNCTIONS}\n{calls}")).await
    }
}

/// `MACHINE:THING`, as `scp` has it. A thing of the first machine needs no more than its own name.
pub fn label(machine: Option<&str>, thing: &str) -> String {
    machine.map_or_else(|| thing.to_owned(), |machine| format!("{machine}:{thing}"))
}

/// Runs a script of any length on one of a session's machines.
pub async fn bash(gateway: &Gateway, target: Target<'_>, script: &str) -> Result<Ran> {
    // bash itself would read a pipe one byte at a time, and leave the rest for an answer to read.
    let command = ["bash", "-c", r#"eval "$(cat)""#].map(String::from).into();
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let socket = gateway.exec(target).await?;
    let code = exec::converse(socket, command, script.as_bytes(), |frame| {
        match frame {
            Frame::Stdout(bytes) if stdout.len() < OUTPUT_BYTES => stdout.extend(bytes),
            Frame::Stderr(bytes) if stderr.len() < labyard_protocol::limits::OUTPUT_BYTES => {
                stderr.extend(bytes);
            }
            _ => {}
        }
        Ok(())
    });
    Ok(match (code.await?, text::block(stderr).trim_end()) {
        (0, _) => Ok(text::block(stdout)),
        (code, "") => Err(format!("the guest's shell exited with status {code}")),
        (_, why) => Err(why.to_owned()),
    })
}

fn verdict(reply: CheckReply) -> Verdict {
    match reply.result {
        CheckResult::Passed => Verdict::Passed,
        CheckResult::NotYet => Verdict::NotYet {
            expected: reply.expected.unwrap_or_default(),
            found: reply.found.unwrap_or_default(),
        },
        CheckResult::CouldNotCheck => Verdict::CouldNotCheck { reason: check::breakdown(&reply) },
    }
}

/// One line of bash that calls a function of `guest/`. The arguments stay text.
pub fn call(function: &str, arguments: &[&str]) -> String {
    let quoted: String =
        arguments.iter().map(|argument| format!(" {}", text::shell_word(argument))).collect();
    format!("{function}{quoted}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_reach_the_function_unread_by_the_shell() {
        let text = "it's $(id) `id` \\ \"x\"\n!*";
        let echoed = std::process::Command::new("bash")
            .args(["-c", &call("printf", &["%s|%s", "", text])])
            .output()
            .unwrap();
        assert_eq!(echoed.stdout, format!("|{text}").as_bytes());
    }
}
