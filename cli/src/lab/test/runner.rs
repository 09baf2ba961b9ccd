//! Runs a lab's cases in one guest. A case is one request to prepare it, then two for each check.

use std::time::Instant;

use anyhow::{Result, bail};
use labyard_client::wire::{CheckQuery, CheckReply, CheckResult};
use labyard_content::Folder;
use labyard_content::answers::Answer;
use labyard_protocol::{Frame, Verdict, limits};

use super::judge::{self, Wanted};
use super::plan::{Case, StepPlan};
use super::report;
use crate::gateway::Gateway;
use crate::guest::{check, exec};
use crate::{output, text};

const FUNCTIONS: &str = include_str!("guest.sh");

pub struct Runner<'a> {
    pub gateway: &'a Gateway,
    pub session: &'a str,
    /// The Lab whose checks are run.
    pub lab: &'a str,
    pub folder: &'a Folder,
    /// How many times a right answer must pass.
    pub rounds: usize,
}

/// What a script printed if it succeeded, or else why it failed. Either way the guest was reached.
type Ran = std::result::Result<String, String>;

impl Runner<'_> {
    /// With `remember`, the guest can later be put back by [`Self::finish`].
    pub async fn begin(&self, remember: bool, setup: Option<&str>) -> Result<()> {
        let begin =
            remember.then(|| call("begin", &[self.file("tests/save.sh"), self.file("tests/restore.sh")]));
        let setup = setup.map(|setup| call("run", &["setup.sh", setup]));
        self.require(&begin.into_iter().chain(setup).collect::<String>()).await.map(drop)
    }

    pub async fn finish(&self) -> Result<()> {
        self.require("finish\n").await.map(drop)
    }

    /// Adds each result to `report` at once, so that they outlast an interruption.
    pub async fn run(&self, plan: &[StepPlan], report: &mut report::LabReport) -> Result<()> {
        for (index, step) in plan.iter().enumerate() {
            let solved = self.step(step, report).await?;
            if !solved && index + 1 < plan.len() {
                bail!("the steps after {} cannot be reached without a right answer to it that runs", step.id);
            }
        }
        Ok(())
    }

    /// Tells whether the last case left a solution for the next step to start from.
    async fn step(&self, step: &StepPlan, report: &mut report::LabReport) -> Result<bool> {
        let mut started = Instant::now();
        if step.cases.len() > 1 {
            self.require(&call("save", &["step", self.file("tests/save.sh"), self.file("tests/restore.sh")]))
                .await?;
        }
        let (mut dirty, mut solved) = (false, false);
        for case in &step.cases {
            let checks = match case {
                Case::Untouched => vec![Wanted::Refusal(&[])],
                Case::Wrong(answer) => vec![Wanted::Refusal(&answer.expect)],
                Case::Right(_) => vec![Wanted::Pass; self.rounds],
                Case::PassThrough(_) | Case::NoRightAnswer => Vec::new(),
            };
            let prepared = match case {
                Case::NoRightAnswer => Err(format!("is missing; add one as steps/{}/right/NAME.sh", step.id)),
                _ => self.prepare(dirty, case.answer(), !checks.is_empty()).await?,
            };
            solved = prepared.is_ok();
            let problem = match prepared {
                Ok(_) => self.check(&step.id, &checks).await?,
                Err(problem) => Some(problem),
            };
            dirty = case.answer().is_some() || problem.is_some();

            if checks.is_empty() && problem.is_none() {
                output::note(format!("solved  {}, step {}: {}", report.lab, step.id, case.name()));
            } else {
                let result = report::Case::new(&step.id, case.name(), problem, started.elapsed());
                output::note(result.progress(&report.lab));
                report.cases.push(result);
            }
            started = Instant::now();
        }
        Ok(solved)
    }

    async fn prepare(&self, restore: bool, answer: Option<&Answer>, fingerprint: bool) -> Result<Ran> {
        let calls = [
            restore.then(|| call("restore", &["step"])),
            answer.map(|answer| call("run", &["the answer", &answer.script, self.file("tests/lib.sh")])),
            fingerprint.then(|| call("fingerprint", &[])),
        ];
        let ran = self.script(&calls.into_iter().flatten().collect::<String>()).await?;
        Ok(ran.map_err(|why| format!("could not be set up\n{why}")))
    }

    /// Gives the first misjudgement, if there is one.
    async fn check(&self, step: &str, checks: &[Wanted<'_>]) -> Result<Option<String>> {
        for (round, wanted) in checks.iter().enumerate() {
            let query = CheckQuery { dry_run: true, lab: Some(self.lab.to_owned()) };
            let verdict = verdict(self.gateway.check(self.session, step, &query).await?);
            let changed: Vec<_> = self.require("changes\n").await?.lines().map(str::to_owned).collect();
            if let Some(problem) = judge::misjudgement(*wanted, &verdict, &changed) {
                return Ok(Some(if round == 0 {
                    problem
                } else {
                    format!("passed once, but then {problem}")
                }));
            }
        }
        Ok(None)
    }

    fn file(&self, path: &str) -> &str {
        self.folder.get(path).unwrap_or_default()
    }

    async fn require(&self, calls: &str) -> Result<String> {
        self.script(calls).await?.map_err(anyhow::Error::msg)
    }

    async fn script(&self, calls: &str) -> Result<Ran> {
        // The braces make bash read all of the script before any of it can read stdin.
        let script = format!("{{\n{FUNCTIONS}\n{calls}}} </dev/null\n");
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let socket = self.gateway.exec(self.session).await?;
        let code = exec::converse(socket, vec!["bash".to_owned()], script.as_bytes(), |frame| {
            match frame {
                Frame::Stdout(bytes) if stdout.len() < limits::OUTPUT_BYTES => stdout.extend(bytes),
                Frame::Stderr(bytes) if stderr.len() < limits::OUTPUT_BYTES => stderr.extend(bytes),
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

/// One line of bash that calls a function of guest.sh. The arguments stay text.
fn call(function: &str, arguments: &[&str]) -> String {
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
