//! A launch: the platform's signed word on who has come, from where and for what.

mod claims;
mod platform_keys;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use labyard_api::{LtiActivity, LtiPlatform, Member, ObjectName, limits, names};
use serde_json::Value;
use url::Url;

use self::claims::Claims;
pub(crate) use self::claims::id;
pub use self::platform_keys::PlatformKeys;
use crate::deep_link::DeepLinkRequest;
use crate::{label, web_url};

/// The custom parameter that names an activity's lab. A copied course keeps it.
pub const LAB_PARAMETER: &str = "lab";
/// Seconds by which a platform's clock may differ.
const LEEWAY: f64 = 60.0;

/// Why a token opens nothing. The words are for whoever set the platform up.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error("the token is not a JSON Web Token that is signed with RS256")]
    Algorithm,
    #[error("the token's key is not in the platform's key set; check the registration's jwksUrl")]
    UnknownKey,
    #[error("the token's signature is wrong")]
    Signature,
    #[error("the issuer is not the registration's")]
    Issuer,
    #[error("the client ID is not the registration's")]
    Audience,
    #[error("the token has expired or is not valid yet; if this goes on, check the platform's clock")]
    Expired,
    #[error("the token's nonce is not the one of this login")]
    Nonce,
    #[error("the token's target is another registration's")]
    Target,
    #[error("the deployment {0} is not registered; `labyard lti register NAME --deployment ID` adds it")]
    Deployment(String),
    #[error("the token's {0} is missing or not valid")]
    Claim(&'static str),
    #[error("the activity names no lab; pick one, or give it the custom parameter lab=NAME")]
    NoLab,
    #[error("the user's roles in this course do not allow this")]
    Role,
}

/// What a token must agree with.
pub struct Expected<'a> {
    pub namespace: &'a str,
    pub registration: &'a ObjectName,
    pub platform: &'a LtiPlatform,
    pub nonce: &'a str,
}

#[derive(Debug, PartialEq)]
pub struct Launch {
    pub deployment: String,
    pub purpose: Purpose,
}

#[derive(Debug, PartialEq)]
pub enum Purpose {
    Learn(Visit),
    Teach(Visit),
    Pick(DeepLinkRequest),
}

/// Somebody in an activity.
#[derive(Debug, PartialEq)]
pub struct Visit {
    pub lab: ObjectName,
    pub activity: Box<LtiActivity>,
    pub member: Member,
}

impl Visit {
    /// The name of the activity's class. A copy of the activity has other IDs, and so a class of its own.
    pub fn class(&self) -> String {
        let lab = self.lab.as_str();
        names::hashed(lab, &[&identity(&self.activity)[..], &[lab]].concat())
    }

    /// Whether a class with that name is this activity's, which a short hash does not prove.
    pub fn is_in(&self, class: &labyard_api::LabClass) -> bool {
        class.spec.lab == self.lab && class.spec.lti.as_ref().map(identity) == Some(identity(&self.activity))
    }
}

fn identity(activity: &LtiActivity) -> [&str; 6] {
    let LtiActivity { registration, issuer, client_id, deployment, context, resource_link, .. } = activity;
    [
        registration.as_str(),
        issuer,
        client_id,
        deployment,
        context.as_deref().unwrap_or_default(),
        resource_link,
    ]
}

/// What a browser brings from the platform to begin a launch. None of it is signed.
#[derive(Debug, serde::Deserialize, serde::Serialize)]
pub struct Login {
    pub iss: String,
    pub login_hint: String,
    pub client_id: Option<String>,
    pub lti_message_hint: Option<String>,
    /// The platform's frame that stores values for a tool.
    pub lti_storage_target: Option<String>,
}

impl Login {
    /// Where the browser goes to get a token.
    pub fn redirect(
        &self,
        platform: &LtiPlatform,
        back_to: &str,
        state: &str,
        nonce: &str,
    ) -> Result<Url, Rejection> {
        if self.iss != platform.issuer {
            return Err(Rejection::Issuer);
        }
        if self.client_id.as_ref().is_some_and(|id| *id != platform.client_id) {
            return Err(Rejection::Audience);
        }
        let mut url = web_url(&platform.auth_url).ok_or(Rejection::Claim("authUrl"))?;
        url.query_pairs_mut()
            .extend_pairs([
                ("scope", "openid"),
                ("response_type", "id_token"),
                ("response_mode", "form_post"),
            ])
            .extend_pairs([("prompt", "none"), ("client_id", &platform.client_id), ("redirect_uri", back_to)])
            .extend_pairs([("state", state), ("nonce", nonce), ("login_hint", &self.login_hint)])
            .extend_pairs(self.lti_message_hint.as_ref().map(|hint| ("lti_message_hint", hint)));
        Ok(url)
    }
}

/// A registration without deployments takes any, which its caller then records.
pub fn verify(
    token: &str,
    keys: &PlatformKeys,
    expected: &Expected,
    now: Timestamp,
) -> Result<Launch, Rejection> {
    let claims = Claims(keys.verify(token)?);
    check_token(&claims.0, expected, now)?;
    if claims.lti("version") != "1.3.0" {
        return Err(Rejection::Claim("version"));
    }
    let target = claims.lti("target_link_uri").as_str().and_then(web_url);
    let named = target.as_ref().and_then(|target| target.path().strip_prefix("/lti/launch/"));
    if named.is_some_and(|named| named != format!("{}/{}", expected.namespace, expected.registration)) {
        return Err(Rejection::Target);
    }
    let deployment = id(claims.lti("deployment_id")).ok_or(Rejection::Claim("deployment_id"))?;
    let known = &expected.platform.deployments;
    if !known.is_empty() && !known.contains(&deployment) {
        return Err(Rejection::Deployment(label(&deployment, limits::LTI_ID).unwrap_or_default()));
    }
    let purpose = match claims.lti("message_type").as_str() {
        Some("LtiResourceLinkRequest") if claims.teaches() => {
            Purpose::Teach(claims.visit(expected, &deployment)?)
        }
        Some("LtiResourceLinkRequest") if claims.has_role("Learner") => {
            Purpose::Learn(claims.visit(expected, &deployment)?)
        }
        Some("LtiDeepLinkingRequest") if claims.teaches() || claims.has_role("ContentDeveloper") => {
            Purpose::Pick(claims.deep_link(&deployment)?)
        }
        Some("LtiResourceLinkRequest" | "LtiDeepLinkingRequest") => return Err(Rejection::Role),
        _ => return Err(Rejection::Claim("message_type")),
    };
    Ok(Launch { deployment, purpose })
}

/// OpenID Connect's own rules.
fn check_token(claims: &Value, expected: &Expected, now: Timestamp) -> Result<(), Rejection> {
    let (client, now) = (expected.platform.client_id.as_str(), now.as_second() as f64);
    let audiences = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
    let is_for_us = audiences.iter().any(|audience| audience == client)
        && (claims["azp"] == client || claims["azp"].is_null() && audiences.len() == 1);
    let time = |name: &'static str| claims[name].as_f64().ok_or(Rejection::Claim(name));
    let valid_from = time("iat")?.max(time("nbf").unwrap_or(0.0));
    let checks = [
        (claims["iss"] == expected.platform.issuer.as_str(), Rejection::Issuer),
        (is_for_us, Rejection::Audience),
        (valid_from - LEEWAY <= now && now < time("exp")? + LEEWAY, Rejection::Expired),
        (claims["nonce"] == expected.nonce, Rejection::Nonce),
    ];
    checks.into_iter().try_for_each(|(holds, rejection)| holds.then_some(()).ok_or(rejection))
}
