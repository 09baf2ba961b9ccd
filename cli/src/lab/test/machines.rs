//! Brings a session's machines to the state from which a case starts, whatever the last case did to them.

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use labyard_content::answers::Answer;
use labyard_content::{Folder, scripts};
use parking_lot::Mutex;

use super::bench::MissingSetup;
use super::guest::{Guest, Ran, call};
use super::plan::StepPlan;
use crate::output;

pub struct Machines<'a> {
    /// In the session's order, and never empty.
    pub guests: Vec<Guest<'a>>,
    pub folder: &'a Folder,
    pub(super) missing_setup: Option<MissingSetup<'a>>,
    pub warnings: Mutex<Vec<String>>,
}

/// The start of one step, before its setup, to which the machines can go back.
pub struct Start<'a> {
    pub machines: &'a Machines<'a>,
    pub step: &'a StepPlan,
    earlier: &'a [StepPlan],
    /// Whether the machines may have left it.
    pub dirty: bool,
}

/// The calls of one case, which follow the step's setup.
#[derive(Clone, Copy, Default)]
pub struct Calls<'a> {
    /// On every machine.
    pub before: &'a str,
    /// On the step's machine.
    pub answer: &'a str,
    /// On every machine.
    pub after: &'a str,
}

/// What each machine printed, or else why the setup or the answer failed.
pub type Played = std::result::Result<Vec<String>, String>;

impl<'a> Machines<'a> {
    /// Remembers the machines as they are, so that [`Self::finish`] can put them back.
    pub async fn begin(&self) -> Result<()> {
        let begin = call("begin", &[self.file("tests/save.sh"), self.file("tests/restore.sh")]);
        self.restore("found", &begin).await?;
        self.set_up_lab().await
    }

    pub async fn finish(&self) -> Result<()> {
        self.restore("found", "finish\n").await.map(drop)
    }

    /// Goes back to before the first step.
    pub async fn start_over(&self) -> Result<()> {
        self.restore("found", "restore found\n").await?;
        self.set_up_lab().await
    }

    /// Takes the machines as they are for the start of `step`.
    pub async fn start(&'a self, step: &'a StepPlan, earlier: &'a [StepPlan]) -> Result<Start<'a>> {
        if step.has_check() {
            self.save().await?;
        }
        Ok(Start { machines: self, step, earlier, dirty: false })
    }

    /// The machine on which a step's setup, answers and check run.
    pub fn of(&self, step: &StepPlan) -> &Guest<'a> {
        &self.guests[step.machine]
    }

    /// Runs `calls` on all the machines at once, and gives what each printed.
    pub async fn everywhere(&self, calls: &str) -> Result<Vec<String>> {
        try_join_all(self.guests.iter().map(|guest| guest.require(calls))).await
    }

    pub fn warn(&self, warning: String) {
        let mut warnings = self.warnings.lock();
        if !warnings.contains(&warning) {
            output::warn(&warning);
            warnings.push(warning);
        }
    }

    /// The call that runs an answer, which has to succeed.
    pub fn answer(&self, answer: &Answer) -> String {
        call("run", &["the answer", &answer.script, self.file("tests/lib.sh")])
    }

    pub fn file(&self, path: &str) -> &str {
        self.folder.get(path).unwrap_or_default()
    }

    /// The first machine comes last, as it does in a session, so that its setup finds the others ready.
    async fn set_up_lab(&self) -> Result<()> {
        let Some(MissingSetup { lab, assets }) = &self.missing_setup else { return Ok(()) };
        let set_up = async |index: usize| {
            let (guest, mut calls) = (&self.guests[index], String::new());
            let files = scripts::install_files_on(lab, index);
            if let Some(assets) = assets.as_ref().filter(|_| !files.is_empty()) {
                guest.gateway.upload_assets(guest.target(), assets.clone()).await?;
                calls += &call("run", &["copying the assets", &files]);
                calls += &call("remove", &[scripts::ASSETS_PATH]);
            }
            calls.extend(lab.setups_on(index).map(|setup| call("lab_setup", &[setup])));
            guest.require(&calls).await
        };
        try_join_all((1..self.guests.len()).map(&set_up)).await?;
        set_up(0).await.map(drop)
    }

    /// Runs the step's setup and then `calls`. The step's own machine takes all of those in one request.
    async fn play(&self, step: &StepPlan, calls: Calls<'_>) -> Result<Played> {
        let own = self.of(step);
        if let Some(setup) = &step.setup
            && let Err(why) = setup.run(own).await?
        {
            return Ok(Err(why));
        }
        self.on_the_others(step, calls.before).await?;
        let ran: Ran = match [calls.before, calls.answer, calls.after].concat().as_str() {
            "" => Ok(String::new()),
            all => own.script(all).await?,
        };
        let printed_there = match ran {
            Ok(printed) => printed,
            Err(why) => return Ok(Err(why)),
        };
        let mut printed = self.on_the_others(step, calls.after).await?;
        printed.insert(step.machine, printed_there);
        Ok(Ok(printed))
    }

    async fn on_the_others(&self, step: &StepPlan, calls: &str) -> Result<Vec<String>> {
        let others = self.guests.iter().enumerate().filter(|(index, _)| *index != step.machine);
        try_join_all(others.map(|(_, guest)| async move {
            if calls.is_empty() { Ok(String::new()) } else { guest.require(calls).await }
        }))
        .await
    }

    async fn save(&self) -> Result<()> {
        let save = call("save", &["step", self.file("tests/save.sh"), self.file("tests/restore.sh")]);
        self.everywhere(&save).await.context("cannot take a snapshot of the machine").map(drop)
    }

    /// `calls` go back to `snapshot`. Tells whether something is missing that only the earlier steps can make again.
    async fn restore(&self, snapshot: &str, calls: &str) -> Result<bool> {
        // What a case left running on one machine could otherwise write to another that has been put back.
        if self.guests.len() > 1 {
            self.everywhere(&call("end_leftovers", &[snapshot])).await?;
        }
        let losses = self.everywhere(calls).await?;
        for (guest, losses) in self.guests.iter().zip(&losses) {
            for thing in losses.lines().filter_map(|line| line.strip_prefix("lost\t")) {
                self.warn(format!(
                    "{}: could not put back {}, so later cases saw it changed; have a step's setup.sh make it, or \
                     tests/restore.sh bring it back",
                    self.folder.name,
                    guest.label(thing)
                ));
            }
        }
        Ok(losses.iter().flat_map(|losses| losses.lines()).any(|line| line.starts_with("replay\t")))
    }
}

impl Start<'_> {
    /// Goes back to the start, and runs the step's setup and then `calls`.
    pub async fn play(&mut self, calls: Calls<'_>) -> Result<Played> {
        let machines = self.machines;
        if self.dirty
            && machines.restore("step", "restore step\n").await.context("cannot put the machine back")?
        {
            self.replay().await?;
        }
        self.dirty = true;
        machines.play(self.step, calls).await
    }

    /// No snapshot holds a process or a container.
    async fn replay(&self) -> Result<()> {
        let machines = self.machines;
        machines.start_over().await?;
        for step in self.earlier {
            let answer = &step.solution().map(|answer| machines.answer(answer)).unwrap_or_default();
            if let Err(why) = machines.play(step, Calls { answer, ..Calls::default() }).await? {
                bail!("step {} could not be solved a second time: {why}", step.id);
            }
        }
        machines.save().await
    }
}
