//! Plays a step's [cheats](super::cheats) in the guest, and reports those that survive.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use labyard_content::answers::Answer;
use labyard_protocol::Verdict;

use super::cheats::accepted::{self, FILE};
use super::cheats::omit::Omission;
use super::cheats::outcome::Outcome;
use super::cheats::paste::{GUESS, Pastes};
use super::cheats::plan::{MOST_FILES, Plan, Written};
use super::cheats::replay;
use super::guest::call;
use super::machine::Start;
use super::report::{Case, LabReport};
use crate::text;

/// What a cheat did, if it passed.
type Survivor = Option<String>;

struct Attack<'a, 'b> {
    start: &'a mut Start<'b>,
    plan: &'a Plan,
    report: &'a mut LabReport,
    /// The names of the cheats so far, and when the last one ended.
    tried: BTreeSet<String>,
    since: Instant,
}

pub async fn run(start: &mut Start<'_>, plan: &Plan, report: &mut LabReport) -> Result<()> {
    let mut attack = Attack { start, plan, report, tried: BTreeSet::new(), since: Instant::now() };
    let (mut seen, mut all_ran) = (BTreeSet::new(), true);
    for (answer, omissions) in &plan.answers {
        all_ran &= attack.answer(answer, omissions, &mut seen).await?;
    }
    for name in plan.accepted.keys().filter(|name| all_ran && plan.wants(name)) {
        if !attack.tried.contains(name) {
            attack.add(
                name,
                Some(format!("is accepted in {FILE}, but there is no such cheat; remove it there")),
                None,
            );
        }
    }
    Ok(())
}

impl Attack<'_, '_> {
    /// Tells whether the answer runs. `seen` has the paths that other answers have written.
    async fn answer(
        &mut self,
        answer: &Answer,
        omissions: &[Omission],
        seen: &mut BTreeSet<String>,
    ) -> Result<bool> {
        let (machine, step) = (self.start.machine, self.start.step);
        let on_files = self.plan.may_want("cheat/paste:") || self.plan.may_want("cheat/replay:");
        if !on_files && omissions.is_empty() {
            return Ok(true);
        }
        let started = Instant::now();
        let written =
            match self.start.play(&format!("fingerprint\n{}written\n", machine.answer(answer))).await? {
                Ok(written) => Written::parse_all(&written),
                Err(why) => {
                    let name = format!("cheat/omit:{}", answer.name.trim_start_matches("right/"));
                    self.add(
                        &name,
                        Some(format!("could not be made, as {} does not run\n{why}", answer.name)),
                        None,
                    );
                    return Ok(false);
                }
            };
        // A wait for what the missing command would have started must not last for ever.
        let limit = started.elapsed() * 3 + Duration::from_secs(5);
        let mut runs = vec![Outcome::parse(&machine.guest.require("outcome\n").await?)];

        let files: Vec<_> = written.iter().filter(|file| on_files && !seen.contains(&file.path)).collect();
        if files.len() > MOST_FILES {
            machine.warn(format!(
                "{}, step {}: cheats were tried on only {MOST_FILES} of the {} files that {} writes",
                self.report.lab,
                step.id,
                files.len(),
                answer.name
            ));
        }
        for file in files.into_iter().take(MOST_FILES) {
            if self.file(file, answer).await? {
                seen.insert(file.path.clone());
            }
        }
        for omission in omissions {
            let survivor = self.omit(omission, answer, limit, &mut runs).await?;
            self.judge(&omission.name, survivor)?;
        }
        Ok(true)
    }

    /// Starts from, and leaves, what `answer` left. Tells whether the check looks at the file.
    async fn file(&mut self, file: &Written, answer: &Answer) -> Result<bool> {
        let (machine, path) = (self.start.machine, file.path.as_str());
        let (paste, replay) = (file.cheat("paste"), file.cheat("replay"));
        let (pastes, replays) = (self.plan.wants(&paste), file.is_script && self.plan.wants(&replay));
        // A file with a random name is gone if the answer has been run again.
        if !(pastes || replays) || machine.guest.script(&call("set_aside", &[path])).await?.is_err() {
            return Ok(false);
        }
        let verdicts =
            [self.check_after(&call("remove", &[path])).await?, self.check_with(path, GUESS).await?];
        let is_graded = verdicts.iter().any(|verdict| *verdict != Verdict::Passed);
        if is_graded && pastes {
            let survivor = self.paste(file, &verdicts).await?;
            self.judge(&paste, survivor)?;
        }
        if is_graded && replays {
            let survivor = self.replay(path).await?;
            self.judge(&replay, survivor)?;
        }
        // The check may have run what was pasted.
        if !machine.guest.require(&(call("put_back", &[path]) + "changes\n")).await?.is_empty() {
            self.play_again(answer, "fingerprint\n").await?;
        }
        Ok(is_graded)
    }

    /// `verdicts` are those on the file when it is missing, and when it holds a guess.
    async fn paste(&self, file: &Written, verdicts: &[Verdict]) -> Result<Survivor> {
        let mut pastes = Pastes::default();
        verdicts.iter().for_each(|verdict| pastes.heard(verdict));
        while let Some(text) = pastes.next() {
            let verdict = self.check_with(&file.path, &text).await?;
            if verdict == Verdict::Passed {
                let path = &file.path;
                return Ok(Some(format!(
                    "{path} held only this, from the check's message:\n{}",
                    excerpt(&text)
                )));
            }
            // A script is given unseen input, so its every message is new and none is worth following.
            if !file.is_script {
                pastes.heard(&verdict);
            }
        }
        Ok(None)
    }

    async fn replay(&self, path: &str) -> Result<Survivor> {
        self.check_after(&call("start_recording", &[path])).await?;
        let recording = self.start.machine.guest.require(&call("stop_recording", &[path])).await?;
        let script =
            replay::script(path, &recording).ok_or_else(|| anyhow!("cannot record what {path} prints"))?;
        let passed = self.check_with(path, &script).await? == Verdict::Passed;
        Ok(passed.then(|| format!("{path} only repeated its recorded output:\n{}", excerpt(&script))))
    }

    /// `runs` are the outcomes of the whole answer so far.
    async fn omit(
        &mut self,
        omission: &Omission,
        answer: &Answer,
        limit: Duration,
        runs: &mut Vec<Outcome>,
    ) -> Result<Survivor> {
        let (machine, step) = (self.start.machine, self.start.step);
        let attempt =
            call("try", &[&limit.as_secs().to_string(), &omission.script, machine.file("tests/lib.sh")]);
        self.start.play(&attempt).await?.map_err(anyhow::Error::msg)?;
        if machine.guest.check(&step.id).await? != Verdict::Passed {
            return Ok(None);
        }
        let outcome = Outcome::parse(&machine.guest.require("outcome\n").await?);
        if !outcome.differences(runs).is_empty() {
            // A clock that moved between the first run and this cheat has also moved between that run and a later one.
            runs.push(Outcome::parse(&self.play_again(answer, "outcome\n").await?));
        }
        let differences: Vec<_> = outcome.differences(runs).into_iter().collect();
        Ok((!differences.is_empty()).then(|| {
            format!(
                "{} was run without:\n{}\nThat made a difference to:\n{}",
                answer.name,
                excerpt(&omission.command),
                excerpt(&differences.join("\n"))
            )
        }))
    }

    async fn play_again(&mut self, answer: &Answer, then: &str) -> Result<String> {
        let ran = self.start.play(&(self.start.machine.answer(answer) + then)).await?;
        ran.map_err(|why| anyhow!("{} of step {} ran only once: {why}", answer.name, self.start.step.id))
    }

    async fn check_with(&self, path: &str, text: &str) -> Result<Verdict> {
        self.check_after(&call("overwrite", &[path, text])).await
    }

    async fn check_after(&self, calls: &str) -> Result<Verdict> {
        let guest = &self.start.machine.guest;
        guest.require(calls).await?;
        guest.check(&self.start.step.id).await
    }

    fn judge(&mut self, name: &str, survivor: Survivor) -> Result<()> {
        match (survivor, self.plan.accepted.get(name)) {
            (None, None) => self.add(name, None, None),
            (Some(_), Some(reason)) => self.add(name, None, Some(reason.clone())),
            (None, Some(_)) => self.add(
                name,
                Some(format!("is accepted in {FILE}, but no longer survives; remove it there")),
                None,
            ),
            (Some(did), None) => {
                let entry = text::indent(&accepted::entry(&self.start.step.id, name)?, 2);
                let advice = format!("Mend the check, or accept this with a reason in {FILE}:\n{entry}");
                self.add(name, Some(format!("passed, but should have been refused\n{did}\n{advice}")), None);
            }
        }
        Ok(())
    }

    fn add(&mut self, name: &str, problem: Option<String>, accepted: Option<String>) {
        self.report
            .add(Case { accepted, ..Case::new(&self.start.step.id, name, problem, self.since.elapsed()) });
        self.tried.insert(name.to_owned());
        self.since = Instant::now();
    }
}

fn excerpt(text: &str) -> String {
    const LINES: usize = 12;
    let lines = text.lines().take(LINES).chain(text.lines().nth(LINES).map(|_| "..."));
    text::indent(&lines.collect::<Vec<_>>().join("\n"), 2)
}
