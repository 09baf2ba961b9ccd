//! What a guest has said, bounded and made safe, and what that means for its conditions.

use std::time::Duration;

use labyard_api::{self as api, Finding, Reason, StageStatus, Tool};
use labyard_protocol::{
    GuestState, Inventory, Network, SETUP, Stage, StageState, last_lines, printable, printable_line,
};

use super::Contact;

const LOG_BYTES: usize = 2000;
const LOG_LINES: usize = 25;
/// Of those, how many a condition's message quotes.
const QUOTED_LINES: usize = 3;
const LOG_PATIENCE: Duration = Duration::from_secs(5);
const FIELD_BYTES: usize = 300;
const MOST_STAGES: usize = 12;
const MOST_ITEMS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub state: GuestState,
    /// Whether the canary was out of reach, once that is known.
    pub isolated: Option<bool>,
    /// The end of the failed stage's log.
    pub log: Option<String>,
}

/// The end of a stage's log, fit for a status.
pub async fn log_tail(contact: &Contact, stage: &str) -> Option<String> {
    let log = contact.agent().with_patience(LOG_PATIENCE).log(stage).await.ok()?;
    Some(tail(&without_token(&log, &contact.token)))
}

fn without_token(text: &str, token: &str) -> String {
    text.replace(token, "[token]")
}

fn tail(log: &str) -> String {
    let log = printable(log, usize::MAX);
    last_lines(&log[log.ceil_char_boundary(log.len().saturating_sub(LOG_BYTES))..], LOG_LINES)
}

impl Report {
    pub(super) fn with_state(self, mut state: GuestState, token: &str) -> Self {
        let clean = |text: &mut String| *text = printable_line(without_token(text, token), FIELD_BYTES);
        state.stages.truncate(MOST_STAGES);
        state.setup.iter_mut().for_each(|setup| SETUP.clone_into(&mut setup.name));
        for stage in state.stages.iter_mut().chain(&mut state.setup) {
            std::iter::once(&mut stage.name).chain(&mut stage.error).for_each(clean);
        }
        if let Some(Inventory { os, kernel, docker, open_tofu, providers, images, substitutes }) =
            &mut state.inventory
        {
            providers.truncate(MOST_ITEMS);
            images.truncate(MOST_ITEMS);
            substitutes.truncate(MOST_ITEMS);
            std::iter::once(os)
                .chain(kernel)
                .chain(docker)
                .chain(open_tofu)
                .chain(substitutes)
                .for_each(clean);
            providers.iter_mut().flat_map(|found| [&mut found.source, &mut found.version]).for_each(clean);
            images.iter_mut().flat_map(|found| [&mut found.name, &mut found.digest]).for_each(clean);
        }
        state.idle_seconds = None;
        let mut report = Self { state, ..self };
        if report.failed_stage().is_none() {
            report.log = None;
        }
        report
    }

    fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.state.stages.iter().chain(&self.state.setup)
    }

    pub(super) fn failed_stage(&self) -> Option<&Stage> {
        self.stages().find(|stage| stage.state == StageState::Failed)
    }

    pub fn running_stage(&self) -> Option<&str> {
        self.stages().find(|stage| stage.state == StageState::Running).map(|stage| &*stage.name)
    }

    pub fn stages_done(&self) -> usize {
        self.stages().filter(|stage| stage.state == StageState::Succeeded).count()
    }

    pub fn needs_no_network(&self) -> bool {
        self.state.network != Network::Needed || self.failed_stage().is_some()
    }

    pub fn passes_isolation(&self, accepts_leaks: bool) -> bool {
        self.isolated.is_some_and(|isolated| isolated || accepts_leaks)
    }

    pub fn has_run_setup(&self) -> bool {
        self.state.setup.as_ref().is_some_and(|setup| setup.state == StageState::Succeeded)
    }

    /// A failure, once its log has been fetched too.
    pub fn failure(&self) -> Option<Finding> {
        let (stage, log) = (self.failed_stage()?, self.log.as_ref()?);
        let (reason, advice) = match &*stage.name {
            "disk" => (Reason::DiskStageFailed, "Check machine.disk, and that machine.image has room."),
            "docker" => (
                Reason::DockerStageFailed,
                "Check machine.packages, and that guests can reach the package archive.",
            ),
            "opentofu" => (
                Reason::OpenTofuStageFailed,
                "Check machine.openTofu, and that guests can reach its download host.",
            ),
            "providers" => (
                Reason::ProvidersStageFailed,
                "Check machine.providers, and that guests can reach their download host.",
            ),
            "images" => (
                Reason::ImagesStageFailed,
                "Check machine.images. For a rate limit, set mirrors.registry or bake an image.",
            ),
            SETUP => (Reason::SetupFailed, "Mend the Lab's setup script, then reset the session."),
            _ => (Reason::SelfTestFailed, "Check that machine.image is a supported system."),
        };
        let cause = stage.error.as_deref().unwrap_or("no cause was given").trim_end_matches('.');
        let (cause, log) = match &*stage.name {
            // A script may print secrets, and this message goes into Events and logs. The agent quotes it after a colon.
            SETUP => (
                cause.split(':').next().unwrap_or_default(),
                " `labyard status` or `labyard logs` shows its output.".to_owned(),
            ),
            _ if log.is_empty() => (cause, String::new()),
            _ => (cause, format!(" Its log ends:\n{}", last_lines(log, QUOTED_LINES))),
        };
        Some(Finding::no(reason, format!("The {} stage failed: {cause}. {advice}{log}", stage.name)))
    }

    /// The Provisioned condition.
    pub fn provisioned(&self) -> Finding {
        if self.state.is_provisioned() && self.state.inventory.is_some() {
            return Finding::yes(Reason::Provisioned, "Every stage has succeeded.");
        }
        self.failure().unwrap_or_else(|| match self.running_stage() {
            _ if self.state.network == Network::Released => Finding::no(
                Reason::ClosingNetwork,
                "The downloads are done. The network is being closed and tested.",
            ),
            Some(stage) => Finding::no(Reason::Provisioning, format!("The {stage} stage is running.")),
            None => Finding::no(Reason::Provisioning, "The guest is between stages."),
        })
    }

    /// The Isolated condition.
    pub fn isolation(&self, accepts_leaks: bool) -> Finding {
        let leak = "The guest reached a port that its NetworkPolicy blocks";
        match self.isolated {
            Some(true) => {
                Finding::yes(Reason::Isolated, "The guest cannot reach a port that must be blocked.")
            }
            Some(false) if accepts_leaks => Finding::no(
                Reason::PolicyNotEnforced,
                format!("{leak}. The setting network.allowUnenforcedPolicies accepts that."),
            ),
            Some(false) => Finding::no(
                Reason::PolicyNotEnforced,
                format!(
                    "{leak}, so learners could reach the cluster. Use a network plugin that enforces policies and remove \
                     any policy that allows all egress, or accept the risk with the setting network.allowUnenforcedPolicies."
                ),
            ),
            None => Self::untested(),
        }
    }

    pub fn untested() -> Finding {
        Finding::unknown(Reason::Pending, "The network is tested once the guest has its downloads.")
    }

    /// Why the guest is not yet fit for a learner, whatever the lab.
    pub fn shortfall(&self, accepts_leaks: bool) -> Option<Finding> {
        let provisioned = self.provisioned();
        match self.isolated {
            Some(false) if !accepts_leaks => Some(self.isolation(false)),
            _ if provisioned.holds != Some(true) => Some(provisioned),
            None => Some(Finding::no(Reason::ClosingNetwork, "The network is being tested.")),
            Some(_) => None,
        }
    }

    pub fn lacks(&self, tool: Tool) -> bool {
        self.state.inventory.as_ref().is_none_or(|inventory| match tool {
            Tool::Docker => inventory.docker.is_none(),
            Tool::OpenTofu => inventory.open_tofu.is_none(),
        })
    }

    pub fn stage_statuses(&self) -> Vec<StageStatus> {
        let status = |stage: &Stage| StageStatus {
            name: stage.name.clone(),
            state: match stage.state {
                StageState::Pending => api::StageState::Pending,
                StageState::Running => api::StageState::Running,
                StageState::Succeeded => api::StageState::Succeeded,
                StageState::Failed => api::StageState::Failed,
            },
            millis: stage.millis.and_then(|millis| millis.try_into().ok()),
            log: self
                .log
                .clone()
                .filter(|_| self.failed_stage().is_some_and(|failed| std::ptr::eq(failed, stage))),
        };
        self.stages().map(status).collect()
    }

    pub fn inventory(&self) -> Option<api::Inventory> {
        let Inventory { os, kernel, docker, open_tofu, providers, images, substitutes } =
            self.state.inventory.clone()?;
        let providers = providers
            .into_iter()
            .map(|found| api::InstalledProvider { source: found.source, version: found.version });
        let images =
            images.into_iter().map(|found| api::InstalledImage { name: found.name, digest: found.digest });
        Some(api::Inventory {
            os,
            kernel,
            docker,
            open_tofu,
            providers: providers.collect(),
            images: images.collect(),
            substitutes,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use labyard_protocol::STAGES;

    use super::*;

    fn failed(name: &str, error: &str) -> Report {
        let stage = Stage {
            name: name.into(),
            state: StageState::Failed,
            millis: Some(u64::MAX),
            error: Some(error.into()),
        };
        let state = GuestState { stages: vec![stage; 1000], ..GuestState::default() };
        Report { log: Some("1\n2\n3\n4".into()), ..Report::default() }.with_state(state, "hunter2")
    }

    #[test]
    fn each_stage_fails_with_a_reason_of_its_own() {
        let reason = |name: &&str| failed(name, "").failure().unwrap().reason;
        assert_eq!(
            STAGES.iter().chain(&[SETUP]).map(reason).collect::<BTreeSet<_>>().len(),
            STAGES.len() + 1
        );
    }

    #[test]
    fn a_guests_words_are_bounded_and_carry_no_escape_or_token() {
        let report = failed("images", &format!("\x1b[2J429 hunter2 {}", "x".repeat(100_000)));
        let message = report.failure().unwrap().message;
        assert!(message.starts_with("The images stage failed: 429 [token] xxx"), "{message}");
        assert!(message.ends_with("Its log ends:\n2\n3\n4"), "{message}");
        assert!(serde_json::to_string(&report.stage_statuses()).unwrap().len() < 2000);
    }

    #[test]
    fn what_a_setup_script_printed_is_in_its_stage_and_not_in_the_message() {
        let report = failed(SETUP, "exited with 3: password: swordfish");
        assert_eq!(
            report.failure().unwrap().message,
            "The setup stage failed: exited with 3. Mend the Lab's setup script, then reset the session. \
             `labyard status` or `labyard logs` shows its output."
        );
        assert_eq!(report.stage_statuses()[0].log.as_deref(), Some("1\n2\n3\n4"));
    }

    #[test]
    fn a_long_log_keeps_its_end() {
        let kept = tail(&format!("{}\nlast line\n", "é".repeat(10_000)));
        assert!(kept.len() <= LOG_BYTES && kept.ends_with("é\nlast line"));
    }
}
