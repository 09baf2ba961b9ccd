//! Reads a VirtualMachine's status, and says why its guest is not running and what to do about it.

use labyard_api::{Finding, ObjectName, Reason};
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
    reason: Option<String>,
    message: Option<String>,
}

/// The scheduler's words for a claim that no provisioner has taken up, which is also what an unknown class gives.
const UNBOUND_CLAIM: &str = "unbound immediate PersistentVolumeClaims";

impl VirtualMachineStatus {
    fn condition(&self, kind: &str, status: &str) -> Option<&Condition> {
        let condition = self.conditions.iter().find(|found| found.kind == kind && found.status == status);
        // Every condition but Failure is copied from the instance, and is stale once that has gone.
        condition.filter(|_| self.created || kind == "Failure")
    }

    fn message(&self, kind: &str, status: &str) -> Option<String> {
        Some(quote(self.condition(kind, status)?.message.as_deref().unwrap_or_default()))
    }

    fn reason(&self, kind: &str, status: &str) -> Option<&str> {
        self.condition(kind, status)?.reason.as_deref()
    }

    /// After an eviction the instance is not deleted until its guest has gone, and only this says that it is going.
    pub fn is_pod_terminating(&self) -> bool {
        self.reason("Ready", "False") == Some("PodTerminating")
    }

    /// The VMReady condition. `storage_class` gives the class that the machine names, if it names one.
    pub fn diagnose(&self, storage_class: impl FnOnce() -> Option<ObjectName>) -> Finding {
        let unschedulable = self.message("PodScheduled", "False");
        let not_synchronized = self.message("Synchronized", "False");
        let printable = self.printable_status.as_str();
        if let Some(cause) = self.message("Failure", "True") {
            let advice = "Check the machine's settings against the cluster's KubeVirt configuration.";
            return problem(Reason::VMIRefused, "KubeVirt refused to start the VM", Some(cause), advice);
        }
        match printable {
            "ErrorUnschedulable" if unschedulable.as_ref().is_some_and(|why| why.contains(UNBOUND_CLAIM)) => {
                unbound_claim(storage_class())
            }
            "ErrorUnschedulable" => problem(
                Reason::Unschedulable,
                "No node can take the VM",
                unschedulable,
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
            _ if self.ready => running(),
            "Running" if self.is_pod_terminating() => Finding::no(
                Reason::Starting,
                "The VM's pod is being ended, as by an eviction. KubeVirt starts another once it has gone.",
            ),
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
                Some(cause) if self.reason("Synchronized", "False") == Some("FailedCreate") => problem(
                    Reason::PodRefused,
                    "The VM's pod cannot be made",
                    Some(cause),
                    "The namespace must admit KubeVirt's launcher pods: see its Pod Security level and admission policies.",
                ),
                Some(cause) => problem(
                    Reason::LaunchFailed,
                    "KubeVirt cannot launch the guest in its pod",
                    Some(cause),
                    "Check that machine.image is a containerDisk, with one disk in /disk; else read virt-handler's log on that node.",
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

fn unbound_claim(class: Option<ObjectName>) -> Finding {
    let message = match class {
        Some(class) => format!(
            "The Persistent disk has no volume from the storage class {class}. Check that the class exists and that its \
             provisioner runs, or mend machine.disk.storageClass."
        ),
        None => "The Persistent disk has no volume from the default storage class. Check that the cluster has a default \
                 class and that its provisioner runs, or set machine.disk.storageClass."
            .to_owned(),
    };
    Finding::no(Reason::DiskUnavailable, message)
}

pub(crate) fn running() -> Finding {
    Finding::yes(Reason::Running, "The guest is running, and its agent answers.")
}

pub fn starting() -> Finding {
    Finding::no(Reason::Starting, "KubeVirt is starting the VM.")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diagnose(status: &str) -> Finding {
        serde_yaml::from_str::<VirtualMachineStatus>(status).unwrap().diagnose(|| "fsat".parse().ok())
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
            let conditions =
                format!("[{{type: {kind}, status: '{state}', reason: FailedCreate, message: '{cause}'}}]");
            let finding = diagnose(&format!(
                "{{created: true, printableStatus: {printable}, conditions: {conditions}}}"
            ));
            assert_eq!((finding.holds, finding.reason), (Some(false), reason));
            assert!(finding.message.contains(cause), "{}", finding.message);
        }
    }

    #[test]
    fn only_a_pod_that_cannot_be_made_is_called_refused() {
        let unsynchronized =
            "{type: Synchronized, status: 'False', reason: 'no file found', message: no disk}";
        let finding = diagnose(&format!(
            "{{created: true, printableStatus: Starting, conditions: [{unsynchronized}]}}"
        ));
        assert_eq!(finding.reason, Reason::LaunchFailed);
        assert!(finding.message.contains("no disk") && !finding.message.contains("Pod Security"));
    }

    #[test]
    fn an_unbound_claim_names_its_class_and_blames_no_node() {
        let unscheduled =
            format!("{{type: PodScheduled, status: 'False', message: '0/1 nodes: pod has {UNBOUND_CLAIM}'}}");
        let finding = diagnose(&format!(
            "{{created: true, printableStatus: ErrorUnschedulable, conditions: [{unscheduled}]}}"
        ));
        assert_eq!(finding.reason, Reason::DiskUnavailable);
        assert!(finding.message.contains("class fsat") && !finding.message.contains("node"));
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
