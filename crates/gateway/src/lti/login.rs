//! The two halves of a login, which need no cookie and no memory of each other.
//!
//! The browser keeps a secret. The nonce is its digest, and the `state` is that nonce under the gateway's seal. So any
//! replica can tell that a token answers one of its logins, and that the browser which brings it is the one that began.

use std::sync::Arc;

use axum::Form;
use axum::extract::State;
use axum::extract::rejection::FormRejection;
use axum::response::Response;
use jiff::{SignedDuration, Timestamp};
use labyard_api::{LtiPlatform, UsedNonce, limits};
use labyard_lti::launch::{self, Expected, Launch, Login, Rejection};
use labyard_lti::{NoRandomness, digest, random_token, web_url};
use serde::{Deserialize, Serialize};

use super::directory::Platform;
use super::page::{Reason, Refusal, Storage, View};
use crate::Gateway;
use crate::previews::grant::{Purpose, seal, unseal};

/// Time enough to sign in to the platform on the way.
const LIFETIME: SignedDuration = SignedDuration::from_mins(10);
/// How much longer a used nonce is remembered, for a replica whose clock is behind.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

/// What a `state` holds.
#[derive(Serialize, Deserialize)]
pub struct Begun {
    registration: String,
    nonce: String,
    #[serde(with = "jiff::fmt::serde::timestamp::second::required")]
    until: Timestamp,
    /// Some platforms name it only at login.
    storage_target: Option<String>,
}

impl Begun {
    pub fn open(gateway: &Gateway, platform: &Platform, state: &str) -> Result<Self, Refusal> {
        let begun = unseal::<Self>(&gateway.link_key, Purpose::LtiState, state);
        let begun = begun.filter(|begun| begun.registration == platform.path());
        let begun = begun
            .ok_or_else(|| Reason::Invalid.because("the state is not from a login of this registration"))?;
        (Timestamp::now() < begun.until).then_some(begun).ok_or_else(Refusal::stale)
    }

    /// The nonce to record, if this is the browser that began.
    pub fn prove(&self, secret: &str) -> Result<UsedNonce, Refusal> {
        let nonce = UsedNonce::new(&self.nonce, self.until + CLOCK_SKEW);
        (digest(secret) == self.nonce).then_some(nonce).ok_or_else(|| Reason::OtherBrowser.because(""))
    }

    pub async fn verify(
        &self,
        gateway: &Gateway,
        platform: &Platform,
        token: &str,
    ) -> Result<Launch, Refusal> {
        let expected = Expected {
            namespace: platform.namespace.as_str(),
            registration: &platform.name,
            platform: platform.values()?,
            nonce: &self.nonce,
        };
        let now = Timestamp::now();
        match platform.recent_keys().map(|keys| launch::verify(token, &keys, &expected, now)) {
            // A platform may also put a new key under the old one's name.
            None | Some(Err(Rejection::UnknownKey | Rejection::Signature)) => {
                let keys = platform.fetch_keys(&gateway.lti.fetcher).await?;
                Ok(launch::verify(token, &keys, &expected, now)?)
            }
            Some(verdict) => Ok(verdict?),
        }
    }

    fn storage(&self, platform: &LtiPlatform) -> Storage {
        let origin =
            web_url(&platform.auth_url).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        Storage { key: self.nonce.clone(), target: self.storage_target.clone(), origin }
    }
}

pub async fn begin(
    State(gateway): State<Arc<Gateway>>,
    platform: Platform,
    login: Result<Form<Login>, FormRejection>,
) -> Result<Response, Refusal> {
    let Form(login) = login.map_err(|_| Reason::Invalid.because("a login needs iss and login_hint"))?;
    let (values, addresses, secret) = (platform.values()?, platform.addresses(), random_token()?);
    let begun = Begun {
        registration: platform.path(),
        nonce: digest(&secret),
        until: Timestamp::now() + LIFETIME,
        storage_target: login.lti_storage_target.clone().filter(|target| target.len() <= limits::LTI_ID),
    };
    let state = seal(&gateway.link_key, Purpose::LtiState, &begun).ok_or(NoRandomness)?;
    let url = login.redirect(values, &addresses.launch_url, &state, &begun.nonce)?.into();
    let again = format!("?{}", serde_urlencoded::to_string(&login).unwrap_or_default());
    let (storage, framers) = (begun.storage(values), platform.registration.framers());
    Ok(View::Login { url, secret, storage, framers, again }.page(None))
}

#[derive(Deserialize)]
pub struct Answer {
    #[serde(default)]
    id_token: String,
    #[serde(default)]
    state: String,
    error: Option<String>,
    #[serde(default)]
    error_description: String,
}

/// Any site can have a browser post this, so it starts nothing.
pub async fn come_back(
    State(gateway): State<Arc<Gateway>>,
    platform: Platform,
    answer: Result<Form<Answer>, FormRejection>,
) -> Result<Response, Refusal> {
    let Form(Answer { id_token, state, error, error_description }) =
        answer.map_err(|_| Reason::Invalid.because("a launch is a form of at most 128 KiB"))?;
    let begun = Begun::open(&gateway, &platform, &state)?;
    if let Some(error) = error {
        return Err(Reason::PlatformRefused.because(format!("{error} {error_description}")));
    }
    begun.verify(&gateway, &platform, &id_token).await?;
    let storage = begun.storage(platform.values()?);
    Ok(View::Launch { id_token, state, storage }.page(Some(&platform.registration.framers())))
}
