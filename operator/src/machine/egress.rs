//! A VM's own egress policy, and the one opening that each boot gets in order to provision.

use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{OwnedKind, Reason};
use serde_json::json;

use super::live::{Instance, Live, Vm};
use super::plan::Rules;
use super::{Pass, diagnose};
use crate::build;
use crate::runtime::api::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Opening {
    /// `until` is absent while no guest runs.
    Open {
        until: Option<Timestamp>,
    },
    /// Record on the VM that its guest has begun to run, which starts the clock.
    Timing,
    /// Record on the VM that it is over, and close it.
    Closing,
    Closed,
}

struct Boot<'a> {
    vm: &'a Vm,
    instance: &'a Instance,
    in_use: bool,
    started_at: Option<Timestamp>,
    is_proven: bool,
    guest_is_done: bool,
}

/// A guest's word can end its opening early. Only a new instance can begin one.
fn opening(boot: &Boot<'_>, deadline: Duration, now: Timestamp) -> Opening {
    let Boot { vm, instance, .. } = boot;
    if boot.is_proven || vm.closed_for.as_ref() == Some(&instance.uid) {
        return Opening::Closed;
    }
    // An unused machine goes at its deadline, which a claim starts afresh. One in use may wait hours for a node,
    // and must still come back.
    let since = match &vm.running_since {
        _ if !boot.in_use => boot.started_at.max(Some(instance.created)),
        Some((uid, since)) if *uid == instance.uid => Some(*since),
        _ => None,
    };
    let until = since.map(|since| since.min(now) + deadline);
    if boot.guest_is_done || until.is_some_and(|until| until <= now) {
        Opening::Closing
    } else if until.is_none() && matches!(vm.finding.reason, Reason::Booting | Reason::Running) {
        Opening::Timing
    } else {
        Opening::Open { until }
    }
}

impl Pass<'_> {
    pub(super) async fn ensure_egress(&mut self, live: &Live, now: Timestamp) -> Result<(), Error> {
        let (site, instance) = (&self.cluster.site, self.outcome.instance.clone());
        let mut provisioning = None;
        let mut recorded = Ok(());
        if let Some((vm, instance)) = live.vm().zip(instance.as_deref()) {
            let boot = Boot {
                vm,
                instance,
                in_use: self.wish.rules.established,
                started_at: self.wish.started_at,
                is_proven: self.wish.proven == Some(&instance.uid),
                guest_is_done: self.outcome.guest.as_ref().is_some_and(|guest| guest.needs_no_network()),
            };
            match opening(&boot, site.config.start_deadline.to_std(), now) {
                Opening::Open { until } => {
                    (provisioning, self.outcome.open_until) = (Some(&*instance.uid), until)
                }
                Opening::Timing => {
                    recorded =
                        self.record(live, build::RUNNING_SINCE, format!("{} {now}", instance.uid)).await;
                    provisioning = recorded.is_ok().then_some(&*instance.uid);
                }
                Opening::Closing => {
                    recorded = self.record(live, build::CLOSED_FOR, instance.uid.clone()).await
                }
                Opening::Closed => {}
            }
        }
        // The network closes even if the record fails, but the guest is not told so until both are done.
        let is_settled = self.set_policy(live, provisioning).await?;
        self.outcome.is_closed =
            is_settled && recorded.is_ok() && instance.is_some() && provisioning.is_none();
        recorded.or_else(|error| {
            let Some(message) = error.refusal() else { return Err(error) };
            self.outcome.obstacle.get_or_insert(diagnose::refusal("VirtualMachine", message));
            Ok(())
        })
    }

    async fn record(&self, vm: &Live, annotation: &str, value: String) -> Result<(), Error> {
        let patch = json!({"metadata": {"uid": vm.uid, "annotations": {annotation: value}}});
        self.cluster.patch(OwnedKind::VirtualMachine, &vm.key, &patch).await.map(drop)
    }

    /// Returns whether the policy is now as it should be.
    async fn set_policy(&mut self, vm: &Live, provisioning: Option<&str>) -> Result<bool, Error> {
        let (cluster, machine) = (self.cluster, self.wish.blueprint.machine);
        if let Some(policy) = build::egress_policy(&cluster.site, &vm.key, &vm.uid, machine, provisioning) {
            let rules = if provisioning.is_some() { Rules::default() } else { self.wish.rules };
            self.ensure(OwnedKind::NetworkPolicy, &policy, rules).await?;
            return Ok(self.outcome.obstacle.is_none());
        }
        let policy = cluster.owned(OwnedKind::NetworkPolicy).get(&vm.key);
        if let Some(policy) = policy.filter(|policy| policy.rendered.is_some() && !policy.terminating) {
            cluster.delete(OwnedKind::NetworkPolicy, &policy, false).await?;
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// For the instance `a`, made at second 0, with a deadline of 10 s.
    fn decide(annotations: &str, printable: &str, in_use: bool, guest_is_done: bool, now: i64) -> Opening {
        let vm = format!(
            "{{metadata: {{annotations: {{{annotations}}}}}, status: {{printableStatus: {printable}}}}}"
        );
        let vm = Live::new(OwnedKind::VirtualMachine, &serde_yaml::from_str(&vm).unwrap());
        let instance = &Instance { uid: "a".into(), created: at(0), terminating: false };
        let boot = Boot {
            vm: vm.vm().unwrap(),
            instance,
            in_use,
            started_at: None,
            is_proven: false,
            guest_is_done,
        };
        opening(&boot, Duration::from_secs(10), at(now))
    }

    #[test]
    fn egress_closes_on_the_guests_word_or_the_deadline_and_never_reopens() {
        let open = Opening::Open { until: Some(at(10)) };
        assert_eq!(decide("", "Running", false, false, 9), open);
        assert_eq!(decide("", "Running", false, true, 9), Opening::Closing);
        assert_eq!(decide("", "Running", false, false, 10), Opening::Closing);
        assert_eq!(decide("labyard.dev/closed-for: a", "Running", false, false, 1), Opening::Closed);
        assert_eq!(decide("labyard.dev/closed-for: earlier", "Running", false, false, 1), open);
    }

    #[test]
    fn a_machine_in_use_gets_its_whole_opening_however_long_it_waited_for_a_node() {
        assert_eq!(decide("", "ErrorUnschedulable", true, false, 3000), Opening::Open { until: None });
        assert_eq!(decide("", "Running", true, false, 3600), Opening::Timing);
        let timed = "labyard.dev/running-since: a 1970-01-01T01:00:00Z";
        assert_eq!(decide(timed, "Running", true, false, 3609), Opening::Open { until: Some(at(3610)) });
        assert_eq!(decide(timed, "Running", true, false, 3610), Opening::Closing);
    }

    #[test]
    fn a_spare_that_is_claimed_late_is_open_until_its_sessions_deadline() {
        let vm = Live::new(OwnedKind::VirtualMachine, &serde_yaml::from_str("metadata: {}").unwrap());
        let boot = Boot {
            vm: vm.vm().unwrap(),
            instance: &Instance { uid: "a".into(), created: at(0), terminating: false },
            in_use: false,
            started_at: Some(at(8)),
            is_proven: false,
            guest_is_done: false,
        };
        let decide = |now| opening(&boot, Duration::from_secs(10), at(now));
        assert_eq!([17, 18].map(decide), [Opening::Open { until: Some(at(18)) }, Opening::Closing]);
    }
}
