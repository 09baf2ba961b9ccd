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
use labyard_api::members::Revocations;
use labyard_api::{LabClass, Links, Origin, names, stored_time};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

/// Tells a link from a Kubernetes token, so that neither is shown to the other's verifier.
pub const PREFIX: &str = "labyard1.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Holder {
    /// Of one session, or as a member of whichever sessions their class gives them.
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
    /// In a member's link, whose `name` is the class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// Who made an instructor's link. The first release did not record that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// Whether an instructor's link opens its learners' terminals. Its maker had that right, and earlier links lack it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub assists: bool,
    /// In a link from a launch: the platform's sites, which may frame its previews too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub framers: Vec<Origin>,
    /// How far it may outlast `exp`, if its class is given a later end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    latest: Option<Timestamp>,
}

/// What a link may be used as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Learner,
    Member,
    Instructor,
    /// An instructor's link that says who made it. Only such a link changes grades or lets anybody in.
    NamedInstructor,
    /// A named instructor's link that also opens its learners' terminals.
    Helper,
}

/// When the links of a class expire, which for one without an end is never.
fn class_expiry(class: &LabClass, settings: &Links) -> Timestamp {
    class
        .spec
        .end()
        .and_then(|end| end.checked_add(settings.lifetime.to_std()).ok())
        .unwrap_or(Timestamp::MAX)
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
            uid: names::identity(subject.meta()).to_owned(),
            expires_at: stored_time(expires_at).0,
            revocations: revocations(subject),
            user: None,
            by: None,
            assists: false,
            framers: Vec::new(),
            latest: None,
        }
    }

    pub fn of_member(class: &LabClass, user: &str, expires_at: Timestamp) -> Self {
        let revocations = Revocations::of(class).count(user);
        Self { user: Some(user.to_owned()), revocations, ..Self::new(Holder::Learner, class, expires_at) }
    }

    /// Makes the link last until `links.lifetime` after its class ends, whenever that comes to be, and for
    /// `links.maxLifetime` at most.
    pub fn last_with(&mut self, class: &LabClass, settings: &Links, now: Timestamp) {
        let latest = stored_time(now + settings.max_lifetime.to_std()).0;
        self.expires_at = class_expiry(class, settings).min(latest).max(self.expires_at);
        self.latest = Some(latest);
    }

    /// Keeps a link from outlasting the one with which it is made.
    pub fn stay_within(&mut self, maker: &Self) {
        (self.expires_at, self.latest) =
            (self.expires_at.min(maker.expires_at), self.latest.min(maker.latest));
    }

    pub fn has(&self, role: Role) -> bool {
        match role {
            Role::Learner => self.holder == Holder::Learner,
            Role::Member => self.holder == Holder::Learner && self.user.is_some(),
            Role::Instructor => self.holder == Holder::Instructor,
            Role::NamedInstructor => self.holder == Holder::Instructor && self.by.is_some(),
            Role::Helper => self.has(Role::NamedInstructor) && self.assists,
        }
    }

    /// [`Self::admit`] for the link of an instructor or a member, which it gives the expiry that it has now.
    pub fn admit_class<'a>(
        &mut self,
        class: Option<&'a LabClass>,
        settings: &Links,
        now: Timestamp,
    ) -> Result<&'a LabClass, Lapse> {
        let class = match &self.user {
            None => self.admit(class)?,
            Some(user) => {
                let class = self.identify(class)?;
                let stands =
                    class.member(user).is_some() && Revocations::of(class).count(user) == self.revocations;
                stands.then_some(class).ok_or(Lapse::Revoked)?
            }
        };
        self.expires_at =
            class_expiry(class, settings).min(self.latest.unwrap_or_default()).max(self.expires_at);
        if now < self.expires_at { Ok(class) } else { Err(Lapse::Expired) }
    }

    fn identify<'a, K: ResourceExt>(&self, subject: Option<&'a K>) -> Result<&'a K, Lapse> {
        subject.filter(|subject| names::identity(subject.meta()) == self.uid).ok_or(Lapse::Orphaned)
    }

    /// Passes on the object that now has the claimed name, if the link is still good for it.
    pub fn admit<'a, K: ResourceExt>(&self, subject: Option<&'a K>) -> Result<&'a K, Lapse> {
        let subject = self.identify(subject)?;
        if revocations(subject) == self.revocations { Ok(subject) } else { Err(Lapse::Revoked) }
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

    /// A secret for some other use than links. What is signed here is a JSON list, with which no link begins.
    pub(crate) fn derive(&self, purpose: &[&str]) -> [u8; 32] {
        self.0
            .read()
            .clone()
            .chain_update(serde_json::json!(purpose).to_string())
            .finalize()
            .into_bytes()
            .into()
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
        // Whether a link that lasts with its class has expired is for `admit_class` to say.
        if now < claims.expires_at.max(claims.latest.unwrap_or_default()) {
            Ok(claims)
        } else {
            Err(Lapse::Expired)
        }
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
        let lapse = |subject: Option<LabSession>| claims.admit(subject.as_ref()).err();
        assert_eq!(lapse(Some(session("first", "0"))), None);
        assert_eq!(lapse(Some(session("first", "1"))), Some(Lapse::Revoked));
        assert_eq!(lapse(Some(session("first", "yes"))), Some(Lapse::Revoked));
        assert_eq!(lapse(Some(session("second", "0"))), Some(Lapse::Orphaned));
        assert_eq!(lapse(None), Some(Lapse::Orphaned));
    }

    #[test]
    fn a_members_link_follows_the_classs_end_and_their_own_counter() {
        let class = |ends_at, revoked: String| -> LabClass {
            let metadata = json!({"uid": "u", "annotations": {names::MEMBER_LINKS_REVOKED: revoked}});
            let spec =
                json!({"lab": "a", "members": [{"user": "ada"}, {"user": "bob"}], "endsAt": at(ends_at)});
            serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
        };
        let (settings, first) =
            (Links { lifetime: "10s".parse().unwrap(), ..Links::default() }, class(100, "{}".into()));
        let mut claims = Claims::of_member(&first, "ada", at(10));
        claims.last_with(&first, &settings, at(0));
        let lapse = |class, now| claims.clone().admit_class(Some(&class), &settings, at(now)).err();
        assert_eq!([109, 110].map(|now| lapse(first.clone(), now)), [None, Some(Lapse::Expired)]);
        assert_eq!([209, 210].map(|now| lapse(class(200, "{}".into()), now)), [None, Some(Lapse::Expired)]);
        let cap = settings.max_lifetime.seconds().try_into().unwrap();
        assert_eq!(lapse(class(2 * cap, "{}".into()), cap), Some(Lapse::Expired));
        let counters = || Revocations::of(&first);
        assert_eq!(lapse(class(100, counters().revoke("bob")), 0), None);
        for revoked in [counters().revoke("ada"), counters().revoke_all(), "spoilt".into()] {
            assert_eq!(lapse(class(100, revoked), 0), Some(Lapse::Revoked));
        }
    }

    #[test]
    fn a_link_that_was_made_before_helpers_is_none() {
        let is_helper = |more: &str| {
            let claims = format!(r#"{{"ns": "a", "name": "b", "uid": "c", "exp": 1, "rev": 0, {more}}}"#);
            serde_json::from_str::<Claims>(&claims).unwrap().has(Role::Helper)
        };
        assert!(is_helper(r#""holder": "instructor", "by": "grace", "assists": true"#));
        assert!(!is_helper(r#""holder": "instructor", "by": "grace""#));
        assert!(!is_helper(r#""holder": "instructor""#));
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
