//! The labels, ports and object names that Labyard's parts agree on.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use sha2::{Digest, Sha256};

/// With [`MANAGER`] as its value, marks everything that Labyard makes.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const MANAGER: &str = "labyard";
/// The selector for [`MANAGED_BY`].
pub const MANAGED: &str = "app.kubernetes.io/managed-by=labyard";
/// The VM's name. Fixed at creation, because later label edits never reach a launcher pod.
pub const VM_LABEL: &str = "labyard.dev/vm";
/// On a VM in use: [`label_value`] of its session's name.
pub const SESSION_LABEL: &str = "labyard.dev/session";
/// On a spare VM: [`label_value`] of its pool's name.
pub const POOL_LABEL: &str = "labyard.dev/pool";
/// On a class member's session: as a label, [`label_value`] of the class's name; as an annotation, the name itself.
pub const CLASS_LABEL: &str = "labyard.dev/class";
/// On a session or a class: a counter that its links sign. Raising it revokes them.
pub const LINKS_REVOKED: &str = "labyard.dev/links-revoked";
/// On a class: the counters that its members' links sign, as JSON.
pub const MEMBER_LINKS_REVOKED: &str = "labyard.dev/member-links-revoked";
/// On a session or a class: the UID that it first had. See [`identity`].
pub const IDENTITY: &str = "labyard.dev/identity";
/// On any of Labyard's resources, with any value: the operator leaves the object alone.
pub const PAUSED: &str = "labyard.dev/paused";
/// On a session that its class ended. Only then does the member get another on being back in an open class.
pub const ENDED_BY_CLASS: &str = "labyard.dev/ended-by-class";
/// On a class that was ended ahead of time: the `endsAt` that it was given, a slash, and the one that it had.
pub const ENDED_EARLY: &str = "labyard.dev/ended-early";
/// On a class that was ended before it began: the `startsAt` that it had.
pub const PLANNED_START: &str = "labyard.dev/planned-start";
/// On an activity's class: when an instructor last asked for the platform's roster.
pub const LTI_ROSTER_ASKED: &str = "labyard.dev/roster-asked";
/// On an activity's class: the [`hash`] of each erased user, whom the platform's roster must not bring back.
pub const LTI_ERASED: &str = "labyard.dev/erased";
/// On a session that was stopped for being idle, which its learner may therefore resume.
pub const STOPPED_IDLE: &str = "labyard.dev/stopped-idle";
/// On a session, a class or an LtiRegistration: the launches that have lately opened it, as JSON.
pub const LTI_NONCES: &str = "labyard.dev/lti-nonces";
/// kubectl's copy of what it last applied to an object.
pub const KUBECTL_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// KubeVirt's label on a launcher pod, which holds the UID of its VirtualMachineInstance.
pub const VMI_UID_LABEL: &str = "kubevirt.io/created-by";
/// The container of a launcher pod whose log is the guest's serial console.
pub const CONSOLE_CONTAINER: &str = "guest-console-log";

/// The NetworkPolicy that closes every lab VM in a namespace.
pub const NAMESPACE_POLICY: &str = "labyard-guests";
pub const GRADING_PORT_NAME: &str = "grading";
pub const USER_DATA_KEY: &str = "userdata";
pub const TOKEN_KEY: &str = "token";
pub const DATA_DISK_SERIAL: &str = "labyard-data";

/// Where the operator is installed, unless the installer chooses otherwise.
pub const SYSTEM_NAMESPACE: &str = "labyard-system";
/// The operator's Deployment, Service, ServiceAccount, ConfigMap and Lease.
pub const OPERATOR: &str = "labyard";
/// With [`OPERATOR`] as its value, selects the operator's pods.
pub const APP_LABEL: &str = "app.kubernetes.io/name";
pub const CONFIG_KEY: &str = "config.yaml";
/// The Secret, in the operator's namespace, whose key signs links and derives agents' tokens.
pub const KEY_SECRET: &str = "labyard-key";
/// On that Secret: when it was made, if that was because an earlier one had been deleted.
pub const KEY_REPLACED_AT: &str = "labyard.dev/replaced-at";
pub const INSTRUCTOR: &str = "labyard-instructor";

pub const GATEWAY_PORT: u16 = 7470;
pub const DOWNLOAD_PORT: u16 = 7471;
pub const CANARY_PORT: u16 = 7472;
pub const HEALTH_PORT: u16 = 7473;
/// Greets as the canary does, and no policy ever opens it: a guest that hears it shows that policies are not enforced.
pub const CONTROL_PORT: u16 = 7474;

const DNS_LABEL_LENGTH: usize = 63;
const HASH_LENGTH: usize = 10;

/// Whether an object carries the label that [`MANAGED`] selects.
pub fn is_managed(metadata: &ObjectMeta) -> bool {
    metadata.labels.as_ref().and_then(|labels| labels.get(MANAGED_BY)).is_some_and(|by| by == MANAGER)
}

pub fn annotation<'a>(metadata: &'a ObjectMeta, name: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(name).map(String::as_str)
}

/// What links and webhooks know an object by. Unlike its UID, this survives a restore.
pub fn identity(metadata: &ObjectMeta) -> &str {
    annotation(metadata, IDENTITY).or(metadata.uid.as_deref()).unwrap_or_default()
}

pub fn is_paused(metadata: &ObjectMeta) -> bool {
    annotation(metadata, PAUSED).is_some()
}

/// A short hash of `parts` that no other split of the same text shares.
pub fn hash(parts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hex::encode(&hasher.finalize()[..HASH_LENGTH / 2])
}

/// A name that is legal for any kind of object: as much of `hint` as fits, then a hash of `identity`.
pub fn hashed(hint: &str, identity: &[&str]) -> String {
    let words: Vec<&str> =
        hint.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty()).collect();
    let mut stem = words.join("-").to_ascii_lowercase();
    // A Service's name must start with a letter.
    if !stem.starts_with(|c: char| c.is_ascii_alphabetic()) {
        stem.insert_str(0, "lab-");
    }
    stem.truncate(DNS_LABEL_LENGTH - HASH_LENGTH - 1);
    format!("{}-{}", stem.trim_end_matches('-'), hash(identity))
}

/// The name of an owner's VM. `serial` is a session's reset count, or tells a pool's spares apart.
pub fn vm(owner_name: &str, owner_uid: &str, serial: u64) -> String {
    hashed(owner_name, &[owner_uid, &serial.to_string()])
}

/// The name for a user's next session of a lab or a class. All who start one at once choose the same, so only one can create it.
pub fn session(lab: &str, user: &str, taken: &HashSet<String>) -> String {
    let name = |serial: usize| hashed(&format!("{lab}-{user}"), &[lab, user, &serial.to_string()]);
    (0..).map(name).find(|name| !taken.contains(name)).unwrap_or_default()
}

/// An object's name as a label value: itself where it fits, else shortened with a hash.
pub fn label_value(name: &str) -> String {
    if name.len() <= DNS_LABEL_LENGTH { name.to_owned() } else { hashed(name, &[name]) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_hint_gives_a_legal_service_name(hint in "[a-z0-9.-]{0,253}|\\PC{0,80}", serial: u64) {
            let name = vm(&hint, "uid", serial);
            prop_assert!(name.len() <= 63);
            prop_assert!(name.starts_with(|c: char| c.is_ascii_lowercase()));
            prop_assert!(name.ends_with(|c: char| c.is_ascii_hexdigit()));
            prop_assert!(name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-'));
        }
    }

    #[test]
    fn stored_names_never_change() {
        assert_eq!(vm("alice", "1234", 0), "alice-533abe40fa");
    }

    #[test]
    fn a_new_owner_or_a_reset_gives_a_new_name() {
        assert_ne!(vm("alice", "a", 0), vm("alice", "b", 0));
        assert_ne!(vm("alice", "a", 0), vm("alice", "a", 1));
        assert_ne!(vm("alice", "a1", 1), vm("alice", "a", 11));
    }

    #[test]
    fn long_names_that_differ_only_at_the_end_get_different_labels() {
        let stem = "a".repeat(252);
        assert_ne!(label_value(&format!("{stem}x")), label_value(&format!("{stem}y")));
        assert_eq!(label_value("1.alice"), "1.alice");
    }
}
