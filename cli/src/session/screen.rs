//! Lays out one session on one screen.

use anyhow::Result;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use labyard_api::{
    Inventory, Lab, LabSession, LabSessionStatus, LabSpec, Machine, MachineStatus, Phase, Reason, Step,
    StepKind, names,
};
use labyard_protocol::last_lines;

use super::timeline::{self, Launch};
use super::{distance, machines, stage_outcome, tries_left};
use crate::{output, text};

const LOG_LINES: usize = 12;

pub struct Screen<'a> {
    pub session: &'a LabSession,
    /// The one whose details are shown, if the session's machines have names. `vm` and `launch` are its own.
    pub machine: Option<&'a MachineStatus>,
    pub lab: Option<&'a Lab>,
    pub vm: &'a Result<Option<DynamicObject>>,
    pub launch: Launch,
    /// Flags to add to each suggested command.
    pub scope: &'a str,
    pub now: Timestamp,
}

impl Screen<'_> {
    pub fn draw(&self) -> String {
        let status = machines::status_of(self.session, self.machine);
        let ready =
            self.machine.and_then(|machine| machine.phase).unwrap_or(self.session.phase()) == Phase::Ready;
        let on = self.machine.map(|machine| format!(" on {}", machine.name)).unwrap_or_default();
        let mut parts = vec![output::table(&[], self.summary(&status))];
        let mut section = |title: &str, body: String| {
            if !body.is_empty() {
                parts.push(format!("{title}\n{}", text::indent(&body, 2)));
            }
        };
        section("Machines", machines::table(self.session));
        section("Conditions", conditions(&status));
        if !matches!(self.session.phase(), Phase::Pending | Phase::Stopped | Phase::Ended) {
            section(&format!("Timeline{on}"), output::table(&[], self.timeline(&status)));
        }
        let console = text::block(status.console.as_deref().unwrap_or_default());
        section(&format!("End of the console{on}"), last_lines(&console, LOG_LINES));
        for stage in &status.stages {
            let log = last_lines(&text::block(stage.log.as_deref().unwrap_or_default()), LOG_LINES);
            section(&format!("End of the log of {}{on}", text::line(&stage.name)), log);
        }
        if let Some(found) = status.inventory.as_ref().filter(|_| ready) {
            section(
                &format!("Inventory{on}"),
                inventory(found, status.machine.as_ref().is_some_and(Machine::is_persistent)),
            );
            section(
                "Substitutes",
                output::table(&[], found.substitutes.iter().map(|line| vec![line.clone()])),
            );
        }
        section("Steps", self.steps(&status));
        section("Next", output::table(&[], self.next(&status)));
        parts.join("\n\n")
    }

    /// The status has the times of the first machine alone.
    fn timeline(&self, status: &LabSessionStatus) -> Vec<Vec<String>> {
        match self.other_machine() {
            None => timeline::rows(status, self.launch, self.now),
            Some(_) => {
                status.stages.iter().map(|stage| vec![stage.name.clone(), stage_outcome(stage)]).collect()
            }
        }
    }

    /// The name of the machine that is shown, unless it is the first.
    fn other_machine(&self) -> Option<&str> {
        let first = self.session.machines().first().map(|first| &first.name);
        self.machine.filter(|machine| Some(&machine.name) != first).map(|machine| machine.name.as_str())
    }

    fn summary(&self, status: &LabSessionStatus) -> Vec<Vec<String>> {
        let session = self.session;
        let age = session.metadata.creation_timestamp.as_ref().map(|time| distance(time, self.now));
        let expiry = status.expires_at.as_ref().filter(|time| time.0 > self.now && !session.is_ended());
        let vm = status.vm_name.as_ref().filter(|_| session.phase() != Phase::Ended);
        let rows = [
            (
                "Session",
                Some(format!(
                    "{} (namespace {})",
                    session.name_any(),
                    session.namespace().unwrap_or_default()
                )),
            ),
            ("Phase", Some(session.phase().to_string())),
            (
                "Paused",
                names::is_paused(&session.metadata).then(|| {
                    format!("the operator leaves it alone while it has the annotation {}", names::PAUSED)
                }),
            ),
            ("Lab", session.spec.lab.as_ref().map(ToString::to_string)),
            ("User", session.spec.user.clone()),
            ("Class", session.class().map(str::to_owned)),
            ("Continues", session.spec.continues.as_ref().map(ToString::to_string)),
            ("Reviews", session.spec.reviews.as_ref().map(ToString::to_string)),
            ("Reference", session.spec.reference.clone()),
            ("Score", status.score.clone()),
            (
                "Grader",
                status
                    .broken_check
                    .as_ref()
                    .map(|broken| format!("BROKEN at {}: {}", broken.step, broken.message)),
            ),
            ("Disk", status.disk_kept_until.as_ref().map(|time| format!("kept until {}", time.0))),
            ("Age", age),
            (
                if status.expiry_stops { "Stops if idle" } else { "Expires" },
                expiry.map(|time| format!("in {}, at {}", distance(time, self.now), time.0)),
            ),
            ("VM", vm.map(|name| format!("{name}: {}", self.vm_state()))),
        ];
        let rows = rows.into_iter().filter_map(|(label, value)| Some(vec![label.to_owned(), value?]));
        rows.chain(
            vm.into_iter().flat_map(|_| self.vm_troubles()).map(|trouble| vec![String::new(), trouble]),
        )
        .collect()
    }

    fn vm_state(&self) -> String {
        match self.vm {
            Ok(Some(vm)) => {
                vm.data["status"]["printableStatus"].as_str().unwrap_or("no status yet").to_owned()
            }
            Ok(None) => "does not exist".to_owned(),
            Err(error) => format!("unknown ({})", error.to_string().lines().next().unwrap_or_default()),
        }
    }

    /// KubeVirt's own words on what holds the VM back.
    fn vm_troubles(&self) -> Vec<String> {
        let Ok(Some(vm)) = self.vm else { return Vec::new() };
        let conditions = vm.data["status"]["conditions"].as_array().into_iter().flatten();
        let troubled = conditions.filter(|condition| match condition["type"].as_str() {
            Some("Failure" | "Paused") => condition["status"] == "True",
            Some("Ready" | "PodScheduled" | "Synchronized") => condition["status"] == "False",
            _ => false,
        });
        let words = |condition: &serde_json::Value| {
            Some(format!("{}: {}", condition["reason"].as_str()?, condition["message"].as_str()?))
        };
        troubled.filter_map(words).collect()
    }

    /// Only where the learner stands: a long lab would not fit.
    fn steps(&self, status: &LabSessionStatus) -> String {
        let Some(lab) = self.lab.filter(|lab| !lab.spec.steps.is_empty() && status.ready_at.is_some()) else {
            return String::new();
        };
        let Some(index) = status.current_step(&lab.spec) else { return finished(&lab.spec, status) };
        let step = &lab.spec.steps[index];
        let position =
            format!("at {} of {}, {}: {}", index + 1, lab.spec.steps.len(), step.id, text::line(&step.title));
        let position = match (step.kind(), status.tries_left(step)) {
            (StepKind::Check, _) => position,
            (StepKind::Page, _) => format!("{position}, a page to read"),
            (StepKind::Quiz, None) => format!("{position}, a quiz"),
            (StepKind::Quiz, Some(tries)) => format!("{position}, a quiz with {}", tries_left(tries)),
        };
        match status.step(step.id.as_str()) {
            None => position,
            Some(result) => {
                let attempts = text::count(result.attempts.unsigned_abs() as usize, "attempt");
                let said = last_lines(result.message.as_deref().unwrap_or_default(), LOG_LINES);
                format!("{position} ({attempts})\n{}", text::indent(&said, 2))
            }
        }
    }

    fn next(&self, status: &LabSessionStatus) -> Vec<Vec<String>> {
        let (name, scope) = (self.session.name_any(), self.scope);
        let labyard = |verb: &str, why: &str| vec![format!("labyard {verb} {name}{scope}"), why.to_owned()];
        let flag = machines::flag(self.machine.map(|machine| machine.name.as_str()));
        let on_machine =
            |verb: &str, why: &str| vec![format!("labyard {verb} {name}{flag}{scope}"), why.to_owned()];
        let kubectl = |words: &str, why: &str| vec![format!("kubectl {words}{scope}"), why.to_owned()];
        let vm = status.vm_name.as_deref().unwrap_or_default();

        let reason = super::reason(self.session);
        let mut next = match reason {
            None => {
                let logs = "kubectl -n labyard-system logs deployment/labyard".to_owned();
                return vec![
                    vec![
                        "labyard local status".to_owned(),
                        "the operator has not answered; see if it runs".to_owned(),
                    ],
                    vec![logs, "the same, on other clusters".to_owned()],
                ];
            }
            Some(Reason::LabNotFound | Reason::AssetsUnavailable) => {
                vec![vec![format!("labyard apply -f DIR{scope}"), "install the lab".to_owned()]]
            }
            Some(Reason::QuotaExceeded) => vec![kubectl("describe resourcequota", "see what is used up")],
            Some(Reason::Unschedulable) => {
                vec![kubectl("describe nodes", "see what room and labels they have")]
            }
            Some(Reason::DiskUnavailable) => {
                vec![kubectl(&format!("describe pvc {vm}"), "see why there is no volume")]
            }
            Some(Reason::WaitingForSlot) => {
                vec![vec![format!("labyard list{scope}"), "see who holds the slots".to_owned()]]
            }
            Some(
                Reason::PodRefused
                | Reason::ImagePullFailed
                | Reason::VMIRefused
                | Reason::LaunchFailed
                | Reason::CrashLoop
                | Reason::Paused,
            ) => vec![kubectl(&format!("describe virtualmachine {vm}"), "see KubeVirt's events")],
            Some(_) => Vec::new(),
        };
        let delete = kubectl(&format!("delete labsession {name}"), "remove it, grades and all");
        let logs = match status.stages.is_empty() {
            false => Some(on_machine("logs", "read the stages' logs")),
            true => (status.console.is_some() || reason == Some(Reason::Booting))
                .then(|| on_machine("logs --console", "read the guest's console")),
        };
        match self.session.phase() {
            Phase::Ready => {
                next.push(on_machine("shell", "open a terminal"));
                next.extend(
                    self.lab
                        .and_then(|lab| status.current_step(&lab.spec))
                        .map(|_| labyard("check", "grade the current step")),
                );
                next.push(labyard("end", "remove the machine and keep the grades"));
            }
            Phase::Pending if reason == Some(Reason::Stopping) => {
                next.push(labyard("status --wait", "follow it until it has stopped"));
            }
            Phase::Starting if reason == Some(Reason::AgentUnreachable) => {
                next.push(on_machine("restart", "boot it again, if it does not come back by itself"));
            }
            Phase::Pending | Phase::Starting | Phase::Provisioning => {
                next.extend(logs);
                next.push(labyard("status --wait", "follow it until it is ready"));
            }
            // A reset would bring the same machine again.
            Phase::Failed
                if matches!(
                    reason,
                    Some(Reason::MissingTool | Reason::InvalidSpec | Reason::AgentOutdated)
                ) =>
            {
                next.push(delete)
            }
            Phase::Failed if status.in_use == Some(true) => {
                next.extend(
                    (reason == Some(Reason::SystemUnbootable))
                        .then(|| on_machine("shell", "reach its files")),
                );
                next.extend(logs);
                next.push(on_machine("restart", "boot it again, once the cause is mended"));
            }
            Phase::Failed => {
                next.extend(logs);
                next.push(labyard("reset", "try again on a fresh machine, once the cause is mended"));
            }
            Phase::Stopped => next.push(labyard("resume", "start the machine again")),
            Phase::Ended => next.push(delete),
        }
        next
    }
}

/// Where a learner stands who has no required step left to do.
fn finished(lab: &LabSpec, status: &LabSessionStatus) -> String {
    let unpassed = lab.steps.iter().filter(|step| !status.has_passed(step.id.as_str()));
    let (lost, open): (Vec<_>, Vec<_>) = unpassed.partition(|step| status.is_step_settled(step));
    if lost.is_empty() && open.is_empty() {
        return "all passed".to_owned();
    }
    let list = |label: &str, steps: Vec<&Step>| {
        let ids: Vec<_> = steps.iter().map(|step| step.id.as_str()).collect();
        if ids.is_empty() { String::new() } else { format!("\n{label}: {}", ids.join(", ")) }
    };
    format!("no required step is left{}{}", list("not passed", lost), list("optional, still open", open))
}

fn conditions(status: &LabSessionStatus) -> String {
    let rows = status.conditions.iter().enumerate().map(|(index, condition)| {
        // Ready repeats the message of whichever condition holds it back.
        let same = status.conditions[..index].iter().find(|earlier| earlier.message == condition.message);
        let message =
            same.map_or_else(|| condition.message.clone(), |same| format!("(as for {})", same.type_));
        vec![condition.type_.clone(), condition.status.clone(), condition.reason.clone(), message]
    });
    output::table(&[], rows)
}

fn inventory(inventory: &Inventory, is_persistent: bool) -> String {
    let absent = || "not installed".to_owned();
    let kernel = inventory.kernel.as_ref().map(|kernel| format!(", kernel {kernel}")).unwrap_or_default();
    let mut rows = vec![
        vec!["System".to_owned(), format!("{}{kernel}", inventory.os)],
        vec!["Docker".to_owned(), inventory.docker.clone().unwrap_or_else(absent)],
        vec!["OpenTofu".to_owned(), inventory.open_tofu.clone().unwrap_or_else(absent)],
    ];
    rows.extend(inventory.tools.iter().map(|(name, version)| vec![name.clone(), version.clone()]));
    let kept = match inventory.whole_disk {
        true => "keeps the whole system",
        false => {
            "keeps only /root and Docker's data; the log of self-test says why, unless the disk is older"
        }
    };
    rows.extend(is_persistent.then(|| vec!["Disk".to_owned(), kept.to_owned()]));
    rows.extend(
        inventory
            .providers
            .iter()
            .map(|it| vec!["Provider".to_owned(), format!("{} {}", it.source, it.version)]),
    );
    rows.extend(
        inventory
            .images
            .iter()
            .map(|it| vec!["Image".to_owned(), format!("{} ({:.19})", it.name, it.digest)]),
    );
    output::table(&[], rows)
}
