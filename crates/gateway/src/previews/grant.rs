//! The right to use one port of one machine, and the three forms in which a browser holds it. Nothing here does I/O.
//!
//! Each form is encrypted with a key of its own, so none passes for another or for a link. A guest can get to read a
//! ticket, by a service worker, and a basic token, in its page's address. Neither tells it anything, and each opens only
//! the port that it came from.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use labyard_api::{Domain, LabClass, LabSession, Links, Origin};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::SystemRandom;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::address::{BASIC_PREFIX, Host, ID_LENGTH, OPENING_PATH};
use super::notice::Notice;
use crate::cache;
use crate::link::{self, Claims, LinkKey, Role};
use crate::readiness::Chosen;
use crate::wire::{Preview, PreviewMode};

const TICKET_LIFETIME: SignedDuration = SignedDuration::from_secs(60);
const COOKIE_LIFETIME: SignedDuration = SignedDuration::from_hours(8);
/// Shorter, because it is part of an address, which proxies log.
const BASIC_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy)]
pub enum Purpose {
    Ticket,
    Cookie,
    BasicToken,
    /// These two are no grants, but a launch needs the same seal.
    LtiState,
    LtiPick,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub ns: String,
    pub name: String,
    /// Absent for the session's first machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    machine: Option<String>,
    pub port: u16,
    /// From [`host_id`], so that a reset or a revocation ends the grant.
    pub id: String,
    /// The session's resourceVersion, which a replica's cache may have yet to reach.
    pub version: u64,
    #[serde(rename = "exp", with = "jiff::fmt::serde::timestamp::second::required")]
    pub expires_at: Timestamp,
    /// The gateway as the browser knows it, whose page may show the preview in a frame.
    pub page: Origin,
    /// The claims of the member's link that asked for it, which their class can withdraw.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    member: Option<Claims>,
}

/// What a browser trades for a cookie.
#[derive(Serialize, Deserialize)]
pub struct Ticket {
    pub grant: Grant,
    /// Where in the app to begin.
    pub path: String,
    pub expires_at: Timestamp,
}

impl Grant {
    /// It lasts no longer than the link that asks for it, if a link does.
    pub fn new(
        key: &LinkKey,
        machine: Chosen<'_>,
        port: u16,
        link: Option<&Claims>,
        page: Origin,
        now: Timestamp,
    ) -> Self {
        let session = machine.session;
        Self {
            ns: session.namespace().unwrap_or_default(),
            name: session.name_any(),
            machine: machine.other_name().map(str::to_owned),
            port,
            id: host_id(key, machine),
            version: cache::version(session),
            expires_at: link.map_or(Timestamp::MAX, |link| link.expires_at).min(now + COOKIE_LIFETIME),
            page,
            member: link.filter(|link| link.has(Role::Member)).cloned(),
        }
    }

    /// The address that opens `path`, under a domain or else in the basic mode.
    pub fn offer(
        mut self,
        key: &LinkKey,
        domain: Option<Domain>,
        path: String,
        now: Timestamp,
    ) -> Option<Preview> {
        let Some(domain) = domain else {
            self.expires_at = self.expires_at.min(now + BASIC_LIFETIME);
            let url = format!("{}{BASIC_PREFIX}{}{path}", self.page, seal(key, Purpose::BasicToken, &self)?);
            return Some(Preview { url, mode: PreviewMode::Basic });
        };
        let origin = Host { port: self.port, id: self.id.clone(), domain }.origin_of(self.port);
        let ticket =
            seal(key, Purpose::Ticket, &Ticket { grant: self, path, expires_at: now + TICKET_LIFETIME })?;
        Some(Preview { url: format!("{origin}{OPENING_PATH}#{ticket}"), mode: PreviewMode::Origin })
    }

    pub fn opens(&self, host: &Host, now: Timestamp) -> bool {
        self.port == host.port && self.id == host.id && now < self.expires_at
    }

    /// The gateway's page, and the learning platform that is around it.
    pub fn framers(&self) -> impl Iterator<Item = &Origin> {
        std::iter::once(&self.page).chain(self.member.iter().flat_map(|member| &member.framers))
    }

    pub fn machine_in<'a>(&self, session: &'a LabSession) -> Result<Chosen<'a>, Notice> {
        Chosen::named(session, self.machine.as_deref()).map_err(|_| Notice::NotOpen)
    }

    /// The class on whose roster the grant depends.
    pub fn class(&self) -> Option<&str> {
        self.member.as_ref().map(|member| member.name.as_str())
    }

    /// Holds the grant against the objects that now have its names.
    pub fn judge(
        &self,
        key: &LinkKey,
        session: &LabSession,
        class: Option<&LabClass>,
        settings: &Links,
        now: Timestamp,
    ) -> Result<(), Notice> {
        let machine = self.machine_in(session)?;
        let is_admitted =
            self.member.clone().is_none_or(|mut link| link.admit_class(class, settings, now).is_ok());
        if now >= self.expires_at || !is_admitted || host_id(key, machine) != self.id {
            return Err(Notice::NotOpen);
        }
        if session.is_ended() {
            return Err(Notice::Ended);
        }
        machine.is_ready().then_some(()).ok_or(Notice::NotReady)
    }
}

/// A new id is a new origin, so nothing that a page stored in the browser, a service worker included, outlives its machine.
fn host_id(key: &LinkKey, machine: Chosen<'_>) -> String {
    let session = machine.session;
    let (resets, revocations) = (session.spec.resets.unwrap_or(0), link::revocations(session));
    let uid = session.uid().unwrap_or_default();
    let of_session = ["preview host", &uid, &resets.to_string(), &revocations.to_string()];
    let id = key.derive(&[&of_session[..], machine.other_name().as_slice()].concat());
    hex::encode(&id[..ID_LENGTH / 2])
}

/// The same at every replica, and different in any other installation.
pub fn installation(key: &LinkKey) -> String {
    hex::encode(key.derive(&["installation"]))
}

fn cipher(key: &LinkKey, purpose: Purpose) -> Option<LessSafeKey> {
    let purpose = match purpose {
        Purpose::Ticket => "preview ticket",
        Purpose::Cookie => "preview cookie",
        Purpose::BasicToken => "preview token",
        Purpose::LtiState => "lti state",
        Purpose::LtiPick => "lti pick",
    };
    UnboundKey::new(&CHACHA20_POLY1305, &key.derive(&[purpose])).ok().map(LessSafeKey::new)
}

/// `None` if the system has no random numbers to give.
pub fn seal(key: &LinkKey, purpose: Purpose, contents: &impl Serialize) -> Option<String> {
    let nonce: [u8; NONCE_LEN] = ring::rand::generate(&SystemRandom::new()).ok()?.expose();
    let (cipher, mut bytes) = (cipher(key, purpose)?, serde_json::to_vec(contents).ok()?);
    cipher.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes).ok()?;
    Some(BASE64.encode([&nonce[..], &bytes].concat()))
}

pub fn unseal<T: DeserializeOwned>(key: &LinkKey, purpose: Purpose, text: &str) -> Option<T> {
    let mut bytes = BASE64.decode(text).ok()?;
    let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
    let contents =
        cipher(key, purpose)?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed);
    serde_json::from_slice(contents.ok()?).ok()
}

#[cfg(test)]
mod tests {
    use labyard_api::names;
    use serde_json::{Value, json};

    use super::*;
    use crate::link::{Holder, Lapse};

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;
    const PURPOSES: [Purpose; 3] = [Purpose::Ticket, Purpose::Cookie, Purpose::BasicToken];

    fn session(uid: &str, revoked: &str, spec: Value) -> LabSession {
        let metadata = json!({"name": "ada", "uid": uid, "annotations": {names::LINKS_REVOKED: revoked}});
        let ready = json!({"type": "Ready", "status": "True", "reason": "", "message": "", "lastTransitionTime": NOW});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": {"conditions": [ready]}}))
            .unwrap()
    }

    fn first() -> LabSession {
        session("u", "0", json!({}))
    }

    fn key() -> LinkKey {
        LinkKey::new([1; 32])
    }

    fn grant(link: Option<&Claims>) -> Grant {
        Grant::new(&key(), Chosen::at(&first(), 0), 80, link, "https://labs.example".parse().unwrap(), NOW)
    }

    fn after(minutes: i64) -> Timestamp {
        NOW + SignedDuration::from_mins(minutes)
    }

    #[test]
    fn no_credential_passes_for_another_kind() {
        let claims = Claims::new(Holder::Learner, &first(), after(1));
        for (index, purpose) in PURPOSES.into_iter().enumerate() {
            let sealed = seal(&key(), purpose, &claims).unwrap();
            let opens = PURPOSES.map(|other| unseal::<Claims>(&key(), other, &sealed).is_some());
            assert_eq!(opens, [0, 1, 2].map(|other| other == index));
            assert_eq!(unseal::<Claims>(&LinkKey::new([2; 32]), purpose, &sealed), None);
            for as_link in [sealed.clone(), format!("{}{sealed}", link::PREFIX)] {
                assert_eq!(key().verify(&as_link, NOW), Err(Lapse::Invalid));
            }
            let link = key().sign(&claims);
            for part in link.split('.').chain([link.as_str()]) {
                assert_eq!(unseal::<Value>(&key(), purpose, part), None);
            }
        }
    }

    #[test]
    fn only_the_exact_text_opens_and_it_shows_nothing() {
        let sealed = seal(&key(), Purpose::Cookie, &grant(None)).unwrap();
        assert_eq!(unseal(&key(), Purpose::Cookie, &sealed), Some(grant(None)));
        assert!(!String::from_utf8_lossy(&BASE64.decode(&sealed).unwrap()).contains("labs.example"));
        for index in 0..sealed.len() {
            let mut altered = sealed.clone();
            altered.replace_range(index..=index, if &sealed[index..=index] == "A" { "B" } else { "A" });
            for text in [&altered, &sealed[..index]] {
                assert_eq!(unseal::<Grant>(&key(), Purpose::Cookie, text), None);
            }
        }
    }

    #[test]
    fn a_grant_ends_with_a_reset_a_revocation_or_its_session() {
        let judge = |session| grant(None).judge(&key(), &session, None, &Links::default(), NOW);
        assert_eq!(judge(first()), Ok(()));
        assert_eq!(judge(session("u", "0", json!({"resets": 1}))), Err(Notice::NotOpen));
        assert_eq!(judge(session("u", "1", json!({}))), Err(Notice::NotOpen));
        assert_eq!(judge(session("successor", "0", json!({}))), Err(Notice::NotOpen));
        assert_eq!(judge(session("u", "0", json!({"state": "Ended"}))), Err(Notice::Ended));
        assert_eq!(judge(session("u", "0", json!({"state": "Stopped"}))), Err(Notice::NotReady));
    }

    #[test]
    fn each_machine_has_hosts_of_its_own_and_the_first_keeps_the_sessions() {
        let restarting = crate::readiness::tests::pair(json!({}), "Starting");
        let [control, web] = [0, 1]
            .map(|index| Grant::new(&key(), Chosen::at(&restarting, index), 80, None, grant(None).page, NOW));
        assert_eq!(control, grant(None));
        assert_eq!(control.id, hex::encode(&key().derive(&["preview host", "u", "0", "0"])[..16]));
        assert_ne!(web.id, control.id);
        let judge = |grant: &Grant, session| grant.judge(&key(), session, None, &Links::default(), NOW);
        assert_eq!([judge(&control, &restarting), judge(&web, &restarting)], [Ok(()), Err(Notice::NotReady)]);
        assert_eq!(judge(&web, &first()), Err(Notice::NotOpen));
    }

    #[test]
    fn a_members_grant_ends_when_they_leave_the_roster() {
        let class = |user: &str| -> LabClass {
            let spec = json!({"lab": "a", "members": [{"user": user}]});
            serde_json::from_value(json!({"metadata": {"uid": "c"}, "spec": spec})).unwrap()
        };
        let grant = grant(Some(&Claims::of_member(&class("ada"), "ada", after(5))));
        let holds = |class| grant.judge(&key(), &first(), class, &Links::default(), NOW).is_ok();
        let (with, without) = (class("ada"), class("bob"));
        assert_eq!([Some(&with), Some(&without), None].map(holds), [true, false, false]);
    }

    #[test]
    fn each_form_has_its_lifetime_and_none_outlasts_the_link() {
        let link = Claims::new(Holder::Learner, &first(), after(5));
        assert_eq!([grant(None).expires_at, grant(Some(&link)).expires_at], [after(8 * 60), after(5)]);

        let url =
            |domain: &str| grant(None).offer(&key(), domain.parse().ok(), "/a".into(), NOW).unwrap().url;
        let ticket: Ticket =
            unseal(&key(), Purpose::Ticket, url("p.example").split_once('#').unwrap().1).unwrap();
        let basic: Grant = unseal(&key(), Purpose::BasicToken, url("").rsplit('/').nth(1).unwrap()).unwrap();
        assert_eq!([ticket.expires_at, basic.expires_at], [after(1), after(60)]);
    }
}
