//! Dynamic Registration: what is read from a platform, what is asked of it, and the registration that results.

use labyard_api::{LtiPlatform, Origin, limits};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Addresses, Rules, web_url};

const TOOL: &str = "https://purl.imsglobal.org/spec/lti-tool-configuration";
const SCOPES: [&str; 3] = [
    "https://purl.imsglobal.org/spec/lti-ags/scope/score",
    "https://purl.imsglobal.org/spec/lti-ags/scope/lineitem.readonly",
    "https://purl.imsglobal.org/spec/lti-nrps/scope/contextmembership.readonly",
];
/// Moodle makes a grade column for a deep link only for a tool that may manage them.
const MANAGE_COLUMNS: &str = "https://purl.imsglobal.org/spec/lti-ags/scope/lineitem";

/// A platform's OpenID configuration.
#[derive(Debug, Deserialize)]
pub struct Configuration {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    pub registration_endpoint: String,
    authorization_server: Option<String>,
    scopes_supported: Option<Vec<String>>,
    #[serde(default, rename = "https://purl.imsglobal.org/spec/lti-platform-configuration")]
    platform: Value,
}

impl Configuration {
    /// Refuses one that speaks for another host than it came `from`, or with addresses that could never be fetched.
    pub fn parse(body: &[u8], from: &str, rules: &Rules) -> Result<Self, String> {
        let own: Self = serde_json::from_slice(body).map_err(
            |_| "the reply is not an OpenID configuration with an issuer, its keys and three endpoints",
        )?;
        let host = |url: &str| web_url(url).and_then(|url| Some(url.host_str()?.to_owned()));
        if host(&own.issuer).is_none() || host(&own.issuer) != host(from) {
            return Err(
                "the configuration is not on its issuer's host; register this platform by hand".into()
            );
        }
        let urls =
            [&own.authorization_endpoint, &own.token_endpoint, &own.jwks_uri, &own.registration_endpoint];
        let is_sound = |url: &&String| url.starts_with("http") && web_url(url).is_some();
        let longest =
            urls.iter().copied().chain([&own.issuer]).chain(&own.authorization_server).map(String::len).max();
        if !urls.iter().all(is_sound) || longest > Some(limits::LTI_URL) {
            return Err(
                "one of the configuration's addresses is not an http or https URL, or is too long".into()
            );
        }
        urls[1..].iter().try_for_each(|url| rules.check(url).map(drop))?;
        Ok(own)
    }

    fn is_canvas(&self) -> bool {
        self.platform["product_family_code"] == "canvas"
    }

    /// What to post to `registration_endpoint`.
    pub fn request(&self, addresses: &Addresses) -> Value {
        let Addresses { login_url, launch_url, jwks_url, .. } = addresses;
        let is_offered =
            |scope: &&str| self.scopes_supported.as_ref().is_none_or(|all| all.iter().any(|it| it == scope));
        let scopes: Vec<_> = SCOPES.into_iter().chain([MANAGE_COLUMNS]).filter(is_offered).collect();
        let mut picker =
            json!({"type": "LtiDeepLinkingRequest", "target_link_uri": launch_url, "label": "Labyard"});
        let mut tool = json!({
            "domain": web_url(launch_url).map(|url| url.authority().to_owned()),
            "target_link_uri": launch_url,
            "description": "Hands-on labs, each on the learner's own machine",
            "claims": ["iss", "sub", "name", "given_name", "family_name"],
        });
        if self.is_canvas() {
            picker["placements"] = json!(["assignment_selection", "link_selection"]);
            tool["https://canvas.instructure.com/lti/privacy_level"] = json!("name_only");
        }
        tool["messages"] = json!([picker]);
        json!({
            "application_type": "web",
            "client_name": "Labyard",
            "response_types": ["id_token"],
            "grant_types": ["implicit", "client_credentials"],
            "token_endpoint_auth_method": "private_key_jwt",
            "initiate_login_uri": login_url,
            "redirect_uris": [launch_url],
            "jwks_uri": jwks_url,
            "scope": scopes.join(" "),
            TOOL: tool,
        })
    }

    /// A hosted Canvas shares its issuer with all others, and frames tools from the school's own domain.
    pub fn frame_origin(&self) -> Option<Origin> {
        let domain = self.platform["https://canvas.instructure.com/lti/account_domain"].as_str()?;
        format!("{}://{}", web_url(&self.issuer)?.scheme(), domain.to_ascii_lowercase()).parse().ok()
    }

    /// From the reply to [`Self::request`].
    pub fn platform(&self, reply: &[u8]) -> Result<LtiPlatform, String> {
        let reply: Value = serde_json::from_slice(reply).unwrap_or_default();
        let id = crate::launch::id;
        // Canvas names its host there, and takes only the token's URL for an audience.
        let audience = self.authorization_server.clone().filter(|server| web_url(server).is_some());
        Ok(LtiPlatform {
            issuer: self.issuer.clone(),
            client_id: id(&reply["client_id"]).ok_or("the platform's reply has no client ID")?,
            deployments: id(&reply[TOOL]["deployment_id"])
                .or(id(&reply["deployment_id"]))
                .into_iter()
                .collect(),
            auth_url: self.authorization_endpoint.clone(),
            jwks_url: self.jwks_uri.clone(),
            token_url: self.token_endpoint.clone(),
            token_audience: audience.filter(|_| !self.is_canvas()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_configuration_must_come_from_its_issuer_and_name_addresses_that_may_be_used() {
        let rules = Rules::new(&labyard_api::Config::default());
        for (field, value, expected) in [
            ("issuer", "https://lms.test/moodle", ""),
            ("issuer", "https://other.test", "issuer's host"),
            ("authorization_endpoint", "javascript:alert(1)", "not an http"),
            ("jwks_uri", "https://10.0.0.1/keys", "lti.allowedRanges"),
            ("token_endpoint", "http://lms.test/token", "lti.allowHttp"),
        ] {
            let names =
                ["issuer", "authorization_endpoint", "token_endpoint", "jwks_uri", "registration_endpoint"];
            let mut body: Value = names.into_iter().map(|name| (name, "https://lms.test")).collect();
            body[field] = json!(value);
            let parsed = Configuration::parse(body.to_string().as_bytes(), "https://lms.test/openid", &rules);
            let refusal = parsed.err().unwrap_or_default();
            assert!(
                refusal.contains(expected) && refusal.is_empty() == expected.is_empty(),
                "{value}: {refusal}"
            );
        }
    }
}
