//! Signed links: what one claims, and whether that still holds. Nothing here does I/O.
//!
//! A token is a prefix, the claims as JSON and their HMAC, joined by dots. The claims are not secret: the
//! page reads them to know which routes to call.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::{Links, names};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

/// Tells a link from a Kubernetes token, so that neither is shown to the other's verifier.
pub const PREFIX: &str = "labyard1.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Holder {
    /// Of one session.
    Learner,
    /// Of one class.
    Instructor,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claims {
    pub holder: Holder,
    pub ns: String,
    pub name: String,
    uid: String,
    #[serde(rename = "exp", with = "jiff::fmt::serde::timestamp::second::required")]
    pub expires_at: Timestamp,
    #[serde(rename = "rev")]
    revocations: u64,
}

/// Why a link opens nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Lapse {
    #[error("this link is incomplete, was altered, or belongs to another installation; ask for a new one")]
    Invalid,
    #[error("this link has expired; ask for a new one")]
    Expired,
    #[error("this link was revoked; ask for a new one")]
    Revoked,
    #[error("what this link opened has been deleted; ask for a new one")]
    Orphaned,
}

impl Lapse {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Invalid => "LinkInvalid",
            Self::Expired => "LinkExpired",
            Self::Revoked => "LinkRevoked",
            Self::Orphaned => "LinkOrphaned",
        }
    }
}

/// How often the links of a session or a class have been revoked.
pub fn revocations(subject: &impl ResourceExt) -> u64 {
    // A counter that was spoilt by hand must not bring the first links back.
    subject.annotations().get(names::LINKS_REVOKED).map_or(0, |count| count.parse().unwrap_or(1 << 32))
}

impl Claims {
    pub fn new(holder: Holder, subject: &impl ResourceExt, expires_at: Timestamp) -> Self {
        Self {
            holder,
            ns: subject.namespace().unwrap_or_default(),
            name: subject.name_any(),
            uid: subject.uid().unwrap_or_default(),
            expires_at: labyard_api::stored_time(expires_at).0,
            revocations: revocations(subject),
        }
    }

    /// Passes on the object that now has the claimed name, if the link is still good for it.
    pub fn admit<K: ResourceExt>(&self, subject: Option<K>) -> Result<K, Lapse> {
        let subject = subject.filter(|subject| subject.uid().as_ref() == Some(&self.uid));
        let subject = subject.ok_or(Lapse::Orphaned)?;
        if revocations(&subject) == self.revocations { Ok(subject) } else { Err(Lapse::Revoked) }
    }
}

/// What links are signed with. Every replica must have the same.
#[derive(Clone)]
pub struct LinkKey(Arc<RwLock<Hmac<Sha256>>>);

impl LinkKey {
    pub fn new(secret: [u8; 32]) -> Self {
        // HMAC pads a short key with zeros to the size of a block.
        let mut block = [0; 64];
        block[..32].copy_from_slice(&secret);
        Self(Arc::new(RwLock::new(Hmac::new(&block.into()))))
    }

    /// Changes the secret of this key and of all its clones. Links that were signed before no longer verify.
    pub fn replace(&self, secret: [u8; 32]) {
        *self.0.write() = Self::new(secret).0.read().clone();
    }

    pub(crate) fn sign(&self, claims: &Claims) -> String {
        let signed = format!("{PREFIX}{}", BASE64.encode(serde_json::json!(claims).to_string()));
        format!(
            "{signed}.{}",
            BASE64.encode(self.0.read().clone().chain_update(&signed).finalize().into_bytes())
        )
    }

    pub(crate) fn verify(&self, token: &str, now: Timestamp) -> Result<Claims, Lapse> {
        let authentic = || -> Option<Claims> {
            let (signed, signature) = token.rsplit_once('.')?;
            self.0.read().clone().chain_update(signed).verify_slice(&BASE64.decode(signature).ok()?).ok()?;
            serde_json::from_slice(&BASE64.decode(signed.strip_prefix(PREFIX)?).ok()?).ok()
        };
        let claims = authentic().ok_or(Lapse::Invalid)?;
        if now < claims.expires_at { Ok(claims) } else { Err(Lapse::Expired) }
    }
}

/// Whether a WebSocket from the page at `origin`, sent to `host`, comes from one of the gateway's own pages.
pub fn is_own_origin(origin: &str, host: Option<&str>, settings: &Links) -> bool {
    let authority = origin.strip_prefix("https://").or_else(|| origin.strip_prefix("http://"));
    settings.public_url.as_ref().is_some_and(|public| public.as_str() == origin)
        || authority.zip(host).is_some_and(|(authority, host)| authority.eq_ignore_ascii_case(host))
}

#[cfg(test)]
mod tests {
    use labyard_api::LabSession;
    use serde_json::json;

    use super::*;

    fn session(uid: &str, revoked: &str) -> LabSession {
        let annotations = json!({names::LINKS_REVOKED: revoked});
        let metadata = json!({"name": "alice", "namespace": "class", "uid": uid, "annotations": annotations});
        serde_json::from_value(json!({"metadata": metadata, "spec": {}})).unwrap()
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn only_the_exact_token_is_accepted_and_only_until_it_expires() {
        let (key, claims) =
            (LinkKey::new([1; 32]), Claims::new(Holder::Learner, &session("u", "0"), at(100)));
        let token = key.sign(&claims);
        assert_eq!(key.verify(&token, at(99)), Ok(claims));
        assert_eq!(key.verify(&token, at(100)), Err(Lapse::Expired));
        assert_eq!(LinkKey::new([2; 32]).verify(&token, at(0)), Err(Lapse::Invalid));
        for index in 0..token.len() {
            let mut altered = token.clone();
            altered.replace_range(index..=index, if &token[index..=index] == "A" { "B" } else { "A" });
            assert_eq!(key.verify(&altered, at(0)), Err(Lapse::Invalid), "{altered}");
            assert_eq!(key.verify(&token[..index], at(0)), Err(Lapse::Invalid));
        }
    }

    #[test]
    fn a_link_belongs_to_one_object_and_one_count() {
        let claims = Claims::new(Holder::Learner, &session("first", "0"), at(100));
        let lapse = |subject: Option<LabSession>| claims.admit(subject).err();
        assert_eq!(lapse(Some(session("first", "0"))), None);
        assert_eq!(lapse(Some(session("first", "1"))), Some(Lapse::Revoked));
        assert_eq!(lapse(Some(session("first", "yes"))), Some(Lapse::Revoked));
        assert_eq!(lapse(Some(session("second", "0"))), Some(Lapse::Orphaned));
        assert_eq!(lapse(None), Some(Lapse::Orphaned));
    }

    #[test]
    fn a_page_is_ours_at_the_public_url_or_at_the_host_that_was_dialled() {
        let settings = Links { public_url: "https://labs.example".parse().ok(), ..Links::default() };
        let is_own = |origin| is_own_origin(origin, Some("10.0.0.1:7470"), &settings);
        assert!(is_own("https://labs.example") && is_own("http://10.0.0.1:7470"));
        for other in ["https://labs.example.net", "http://labs.example", "http://10.0.0.1", "null", ""] {
            assert!(!is_own(other), "{other}");
        }
    }
}
