//! Dynamic Registration.

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use reqwest::Url;
use serde_json::{Value, json};

use super::services::{ALL_SCOPES, bearer};
use super::{Flavor, Platform, Refusal, Tool, unique};

const TOOL: &str = "https://purl.imsglobal.org/spec/lti-tool-configuration";

impl Platform {
    /// What an administrator's browser opens, once they have pasted the tool's invitation.
    pub fn registration_url(&self, invitation: &str) -> String {
        let token = unique("registration");
        self.records().registration_tokens.insert(token.clone());
        let configuration = format!("{}/openid-configuration", self.url);
        let query = [("openid_configuration", configuration), ("registration_token", token)];
        Url::parse_with_params(invitation, query).unwrap().into()
    }
}

pub async fn configuration(
    State(platform): State<Platform>,
    headers: HeaderMap,
) -> Result<Json<Value>, Refusal> {
    let has_token = platform.records().registration_tokens.contains(bearer(&headers));
    platform.require(has_token || platform.flavor == Flavor::Moodle, "the configuration needs the token")?;
    let values = platform.values();
    Ok(Json(json!({
        "issuer": platform.issuer,
        "authorization_endpoint": values["authUrl"],
        "jwks_uri": values["jwksUrl"],
        "token_endpoint": values["tokenUrl"],
        "registration_endpoint": format!("{}/register", platform.url),
        "token_endpoint_auth_methods_supported": ["private_key_jwt"],
        "token_endpoint_auth_signing_alg_values_supported": ["RS256"],
        "id_token_signing_alg_values_supported": ["RS256"],
        "response_types_supported": ["id_token"],
        "scopes_supported": ALL_SCOPES,
        "claims_supported": ["sub", "iss", "name", "given_name", "family_name", "email"],
        "https://purl.imsglobal.org/spec/lti-platform-configuration": {
            "product_family_code": format!("{:?}", platform.flavor).to_lowercase(),
            "messages_supported": [{"type": "LtiResourceLinkRequest"}, {"type": "LtiDeepLinkingRequest"}],
        },
    })))
}

pub async fn register(
    State(platform): State<Platform>,
    headers: HeaderMap,
    Json(mut body): Json<Value>,
) -> Result<Json<Value>, Refusal> {
    let has_token = platform.records().registration_tokens.remove(bearer(&headers));
    platform.require(has_token, "the registration token is wrong or used")?;
    let has = |list: &Value, wanted: &str| list.as_array().is_some_and(|list| list.contains(&json!(wanted)));
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let tool = Tool {
        login_url: text(&body["initiate_login_uri"]),
        launch_url: text(&body[TOOL]["target_link_uri"]),
        jwks_url: text(&body["jwks_uri"]),
        gets_names: match platform.flavor {
            Flavor::Moodle => has(&body[TOOL]["claims"], "name"),
            Flavor::Canvas => {
                let level = &body[TOOL]["https://canvas.instructure.com/lti/privacy_level"];
                level == "public" || level == "name_only"
            }
        },
        is_pending: platform.flavor == Flavor::Moodle,
    };
    let mut messages = body[TOOL]["messages"].as_array().into_iter().flatten();
    let scope = text(&body["scope"]);
    for (holds, what) in [
        (body["application_type"] == "web", "application_type must be web"),
        (has(&body["response_types"], "id_token"), "response_types needs id_token"),
        (has(&body["grant_types"], "implicit"), "grant_types needs implicit"),
        (has(&body["grant_types"], "client_credentials"), "grant_types needs client_credentials"),
        (body["token_endpoint_auth_method"] == "private_key_jwt", "only private_key_jwt is supported"),
        (has(&body["redirect_uris"], &tool.launch_url), "redirect_uris needs the target"),
        (
            body["client_name"].is_string() && body[TOOL]["domain"].is_string(),
            "a tool needs a name and a domain",
        ),
        (!tool.login_url.is_empty() && !tool.jwks_url.is_empty(), "a tool needs a login and a keyset"),
        (messages.any(|message| message["type"] == "LtiDeepLinkingRequest"), "no deep linking is offered"),
        (scope.split(' ').all(|scope| ALL_SCOPES.contains(&scope)), "an unknown scope"),
    ] {
        platform.require(holds, what)?;
    }
    let mut records = platform.records();
    (records.tool, records.registered) = (Some(tool), Some(body.clone()));
    body["client_id"] = json!(platform.client_id);
    if platform.flavor == Flavor::Moodle {
        body[TOOL]["deployment_id"] = json!(platform.deployment);
    }
    Ok(Json(body))
}
