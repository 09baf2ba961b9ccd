//! Runs a lab's cases in one session.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use labyard_content::answers::Answer;

use super::attack;
use super::guest::call;
use super::judge::{self, Wanted};
use super::machines::{Calls, Machines, Start};
use super::plan::{Case, Walk};
use super::report::{self, LabReport};
use crate::output;

pub struct Runner<'a> {
    pub machines: &'a Machines<'a>,
    /// How many times a right answer must pass.
    pub rounds: usize,
}

impl Runner<'_> {
    /// Adds each result to `report` at once, so that they outlast an interruption.
    pub async fn run(&self, walks: &[Walk], report: &mut LabReport) -> Result<()> {
        for (index, walk) in walks.iter().enumerate() {
            if index > 0 {
                self.machines.start_over().await?;
            }
            for (index, step) in walk.steps.iter().enumerate() {
                let mut start = self.machines.start(step, &walk.steps[..index]).await?;
                if self.step(&mut start, walk, report).await? || index + 1 == walk.steps.len() {
                    continue;
                }
                // That is a failed case already, and no reason to give up the other walks.
                if !walk.without.is_empty() {
                    break;
                }
                bail!(
                    "the steps after {} cannot be reached without a right answer to it that runs{}",
                    step.id,
                    also_unanswered(walk, index)
                );
            }
        }
        Ok(())
    }

    /// Tells whether the last case left a solution for the next step to start from.
    async fn step(&self, start: &mut Start<'_>, walk: &Walk, report: &mut LabReport) -> Result<bool> {
        let (step, mut solved) = (start.step, false);
        for case in &step.cases {
            let started = Instant::now();
            let (ran, problem) = match case {
                Case::Untouched => self.case(start, None, &[Wanted::Refusal(&[])]).await?,
                Case::Wrong(answer) => {
                    self.case(start, Some(answer), &[Wanted::Refusal(&answer.expect)]).await?
                }
                Case::Right(answer) => {
                    self.case(start, Some(answer), &vec![Wanted::Pass; self.rounds]).await?
                }
                Case::PassThrough(answer) => self.case(start, Some(answer), &[]).await?,
                Case::Open => self.case(start, None, &[]).await?,
                Case::NoRightAnswer => (false, Some(judge::no_right_answer(&step.id))),
                Case::Choose { choices, right } => {
                    let wanted = if *right { Wanted::Pass } else { Wanted::Refusal(&[]) };
                    (
                        true,
                        judge::misjudgement(
                            wanted,
                            &self.machines.of(step).choose(&step.id, choices).await?,
                            &[],
                        ),
                    )
                }
                Case::Cheats(plan) => {
                    attack::run(start, plan, report).await?;
                    continue;
                }
            };
            solved = ran;
            let name = walk.name_of(case);
            match (case, &problem) {
                (Case::Open, None) => output::note(format!("opened  {}, step {}", report.lab, step.id)),
                (Case::PassThrough(_), None) => {
                    output::note(format!("solved  {}, step {}: {name}", report.lab, step.id));
                }
                _ => report.add(report::Case::new(&step.id, &name, problem, started.elapsed())),
            }
        }
        Ok(solved)
    }

    /// Tells whether the answer ran, and gives the first misjudgement if there is one.
    async fn case(
        &self,
        start: &mut Start<'_>,
        answer: Option<&Answer>,
        checks: &[Wanted<'_>],
    ) -> Result<(bool, Option<String>)> {
        let (machines, step) = (self.machines, start.step);
        let script = answer.map(|answer| machines.answer(answer)).unwrap_or_default();
        let fingerprint = if checks.is_empty() { "" } else { "fingerprint\n" };
        // What the setup or the answer left running may change things too. So before a check is blamed, the case is
        // played again, with a pause that shows what changes without it.
        let mut pause: Option<Duration> = None;
        'play: loop {
            let watch = pause.map(|pause| call("sleep", &[&pause.as_secs().to_string()]) + "changes\n");
            let after = &(fingerprint.to_owned() + &watch.unwrap_or_default());
            let by_itself = match start.play(Calls { before: "", answer: &script, after }).await? {
                Ok(changed) => changed,
                Err(why) => return Ok((false, Some(format!("could not be set up\n{why}")))),
            };
            for (round, wanted) in checks.iter().enumerate() {
                let started = Instant::now();
                let verdict = machines.of(step).check(&step.id).await?;
                let (changes, mut changed) = (machines.everywhere("changes\n").await?, Vec::new());
                for ((guest, changes), by_itself) in machines.guests.iter().zip(&changes).zip(&by_itself) {
                    changed.extend(judge::blamed(changes, by_itself).iter().map(|thing| guest.label(thing)));
                }
                let Some(problem) = judge::misjudgement(*wanted, &verdict, &changed) else { continue };
                if pause.is_none() && judge::misjudgement(*wanted, &verdict, &[]).is_none() {
                    pause = Some(started.elapsed() * 2 + Duration::from_secs(1));
                    continue 'play;
                }
                return Ok((
                    true,
                    Some(if round == 0 { problem } else { format!("passed once, but then {problem}") }),
                ));
            }
            start.dirty = answer.is_some() || step.setup.is_some();
            return Ok((true, None));
        }
    }
}

fn also_unanswered(walk: &Walk, index: usize) -> String {
    let later = walk.steps[index + 1..].iter().filter(|step| step.cases.contains(&Case::NoRightAnswer));
    let ids: Vec<_> = later.map(|step| step.id.as_str()).collect();
    if ids.is_empty() {
        String::new()
    } else {
        format!("; a right answer is also missing for {}", ids.join(", "))
    }
}
