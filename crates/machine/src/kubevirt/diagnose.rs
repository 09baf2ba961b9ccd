//! Reads a VirtualMachine's status, and says why its guest is not running and what to do about it.

use labyard_api::{Finding, Reason};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::problems::{is_quota, problem, quota, quote};

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct VirtualMachineStatus {
    /// Whether the VM has an instance.
    pub created: bool,
    ready: bool,
    printable_status: String,
    start_failure: Option<IgnoredAny>,
    conditions: Vec<Condition>,
}

#[derive(Debug, Deserialize)]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    message: Option<String>,
}

impl VirtualMachineStatus {
    fn message(&self, kind: &str, status: &str) -> Option<String> {
        let condition = self.conditions.iter().find(|found| found.kind == kind && found.status == status)?;
        // Every condition but Failure is copied from the instance, and is stale once that has gone.
        (self.created || kind == "Failure").then(|| quote(condition.message.as_deref().unwrap_or_default()))
    }

    /// The VMReady condition.
    pub fn diagnose(&self) -> Finding {
        let not_synchronized = self.message("Synchronized", "False");
        let printable = self.printable_status.as_str();
        if let Some(cause) = self.message("Failure", "True") {
            let advice = "Check the machine's settings against the cluster's KubeVirt configuration.";
            return problem(Reason::VMIRefused, "KubeVirt refused to start the VM", Some(cause), advice);
        }
        match printable {
            "ErrorUnschedulable" => problem(
                Reason::Unschedulable,
                "No node can take the VM",
                self.message("PodScheduled", "False"),
                "Add or free a node, or ask for less memory or CPU or another node selector.",
            ),
            "ErrImagePull" | "ImagePullBackOff" => problem(
                Reason::ImagePullFailed,
                "The disk image cannot be pulled",
                not_synchronized,
                "Check machine.image, and machine.imagePullSecret if the registry is private.",
            ),
            "ErrorPvcNotFound" | "DataVolumeError" => problem(
                Reason::DiskUnavailable,
                "The VM's volume claim is missing or broken",
                not_synchronized,
                "Describe the PersistentVolumeClaim that has the VM's name.",
            ),
            "Paused" => problem(
                Reason::Paused,
                "The guest is paused",
                self.message("Paused", "True"),
                "If a disk is full, free space on the node; then run `virtctl unpause vm`.",
            ),
            _ if self.ready => Finding::yes(Reason::Running, "The guest is running and answers its probe."),
            "Running" | "Migrating" => {
                Finding::no(Reason::Booting, "The guest is running, but does not pass its probe.")
            }
            _ if printable == "CrashLoopBackOff" || self.start_failure.is_some() => problem(
                Reason::CrashLoop,
                "The VM's pod keeps ending before the guest runs",
                None,
                "Read the virt-launcher pod's log, and check that machine.image is a containerDisk.",
            ),
            _ => match not_synchronized {
                Some(cause) if is_quota(&cause) => quota("The VM's pod", &cause),
                Some(cause) => problem(
                    Reason::PodRefused,
                    "The VM's pod cannot be made",
                    Some(cause),
                    "The namespace must admit KubeVirt's launcher pods: see its Pod Security level and admission policies.",
                ),
                None if printable == "WaitingForVolumeBinding" => Finding::no(
                    Reason::Starting,
                    "The data disk is not bound yet. If this lasts, check the storage class of its volume claim.",
                ),
                None => starting(),
            },
        }
    }
}

pub fn starting() -> Finding {
    Finding::no(Reason::Starting, "KubeVirt is starting the VM.")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diagnose(status: &str) -> Finding {
        serde_yaml::from_str::<VirtualMachineStatus>(status).unwrap().diagnose()
    }

    #[test]
    fn each_way_of_not_starting_has_its_own_reason_and_keeps_the_cause() {
        let cases = [
            ("Starting", "Synchronized", "False", "exceeded quota: labs", Reason::QuotaExceeded),
            ("Starting", "Synchronized", "False", "violates PodSecurity", Reason::PodRefused),
            ("Stopped", "Failure", "True", "memory must be set", Reason::VMIRefused),
            ("ErrImagePull", "Synchronized", "False", "not found", Reason::ImagePullFailed),
            ("ImagePullBackOff", "Synchronized", "False", "back-off", Reason::ImagePullFailed),
            ("ErrorUnschedulable", "PodScheduled", "False", "0/3 nodes", Reason::Unschedulable),
            ("ErrorPvcNotFound", "Synchronized", "False", "no claim", Reason::DiskUnavailable),
            ("Paused", "Paused", "True", "IO error", Reason::Paused),
        ];
        for (printable, kind, state, cause, reason) in cases {
            let conditions = format!("[{{type: {kind}, status: '{state}', message: '{cause}'}}]");
            let finding = diagnose(&format!(
                "{{created: true, printableStatus: {printable}, conditions: {conditions}}}"
            ));
            assert_eq!((finding.holds, finding.reason), (Some(false), reason));
            assert!(finding.message.contains(cause), "{}", finding.message);
        }
    }

    #[test]
    fn a_crash_loop_is_named_during_its_retries_too() {
        assert_eq!(diagnose("printableStatus: CrashLoopBackOff").reason, Reason::CrashLoop);
        assert_eq!(
            diagnose("{printableStatus: Starting, startFailure: {consecutiveFailCount: 2}}").reason,
            Reason::CrashLoop
        );
    }

    #[test]
    fn running_is_not_ready() {
        assert_eq!(diagnose("{created: true, printableStatus: Running}").holds, Some(false));
        assert_eq!(diagnose("{created: true, printableStatus: Running, ready: true}").holds, Some(true));
        assert_eq!(diagnose("{}"), starting());
    }

    #[test]
    fn conditions_that_outlive_their_instance_are_ignored() {
        let status = "{printableStatus: Stopped, conditions: [{type: Synchronized, status: 'False', message: exceeded quota}]}";
        assert_eq!(diagnose(status), starting());
    }
}
