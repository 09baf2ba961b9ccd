//! Brings a session's machine to the state from which a case starts, whatever the last case did to it.

use anyhow::{Context, Result, bail};
use labyard_content::answers::Answer;
use labyard_content::{Folder, scripts};
use parking_lot::Mutex;

use super::bench::MissingSetup;
use super::guest::{Guest, Ran, call};
use super::plan::StepPlan;
use crate::output;

pub struct Machine<'a> {
    pub guest: Guest<'a>,
    pub folder: &'a Folder,
    pub(super) missing_setup: Option<MissingSetup<'a>>,
    pub warnings: Mutex<Vec<String>>,
}

/// The start of one step, before its setup, to which the machine can go back.
pub struct Start<'a> {
    pub machine: &'a Machine<'a>,
    pub step: &'a StepPlan,
    earlier: &'a [StepPlan],
    /// Whether the machine may have left it.
    pub dirty: bool,
}

impl<'a> Machine<'a> {
    /// Remembers the machine as it is, so that [`Self::finish`] can put it back.
    pub async fn begin(&self) -> Result<()> {
        self.restore(&call("begin", &[self.file("tests/save.sh"), self.file("tests/restore.sh")])).await?;
        self.set_up_lab().await
    }

    pub async fn finish(&self) -> Result<()> {
        self.restore("finish\n").await.map(drop)
    }

    /// Goes back to before the first step.
    pub async fn start_over(&self) -> Result<()> {
        self.restore("restore found\n").await?;
        self.set_up_lab().await
    }

    /// Takes the machine as it is for the start of `step`.
    pub async fn start(&'a self, step: &'a StepPlan, earlier: &'a [StepPlan]) -> Result<Start<'a>> {
        if step.has_check() {
            self.save().await?;
        }
        Ok(Start { machine: self, step, earlier, dirty: false })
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

    async fn set_up_lab(&self) -> Result<()> {
        let Some(MissingSetup { lab, assets }) = &self.missing_setup else { return Ok(()) };
        let mut calls = String::new();
        if let Some(assets) = assets {
            self.guest.gateway.upload_assets(self.guest.session, assets.clone()).await?;
            calls += &call("run", &["copying the assets", &scripts::install_files(lab)]);
            calls += &call("remove", &[scripts::ASSETS_PATH]);
        }
        calls.extend(lab.setup.as_deref().map(|setup| call("lab_setup", &[setup])));
        self.guest.require(&calls).await.map(drop)
    }

    /// Runs the step's setup and then `calls`.
    async fn play(&self, step: &StepPlan, calls: &str) -> Result<Ran> {
        if let Some(setup) = &step.setup
            && let Err(why) = setup.run(&self.guest).await?
        {
            return Ok(Err(why));
        }
        if calls.is_empty() { Ok(Ok(String::new())) } else { self.guest.script(calls).await }
    }

    async fn save(&self) -> Result<()> {
        let save = call("save", &["step", self.file("tests/save.sh"), self.file("tests/restore.sh")]);
        self.guest.require(&save).await.context("cannot take a snapshot of the machine").map(drop)
    }

    /// Tells whether something is missing that only the earlier steps can make again.
    async fn restore(&self, calls: &str) -> Result<bool> {
        let losses = self.guest.require(calls).await?;
        for thing in losses.lines().filter_map(|line| line.strip_prefix("lost\t")) {
            self.warn(format!(
                "{}: could not put back {thing}, so later cases saw it changed; have a step's setup.sh make it, or \
                 tests/restore.sh bring it back",
                self.folder.name
            ));
        }
        Ok(losses.lines().any(|line| line.starts_with("replay\t")))
    }
}

impl Start<'_> {
    /// Goes back to the start, and runs the step's setup and then `calls`.
    pub async fn play(&mut self, calls: &str) -> Result<Ran> {
        let machine = self.machine;
        if self.dirty && machine.restore("restore step\n").await.context("cannot put the machine back")? {
            self.replay().await?;
        }
        self.dirty = true;
        machine.play(self.step, calls).await
    }

    /// No snapshot holds a process or a container.
    async fn replay(&self) -> Result<()> {
        let machine = self.machine;
        machine.start_over().await?;
        for step in self.earlier {
            let solution = step.solution().map(|answer| machine.answer(answer)).unwrap_or_default();
            if let Err(why) = machine.play(step, &solution).await? {
                bail!("step {} could not be solved a second time: {why}", step.id);
            }
        }
        machine.save().await
    }
}
