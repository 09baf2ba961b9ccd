//! The actions of a boot. Its states are in the table of the operator's sessions.

use std::sync::Arc;

use labyard_protocol::{GuestState, Network};

use super::*;
use crate::guest::{Evidence, Isolation};
use crate::observed::Vm;

const ENFORCED: Evidence = Evidence { is_enforced: true, has_leaked: false };
const LEAKED: Evidence = Evidence { is_enforced: false, has_leaked: true };

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// A complete, running machine whose instance `a` was made at second 0. The start deadline is 10 s.
struct Case {
    record: Record,
    observed: Observed,
    machine: Machine,
    config: Config,
    available_since: i64,
}

impl Case {
    fn new() -> Self {
        let vm = Vm {
            meta: Arc::default(),
            finding: Finding::no(Reason::Booting, ""),
            is_halted: false,
            has_instance: true,
            is_pod_terminating: false,
            annotations: BootAnnotations::default(),
            session_label: None,
            tenant: None,
            place: None,
            fingerprint: None,
        };
        let observed = Observed {
            vm: Some(vm.into()),
            instance: Some(Instance { uid: "a".into(), created: at(0), is_terminating: false }),
            has_secret: true,
            address: Some([10, 0, 0, 1].into()),
            is_egress_applied: true,
            ..Observed::default()
        };
        let record = Record { started_at: Some(at(0)), ..Record::default() };
        Self {
            record,
            observed,
            machine: Machine::standard(),
            config: serde_yaml::from_str("startDeadline: 10s").unwrap(),
            available_since: 0,
        }
    }

    fn vm(&mut self) -> &mut Vm {
        Arc::make_mut(self.observed.vm.as_mut().unwrap())
    }

    fn guest_says(&mut self, network: Network, evidence: Evidence) {
        let isolation = if evidence.has_leaked { Isolation::Leaking } else { Isolation::Unknown };
        let state = GuestState { network, ..GuestState::default() };
        self.observed.guest = Some(Report { state, evidence, isolation, ..Report::default() }.into());
    }

    fn boot(&self, now: i64) -> Boot<'_> {
        Boot {
            record: &self.record,
            running: true,
            machine: &self.machine,
            drift: None,
            lab: Ok(None),
            member: None,
            config: &self.config,
            available_since: at(self.available_since),
            now: at(now),
        }
    }

    /// Records the milestones that are due, as a reconcile would, and gives the egress that follows.
    fn egress(&mut self, now: i64) -> Egress {
        if let Some(Action::Annotate(annotations)) = self.boot(now).action(Step::Milestones, &self.observed) {
            self.vm().annotations = annotations;
        }
        self.boot(now).egress(&self.observed)
    }

    fn runs(&self) -> bool {
        self.boot(1).action(Step::RunStrategy, &self.observed)
            == Some(Action::Apply(Part::Vm { running: true }))
    }

    fn may_seal(&self) -> bool {
        self.boot(1).assess(&self.observed).goal.unwrap().is_egress_closed
    }
}

fn open() -> Egress {
    Egress::Provisioning("a".into())
}

#[test]
fn egress_closes_at_the_deadline_and_opens_again_only_for_a_new_instance() {
    let mut case = Case::new();
    assert_eq!([9, 10, 1].map(|now| case.egress(now)), [open(), Egress::Closed, Egress::Closed]);
    case.observed.instance.as_mut().unwrap().uid = "b".into();
    assert_eq!(case.egress(1), Egress::Provisioning("b".into()));
}

#[test]
fn egress_closes_on_the_guests_word_once_it_has_reached_the_canary() {
    let mut case = Case::new();
    case.guest_says(Network::Released, Evidence::default());
    assert_eq!(case.egress(1), open());
    case.guest_says(Network::Released, ENFORCED);
    assert!(!case.may_seal(), "the closing is not recorded yet");
    assert_eq!(case.egress(1), Egress::Closed);
    assert!(case.may_seal());
    case.observed.is_egress_applied = false;
    assert!(!case.may_seal());
    case.guest_says(Network::Needed, ENFORCED);
    assert_eq!(case.egress(1), Egress::Closed);
}

#[test]
fn only_the_disk_that_holds_the_whole_system_resumes_without_downloads() {
    let mut case = Case::new();
    (case.record.ready_disk, case.observed.disk_uid) = (Some("disk".into()), Some("disk".into()));
    assert_eq!(case.egress(1), open());
    case.record.is_disk_whole = true;
    assert_eq!(case.egress(1), Egress::Resume("a".into()));
    case.observed.disk_uid = Some("a replacement".into());
    assert_eq!(case.egress(1), open());
}

#[test]
fn an_agent_that_knows_only_the_standard_stages_fails_only_another_machine() {
    let mut case = Case::new();
    case.guest_says(Network::Needed, Evidence::default());
    let reason = |case: &Case| case.boot(1).assess(&case.observed).state.finding().reason;
    assert_eq!((reason(&case), case.egress(1)), (Reason::Provisioning, open()));
    case.machine.tools = Some(Vec::new());
    assert_eq!((reason(&case), case.egress(1)), (Reason::AgentOutdated, Egress::Closed));
}

#[test]
fn a_leak_is_recorded_at_once_and_leaves_only_the_canary_open() {
    let mut case = Case::new();
    case.guest_says(Network::Needed, LEAKED);
    assert_eq!((case.egress(1), case.vm().annotations.of("a").isolation), (open(), LEAKED));
    case.guest_says(Network::Released, LEAKED);
    assert_eq!((case.egress(1), case.may_seal()), (Egress::Canary("a".into()), false));
}

#[test]
fn a_spare_that_an_earlier_release_closed_gets_the_canary_for_the_first_part_of_the_test() {
    let mut case = Case::new();
    case.vm().annotations =
        BootAnnotations::new("a", Milestones { is_closed: true, ..Milestones::default() });
    case.guest_says(Network::Sealed, Evidence::default());
    assert_eq!(case.egress(1), Egress::Canary("a".into()));
}

#[test]
fn a_machine_in_use_gets_its_whole_opening_however_long_it_waited_for_a_node() {
    let mut case = Case::new();
    case.record.in_use = true;
    case.vm().finding = Finding::no(Reason::Unschedulable, "");
    assert_eq!(case.egress(3000), open());
    case.vm().finding = Finding::no(Reason::Booting, "");
    assert_eq!(case.boot(3600).egress(&case.observed), Egress::Closed, "its clock has not been recorded");
    assert_eq!([3600, 3609, 3610].map(|now| case.egress(now)), [open(), open(), Egress::Closed]);
}

#[test]
fn a_spare_that_is_claimed_late_is_open_until_its_sessions_deadline() {
    let mut case = Case::new();
    case.record.started_at = Some(at(8));
    assert_eq!([17, 18].map(|now| case.egress(now)), [open(), Egress::Closed]);
}

#[test]
fn an_outage_starts_the_deadline_again_unless_the_start_had_failed() {
    let mut case = Case::new();
    case.available_since = 100;
    let is_overdue =
        |case: &Case, now| matches!(case.boot(now).assess(&case.observed).state, State::Overdue(_));
    assert_eq!((is_overdue(&case, 109), case.egress(109), is_overdue(&case, 110)), (false, open(), true));
    case.record.has_failed = true;
    assert!(is_overdue(&case, 101));
}

#[test]
fn a_vm_is_started_only_when_whole_and_never_stopped_for_an_error() {
    let mut case = Case::new();
    case.observed.error = Some(Finding::no(Reason::ApiError, ""));
    assert!(case.runs());
    case.vm().is_halted = true;
    assert!(!case.runs());
    case.observed.error = None;
    assert!(case.runs());
    case.observed.has_secret = false;
    assert!(!case.runs());
}

#[test]
fn only_a_guest_that_was_never_heard_is_rebooted_for_a_missing_agent() {
    let mut case = Case::new();
    case.observed.has_outdated_user_data = true;
    assert!(case.runs());
    case.observed.may_lack_agent = true;
    assert!(!case.runs());
    case.record.ready_guest = Some("a".into());
    assert!(case.runs());
    case.record.ready_guest = None;
    case.vm().annotations =
        BootAnnotations::new("a", Milestones { is_closed: true, ..Milestones::default() });
    assert!(case.runs());
}

#[test]
fn a_guest_that_is_ready_before_its_probe_is_looked_at_again_when_that_is_due() {
    let mut case = Case::new();
    (case.record.ready_guest, case.record.ready_since) = (Some("a".into()), Some(at(3)));
    let Assessment { state, recheck_at, .. } = case.boot(4).assess(&case.observed);
    assert_eq!((state, recheck_at), (State::Ready, Some(at(33))));
    case.vm().finding = kubevirt::running();
    assert_eq!(case.boot(4).assess(&case.observed).recheck_at, None);
}

#[test]
fn advice_about_one_of_several_used_machines_spares_the_others() {
    let mut case = Case::new();
    let mut guest = Report { log: Some(String::new()), ..Report::default() };
    guest.state.setup =
        serde_json::from_value(serde_json::json!({"name": "setup", "state": "Failed"})).unwrap();
    case.observed.guest = Some(Arc::new(guest));
    let machines = ["one", "two"]
        .map(|name| labyard_api::MachineStatus::new(0, name.parse().unwrap(), Machine::standard()));
    let advice = |record: Record, count: usize, reason| {
        let member = Some(Member { index: 0, machines: &machines[..count], network: None });
        let boot = Boot { record: &record, member, ..case.boot(0) };
        let was_ready = record.ready_guest.is_some();
        boot.state(&case.observed, &Finding::no(reason, ""), was_ready, &Gates::OPEN).finding().message
    };
    let used = Record { in_use: true, ..Record::default() };
    let ready = Record { ready_guest: Some("a".into()), ..used.clone() };
    assert!(advice(used.clone(), 2, Reason::Running).contains("then restart this machine."));
    assert!(advice(used, 1, Reason::Running).contains("then reset the session."));
    assert!(advice(Record::default(), 2, Reason::Running).contains("then reset the session."));
    assert!(advice(ready, 2, Reason::Booting).contains("restart this machine,"));

    case.machine.disk.kind = labyard_api::DiskType::Persistent;
    case.record.in_use = true;
    let boot = Boot { member: Some(Member { index: 0, machines: &machines, network: None }), ..case.boot(0) };
    assert!(boot.assess(&case.observed).state.finding().message.contains("delete this machine's VM"));
}
