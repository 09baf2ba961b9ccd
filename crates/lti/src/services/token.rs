//! Access tokens, which a platform gives for a signed assertion.

use jiff::Timestamp;
use labyard_api::{LtiPlatform, PlatformReason};
use serde_json::json;

use super::answers::{self, Failure};
use crate::http::Reply;
use crate::keys::ToolKeys;
use crate::random_token;

pub const FORM: &str = "application/x-www-form-urlencoded";
/// Some platforms refuse an assertion that was issued a moment ahead of their clock.
const BACKDATE_SECONDS: i64 = 30;
/// Canvas refuses one that is older than five minutes, so a longer life would be of no use.
const ASSERTION_SECONDS: i64 = 240;
const USUAL_LIFE_SECONDS: i64 = 3600;

pub struct AccessToken {
    pub secret: String,
    of: LtiPlatform,
    renew_at: i64,
}

/// The form that asks for one.
pub fn request(
    platform: &LtiPlatform,
    keys: &ToolKeys,
    scope: &str,
    now: Timestamp,
) -> Result<String, Failure> {
    let claims = json!({
        "iss": platform.client_id,
        "sub": platform.client_id,
        "aud": platform.token_audience.as_ref().unwrap_or(&platform.token_url),
        "iat": now.as_second() - BACKDATE_SECONDS,
        "exp": now.as_second() + ASSERTION_SECONDS,
        "jti": random_token().map_err(unauthorized)?,
    });
    serde_urlencoded::to_string([
        ("grant_type", "client_credentials"),
        ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
        ("client_assertion", &keys.sign(&claims, now).map_err(unauthorized)?),
        ("scope", scope),
    ])
    .map_err(unauthorized)
}

fn unauthorized(cause: impl std::fmt::Display) -> Failure {
    Failure::new(PlatformReason::Unauthorized, format!("no access token: {cause}"))
}

impl AccessToken {
    /// No refusal is final: it is about the tool's set-up and not about any one score, and may be mended at any time.
    pub fn of(reply: &Reply, platform: &LtiPlatform, now: Timestamp) -> Result<Self, Failure> {
        match answers::failure(reply, "") {
            Some(failure)
                if matches!(
                    failure.problem.reason,
                    PlatformReason::Unreachable | PlatformReason::Throttled
                ) =>
            {
                return Err(failure);
            }
            Some(failure) => return Err(unauthorized(failure.problem.message)),
            None => {}
        }
        let body = answers::json(reply)?;
        let secret = body["access_token"].as_str().filter(|secret| !secret.is_empty());
        let life = body["expires_in"].as_i64().unwrap_or(USUAL_LIFE_SECONDS).clamp(0, USUAL_LIFE_SECONDS);
        Ok(Self {
            secret: secret.ok_or_else(|| unauthorized("the platform's reply has none"))?.to_owned(),
            of: platform.clone(),
            renew_at: now.as_second() + life * 3 / 4,
        })
    }

    pub fn is_good_for(&self, platform: &LtiPlatform, now: Timestamp) -> bool {
        self.of == *platform && now.as_second() < self.renew_at
    }
}
