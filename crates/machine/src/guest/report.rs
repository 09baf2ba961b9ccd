//! What a guest has said, bounded and made safe, and what that means for its conditions.

use jiff::Timestamp;
use labyard_api::{self as api, Finding, Machine, Reason, StageStatus, Timeline, Tool, stored_time};
use labyard_protocol::{
    GuestState, Inventory, JOIN, Network, SETUP, Stage, StageState, UNBOOTABLE, capability, last_lines,
    printable, printable_line,
};

use super::isolation::{Evidence, Isolation};

const LOG_BYTES: usize = 2000;
const LOG_LINES: usize = 25;
/// Of those, how many a condition's message quotes.
pub(super) const QUOTED_LINES: usize = 3;
/// The stage that runs the script in `machine.install`.
const INSTALL: &str = "install";
const FIELD_BYTES: usize = 300;
const MOST_STAGES: usize = 16;
const MOST_ITEMS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub state: GuestState,
    pub isolation: Isolation,
    pub evidence: Evidence,
    /// The guest may be used although its isolation is not proven.
    pub is_isolation_waived: bool,
    /// The end of the failed stage's log.
    pub log: Option<String>,
    pub timeline: Timeline,
    /// Why the lab's setup could not be started.
    pub missing_assets: Option<Finding>,
    /// When it was first heard to be at its present join.
    pub joining_since: Option<Timestamp>,
    /// The end of the log of that join's tools, if they have failed.
    pub join_log: Option<String>,
}

/// The end of a stage's log, without the agent's token and fit for a status.
pub fn log_tail(log: &str, token: &str) -> String {
    let log = printable(without_token(log, token), usize::MAX);
    last_lines(&log[log.ceil_char_boundary(log.len().saturating_sub(LOG_BYTES))..], LOG_LINES)
}

fn without_token(text: &str, token: &str) -> String {
    text.replace(token, "[token]")
}

impl Report {
    pub(super) fn set_state(&mut self, mut state: GuestState, token: &str) {
        let clean = |text: &mut String| *text = printable_line(without_token(text, token), FIELD_BYTES);
        state.stages.truncate(MOST_STAGES);
        state.setup.iter_mut().for_each(|setup| SETUP.clone_into(&mut setup.name));
        for stage in state.stages.iter_mut().chain(&mut state.setup) {
            std::iter::once(&mut stage.name).chain(&mut stage.error).for_each(clean);
        }
        if let Some(joined) = &mut state.joined {
            JOIN.clone_into(&mut joined.tools.name);
            joined.silent.truncate(api::limits::MACHINES);
            joined.small_only.truncate(api::limits::MACHINES);
            let names = joined.silent.iter_mut().chain(&mut joined.small_only);
            names.chain(&mut joined.error).chain(&mut joined.tools.error).for_each(clean);
        }
        let generation = |state: &GuestState| state.joined.as_ref().map(|joined| joined.generation);
        if generation(&state) != generation(&self.state) {
            (self.joining_since, self.join_log) = (None, None);
        }
        state.capabilities.truncate(MOST_ITEMS);
        state.capabilities.iter_mut().for_each(clean);
        if let Some(Inventory {
            os,
            kernel,
            docker,
            open_tofu,
            providers,
            images,
            tools,
            substitutes,
            whole_disk: _,
        }) = &mut state.inventory
        {
            let clean_pair = |(mut name, mut version)| {
                clean(&mut name);
                clean(&mut version);
                (name, version)
            };
            *tools = std::mem::take(tools).into_iter().take(MOST_ITEMS).map(clean_pair).collect();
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
        self.state = state;
        if self.failed_stage().is_none() {
            self.log = None;
        }
    }

    /// Gives the time `now` to each point of the timeline that has just been reached.
    pub(super) fn note_progress(&mut self, now: Timestamp) {
        let when = |is_reached: bool| is_reached.then(|| stored_time(now));
        let reached = Timeline {
            answered_at: when(true),
            downloaded_at: when(self.state.network != Network::Needed),
            isolated_at: when(self.passes_isolation()),
            provisioned_at: when(self.state.is_provisioned()),
        };
        self.joining_since = self.state.joined.as_ref().and(self.joining_since.or(Some(now)));
        self.timeline = reached.merged(self.timeline.clone(), None);
    }

    fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.state.stages.iter().chain(&self.state.setup)
    }

    /// With the join, whose failure is not the guest's for good: the next generation tries again.
    fn stages_and_join(&self) -> impl Iterator<Item = &Stage> {
        let join = self.state.joined.as_ref().map(|joined| &joined.tools);
        self.state.stages.iter().chain(join).chain(&self.state.setup)
    }

    pub fn failed_stage(&self) -> Option<&Stage> {
        self.stages().find(|stage| stage.state == StageState::Failed)
    }

    pub fn running_stage(&self) -> Option<&str> {
        self.stages_and_join().find(|stage| stage.state == StageState::Running).map(|stage| &*stage.name)
    }

    pub fn stages_done(&self) -> usize {
        self.stages().filter(|stage| stage.state == StageState::Succeeded).count()
    }

    /// Whether provisioning egress can close: the guest has failed, or it has its downloads and has dialled the canary.
    pub fn needs_no_network(&self) -> bool {
        let has_dialled =
            self.evidence.is_enforced || self.isolation != Isolation::Unknown || self.is_isolation_waived;
        self.failed_stage().is_some() || (self.state.network != Network::Needed && has_dialled)
    }

    /// Whether the first part of the isolation test, which needs an open canary, is all that holds the guest back.
    pub fn needs_canary(&self) -> bool {
        let has_downloads = self.state.network != Network::Needed && self.failed_stage().is_none();
        has_downloads && !self.evidence.is_enforced && !self.is_isolation_waived
    }

    pub fn passes_isolation(&self) -> bool {
        self.isolation == Isolation::Proven || self.is_isolation_waived
    }

    pub fn has_run_setup(&self) -> bool {
        self.state.setup.as_ref().is_some_and(|setup| setup.state == StageState::Succeeded)
    }

    /// A failure, once its log has been fetched too.
    pub fn failure(&self) -> Option<Finding> {
        let (stage, log) = (self.failed_stage()?, self.log.as_ref()?);
        let cause = stage.error.as_deref().unwrap_or("no cause was given").trim_end_matches('.');
        // This reason lets people into the guest, so its network must have been tested and closed.
        let is_closed =
            self.state.network == Network::Sealed && (self.evidence.is_enforced || self.is_isolation_waived);
        if let Some(why) = cause.strip_prefix(UNBOOTABLE).filter(|_| is_closed) {
            let message = format!(
                "The system on the Persistent disk does not boot{why}. `labyard shell` and `labyard cp` still reach its \
                 files, in /root and /data/labyard/system. Mend them and restart the session, or reset it."
            );
            return Some(Finding::no(Reason::SystemUnbootable, message));
        }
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
            INSTALL => (Reason::InstallFailed, "Mend machine.install, then reset the session."),
            "self-test" => (Reason::SelfTestFailed, "Check that machine.image is a supported system."),
            _ => (
                Reason::ToolStageFailed,
                "Check machine.tools and machine.packages, and that guests can reach the package archive.",
            ),
        };
        let (cause, log) = match &*stage.name {
            // A script may print secrets, and this message goes into Events and logs. The agent quotes it after a colon.
            SETUP | INSTALL => (
                cause.split(':').next().unwrap_or_default(),
                " `labyard status` or `labyard logs` shows its output.".to_owned(),
            ),
            _ if log.is_empty() => (cause, String::new()),
            _ => (cause, format!(" Its log ends:\n{}", last_lines(log, QUOTED_LINES))),
        };
        Some(Finding::no(reason, format!("The {} stage failed: {cause}. {advice}{log}", stage.name)))
    }

    /// Why this guest's agent cannot provision `machine`, if it cannot.
    pub fn outdated_agent(&self, machine: &Machine) -> Option<Finding> {
        let lacks = |wanted| !self.state.capabilities.iter().any(|name| name == wanted);
        let feature = if machine.private_network && lacks(capability::PRIVATE_NETWORK) {
            "labs of several machines"
        } else if (machine.tools.is_some() || machine.install.is_some()) && lacks(capability::STAGE_MANIFEST)
        {
            "machine.tools and machine.install"
        } else {
            return None;
        };
        let message = format!(
            "The agent in machine.image is older than {feature}. Bake this image again, from a stock image."
        );
        Some(Finding::no(Reason::AgentOutdated, message))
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
    pub fn isolated(&self) -> Finding {
        let (reason, problem, advice) = match self.isolation {
            Isolation::Unknown => return Self::untested(),
            Isolation::Proven => {
                return Finding::yes(Reason::Isolated, "The guest cannot reach a port that must be blocked.");
            }
            Isolation::Leaking => (
                Reason::PolicyNotEnforced,
                "The guest reached a port that its NetworkPolicy blocks, so learners could reach the cluster.",
                "Use a network plugin that enforces policies and remove any policy that allows all egress",
            ),
            Isolation::CanaryUnreachable => (
                Reason::CanaryUnreachable,
                "The guest cannot reach the operator's canary while its policy allows that, so its isolation cannot be tested.",
                "Route guests to ports 7472 and 7474 of the operator's Service or advertiseAddress",
            ),
        };
        let setting = "setting network.allowUnenforcedPolicies";
        Finding::no(
            reason,
            match self.is_isolation_waived {
                true => format!("{problem} The {setting} accepts that."),
                false => format!("{problem} {advice}, or accept the risk with the {setting}."),
            },
        )
    }

    pub fn untested() -> Finding {
        Finding::unknown(Reason::Pending, "The network is tested once the guest has its downloads.")
    }

    /// Why the guest is not yet fit for use, whatever the lab. `None` if it is provisioned and isolated.
    pub fn shortfall(&self) -> Option<Finding> {
        let provisioned = self.provisioned();
        match self.isolation {
            Isolation::Leaking | Isolation::CanaryUnreachable if !self.is_isolation_waived => {
                Some(self.isolated())
            }
            _ if provisioned.holds != Some(true) => Some(provisioned),
            _ if self.passes_isolation() => None,
            _ => Some(Finding::no(Reason::ClosingNetwork, "The network is being tested.")),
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
            log: match self.failed_stage() {
                Some(failed) if std::ptr::eq(failed, stage) => self.log.clone(),
                _ => self.join_log.clone().filter(|_| stage.name == JOIN),
            },
        };
        self.stages_and_join().map(status).collect()
    }

    pub fn inventory(&self) -> Option<api::Inventory> {
        let Inventory { os, kernel, docker, open_tofu, providers, images, tools, whole_disk, substitutes } =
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
            tools,
            whole_disk,
            capabilities: self.state.capabilities.clone(),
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
        let mut report = Report { log: Some("1\n2\n3\n4".into()), ..Report::default() };
        report.set_state(state, "hunter2");
        report
    }

    #[test]
    fn each_stage_fails_with_a_reason_of_its_own() {
        let reason = |name: &&str| failed(name, "").failure().unwrap().reason;
        assert_eq!(
            STAGES.iter().chain(&[SETUP, INSTALL, "ssh"]).map(reason).collect::<BTreeSet<_>>().len(),
            STAGES.len() + 3
        );
    }

    #[test]
    fn only_a_guest_whose_network_is_closed_is_called_unbootable() {
        let mut report = failed("self-test", &format!("{UNBOOTABLE}: its last boot never finished"));
        report.state.network = Network::Sealed;
        assert_eq!(report.failure().unwrap().reason, Reason::SelfTestFailed);
        report.evidence.is_enforced = true;
        assert_eq!(report.failure().unwrap().reason, Reason::SystemUnbootable);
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
        let kept = log_tail(&format!("{}\nlast line\n", "é".repeat(10_000)), "token");
        assert!(kept.len() <= LOG_BYTES && kept.ends_with("é\nlast line"));
    }
}
