//! Plays a step's [cheats](super::cheats) in the session, and reports those that survive.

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
use super::guest::{Guest, call};
use super::machines::{Calls, Start};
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
        let (machines, step) = (self.start.machines, self.start.step);
        let on_files = self.plan.may_want("cheat/paste:") || self.plan.may_want("cheat/replay:");
        if !on_files && omissions.is_empty() {
            return Ok(true);
        }
        let started = Instant::now();
        let calls = Calls { before: "fingerprint\n", answer: &machines.answer(answer), after: "written\n" };
        let written = match self.start.play(calls).await? {
            Ok(written) => written,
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
        let mut runs = vec![self.outcome(&machines.everywhere("outcome\n").await?)];

        let mut files = Vec::new();
        for (guest, written) in machines.guests.iter().zip(&written).filter(|_| on_files) {
            files.extend(Written::parse_all(written).into_iter().map(|file| (guest, file)));
        }
        files.retain(|(guest, file)| !seen.contains(&guest.label(&file.path)));
        // Those that the learner writes where they work are the last to be left out.
        files.sort_by_key(|(guest, _)| guest.machine != machines.of(step).machine);
        if files.len() > MOST_FILES {
            machines.warn(format!(
                "{}, step {}: cheats were tried on only {MOST_FILES} of the {} files that {} writes",
                self.report.lab,
                step.id,
                files.len(),
                answer.name
            ));
        }
        for (guest, file) in files.into_iter().take(MOST_FILES) {
            if self.file(guest, &file, answer).await? {
                seen.insert(guest.label(&file.path));
            }
        }
        for omission in omissions {
            let survivor = self.omit(omission, answer, limit, &mut runs).await?;
            self.judge(&omission.name, survivor)?;
        }
        Ok(true)
    }

    /// Starts from, and leaves, what `answer` left. Tells whether the check looks at the file.
    async fn file(&mut self, guest: &Guest<'_>, file: &Written, answer: &Answer) -> Result<bool> {
        let (machines, path) = (self.start.machines, file.path.as_str());
        let (paste, replay) = (file.cheat("paste", guest.machine), file.cheat("replay", guest.machine));
        let (pastes, replays) = (self.plan.wants(&paste), file.is_script && self.plan.wants(&replay));
        // A file with a random name is gone if the answer has been run again.
        if !(pastes || replays) || guest.script(&call("set_aside", &[path])).await?.is_err() {
            return Ok(false);
        }
        let verdicts = [
            self.check_after(guest, &call("remove", &[path])).await?,
            self.check_with(guest, path, GUESS).await?,
        ];
        let is_graded = verdicts.iter().any(|verdict| *verdict != Verdict::Passed);
        if is_graded && pastes {
            let survivor = self.paste(guest, file, &verdicts).await?;
            self.judge(&paste, survivor)?;
        }
        if is_graded && replays {
            let survivor = self.replay(guest, path).await?;
            self.judge(&replay, survivor)?;
        }
        // The check may have run what was pasted.
        guest.require(&call("put_back", &[path])).await?;
        if !machines.everywhere("changes\n").await?.concat().is_empty() {
            self.play_again(answer, "fingerprint\n").await?;
        }
        Ok(is_graded)
    }

    /// `verdicts` are those on the file when it is missing, and when it holds a guess.
    async fn paste(&self, guest: &Guest<'_>, file: &Written, verdicts: &[Verdict]) -> Result<Survivor> {
        let mut pastes = Pastes::default();
        verdicts.iter().for_each(|verdict| pastes.heard(verdict));
        while let Some(text) = pastes.next() {
            let verdict = self.check_with(guest, &file.path, &text).await?;
            if verdict == Verdict::Passed {
                let path = guest.label(&file.path);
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

    async fn replay(&self, guest: &Guest<'_>, path: &str) -> Result<Survivor> {
        self.check_after(guest, &call("start_recording", &[path])).await?;
        let recording = guest.require(&call("stop_recording", &[path])).await?;
        let shown = guest.label(path);
        let script =
            replay::script(path, &recording).ok_or_else(|| anyhow!("cannot record what {shown} prints"))?;
        let passed = self.check_with(guest, path, &script).await? == Verdict::Passed;
        Ok(passed.then(|| format!("{shown} only repeated its recorded output:\n{}", excerpt(&script))))
    }

    /// `runs` are the outcomes of the whole answer so far.
    async fn omit(
        &mut self,
        omission: &Omission,
        answer: &Answer,
        limit: Duration,
        runs: &mut Vec<Outcome>,
    ) -> Result<Survivor> {
        let (machines, step) = (self.start.machines, self.start.step);
        let attempt =
            call("try", &[&limit.as_secs().to_string(), &omission.script, machines.file("tests/lib.sh")]);
        self.start.play(Calls { answer: &attempt, ..Calls::default() }).await?.map_err(anyhow::Error::msg)?;
        if machines.of(step).check(&step.id).await? != Verdict::Passed {
            return Ok(None);
        }
        let outcome = self.outcome(&machines.everywhere("outcome\n").await?);
        if !outcome.differences(runs).is_empty() {
            // A clock that moved between the first run and this cheat has also moved between that run and a later one.
            let printed = self.play_again(answer, "outcome\n").await?;
            runs.push(self.outcome(&printed));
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

    /// From what each machine printed for `outcome`.
    fn outcome(&self, printed: &[String]) -> Outcome {
        let machines = self.start.machines.guests.iter().map(|guest| guest.machine);
        Outcome::parse(machines.zip(printed.iter().map(String::as_str)))
    }

    async fn play_again(&mut self, answer: &Answer, after: &str) -> Result<Vec<String>> {
        let script = self.start.machines.answer(answer);
        let ran = self.start.play(Calls { before: "", answer: &script, after }).await?;
        ran.map_err(|why| anyhow!("{} of step {} ran only once: {why}", answer.name, self.start.step.id))
    }

    async fn check_with(&self, guest: &Guest<'_>, path: &str, text: &str) -> Result<Verdict> {
        self.check_after(guest, &call("overwrite", &[path, text])).await
    }

    async fn check_after(&self, guest: &Guest<'_>, calls: &str) -> Result<Verdict> {
        guest.require(calls).await?;
        self.start.machines.of(self.start.step).check(&self.start.step.id).await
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
