//! Findings for what goes wrong outside the guest. Each message says what happened and what to do.

use std::fmt::Display;

use labyard_api::{Finding, OwnedKind, Reason};
use labyard_protocol::printable_line;

const QUOTE_BYTES: usize = 600;

/// The API server refused to write an object of this kind.
pub fn refusal(kind: &str, message: &str) -> Finding {
    let (subject, cause) = (format!("The {kind}"), quote(message));
    if is_quota(&cause) {
        return quota(&subject, &cause);
    }
    let advice = "Mend the setting that it names, or the admission policy, webhook or role that refuses it.";
    problem(Reason::WriteRefused, &format!("{subject} was refused"), Some(cause), advice)
}

/// A request to the API server keeps failing, though it was not refused.
pub fn api_error(error: &impl Display) -> Finding {
    let advice = "Mend the cluster, and this carries on by itself.";
    problem(Reason::ApiError, "A request keeps failing", Some(quote(&error.to_string())), advice)
}

pub fn name_taken(kind: OwnedKind, name: &str) -> Finding {
    let message = format!(
        "The {kind:?} {name} exists and is not this machine's, so it is left alone. Delete it, or recreate it under another name."
    );
    Finding::no(Reason::NameTaken, message)
}

pub fn assets_unavailable(why: &impl Display) -> Finding {
    let message = format!("The lab's files cannot be read: {why}. Once they can, this carries on by itself.");
    Finding::no(Reason::AssetsUnavailable, message)
}

pub fn kubevirt_missing() -> Finding {
    let message =
        "The cluster has no VirtualMachine resource. Install KubeVirt, and this carries on by itself.";
    Finding::no(Reason::KubeVirtMissing, message)
}

pub fn invalid(what: &str, error: &impl Display) -> Finding {
    Finding::no(Reason::InvalidSpec, format!("{what}: {}.", quote(&error.to_string())))
}

pub fn unprovisionable(error: &labyard_cloud_init::Error) -> Finding {
    invalid("The machine cannot be provisioned", error)
}

pub(crate) fn is_quota(message: &str) -> bool {
    message.contains("exceeded quota") || message.contains("failed quota")
}

pub(crate) fn quota(subject: &str, cause: &str) -> Finding {
    let advice = "Raise the namespace's ResourceQuota, or end other sessions.";
    problem(
        Reason::QuotaExceeded,
        &format!("{subject} does not fit the quota"),
        Some(cause.to_owned()),
        advice,
    )
}

pub(crate) fn problem(reason: Reason, what: &str, cause: Option<String>, advice: &str) -> Finding {
    let cause = cause.filter(|cause| !cause.is_empty()).map(|cause| format!(": {cause}")).unwrap_or_default();
    Finding::no(reason, format!("{what}{cause}. {advice}"))
}

/// Another program's message, cleaned and shortened to fit inside one of our sentences.
pub(crate) fn quote(message: &str) -> String {
    printable_line(message, QUOTE_BYTES).trim_end_matches(['.', ' ']).to_owned()
}
