//! Turns KubeVirt's status, and the API server's refusals, into a reason and what to do about it.

use labyard_api::{Finding, OwnedKind, Reason};
use labyard_protocol::printable_line;
use serde_json::Value;

const QUOTE_BYTES: usize = 600;

/// The VMReady condition for a VirtualMachine's `status`.
pub fn vm(status: &Value) -> Finding {
    let has_instance = status["created"] == true;
    let message = |kind: &str, state: &str| {
        let conditions = status["conditions"].as_array()?;
        let condition = conditions.iter().find(|found| found["type"] == kind && found["status"] == state)?;
        // All but Failure are copied from the instance, and stay behind when it is gone.
        (has_instance || kind == "Failure").then(|| quote(condition["message"].as_str().unwrap_or_default()))
    };
    let not_synchronized = message("Synchronized", "False");
    let printable = status["printableStatus"].as_str().unwrap_or_default();
    if let Some(cause) = message("Failure", "True") {
        let advice = "Check the machine's settings against the cluster's KubeVirt configuration.";
        return problem(Reason::VMIRefused, "KubeVirt refused to start the VM", Some(cause), advice);
    }
    match printable {
        "ErrorUnschedulable" => problem(
            Reason::Unschedulable,
            "No node can take the VM",
            message("PodScheduled", "False"),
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
            message("Paused", "True"),
            "If a disk is full, free space on the node; then run `virtctl unpause vm`.",
        ),
        _ if status["ready"] == true => {
            Finding::yes(Reason::Running, "The guest is running and answers its probe.")
        }
        "Running" | "Migrating" => {
            Finding::no(Reason::Booting, "The guest is running, but does not pass its probe.")
        }
        _ if printable == "CrashLoopBackOff" || status["startFailure"].is_object() => problem(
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

pub fn starting() -> Finding {
    Finding::no(Reason::Starting, "KubeVirt is starting the VM.")
}

/// The API server said no to one of the operator's writes.
pub fn refusal(kind: &str, message: &str) -> Finding {
    let (subject, cause) = (format!("The {kind}"), quote(message));
    if is_quota(&cause) {
        return quota(&subject, &cause);
    }
    let advice = "Mend the setting that it names, or the admission policy, webhook or role that refuses it.";
    problem(Reason::WriteRefused, &format!("{subject} was refused"), Some(cause), advice)
}

pub fn name_taken(kind: OwnedKind, name: &str) -> Finding {
    let message = format!(
        "The {kind:?} {name} exists and is not this machine's, so it is left alone. Delete it, or recreate it under another name."
    );
    Finding::no(Reason::NameTaken, message)
}

pub fn kubevirt_missing() -> Finding {
    let message =
        "The cluster has no VirtualMachine resource. Install KubeVirt, and this carries on by itself.";
    Finding::no(Reason::KubeVirtMissing, message)
}

pub fn invalid(what: &str, error: &impl std::fmt::Display) -> Finding {
    Finding::no(Reason::InvalidSpec, format!("{what}: {}.", quote(&error.to_string())))
}

fn is_quota(message: &str) -> bool {
    message.contains("exceeded quota") || message.contains("failed quota")
}

fn quota(subject: &str, cause: &str) -> Finding {
    let advice = "Raise the namespace's ResourceQuota, or end other sessions.";
    problem(
        Reason::QuotaExceeded,
        &format!("{subject} does not fit the quota"),
        Some(cause.to_owned()),
        advice,
    )
}

fn problem(reason: Reason, what: &str, cause: Option<String>, advice: &str) -> Finding {
    let cause = cause.filter(|cause| !cause.is_empty()).map(|cause| format!(": {cause}")).unwrap_or_default();
    Finding::no(reason, format!("{what}{cause}. {advice}"))
}

/// Somebody else's words, fit to stand inside one of our sentences.
pub fn quote(message: &str) -> String {
    printable_line(message, QUOTE_BYTES).trim_end_matches(['.', ' ']).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diagnose(status: &str) -> Finding {
        vm(&serde_yaml::from_str(status).unwrap())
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
        assert_eq!(diagnose("null"), starting());
    }

    #[test]
    fn conditions_that_outlive_their_instance_are_ignored() {
        let status = "{printableStatus: Stopped, conditions: [{type: Synchronized, status: 'False', message: exceeded quota}]}";
        assert_eq!(diagnose(status), starting());
    }
}
