//! Launches and deep linking, for a browser and for a test that plays one.

use std::collections::BTreeMap;

use axum::Form;
use axum::extract::State;
use axum::response::Html;
use jiff::Timestamp;
use reqwest::Url;
use serde_json::{Value, json};

use super::services::{AGS, ALL_SCOPES};
use super::{Activity, CLAIM, Flavor, Platform, Refusal, unique};

const DEEP_LINKING: &str = "https://purl.imsglobal.org/spec/lti-dl/claim";
/// The course in which a teacher adds activities.
const COURSE: &str = "course";

type Fields = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Launch {
    /// Of somebody who is enrolled.
    pub sub: String,
    /// `None` asks for deep linking.
    pub activity: Option<usize>,
}

/// What the platform has the browser post to the tool.
#[derive(Clone, Debug)]
pub struct LaunchForm {
    pub redirect_uri: String,
    pub state: String,
    pub id_token: String,
    /// Of that token, for a test to change and [sign](Platform::sign) again.
    pub claims: Value,
}

impl Platform {
    /// A course page that launches the tool in a frame, or with `&window` in a new window at a click on its button.
    pub fn page_url(&self, Launch { sub, activity }: &Launch) -> String {
        let query = [("sub", sub.clone())].into_iter().chain(activity.map(|it| ("activity", it.to_string())));
        Url::parse_with_params(&format!("{}/course", self.url), query).unwrap().into()
    }

    /// The fields of a login. Moodle posts them, and Canvas puts them in a query.
    pub fn login(&self, launch: &Launch) -> Fields {
        let hint = unique("hint");
        self.records().hints.insert(hint.clone(), launch.clone());
        let fields = [
            ("iss", &*self.issuer),
            ("login_hint", &launch.sub),
            ("lti_message_hint", &hint),
            ("target_link_uri", &self.target(launch)),
            ("client_id", &self.client_id),
            ("lti_deployment_id", &self.deployment),
        ];
        let storage = (self.flavor == Flavor::Canvas).then_some(("lti_storage_target", "_parent"));
        fields.into_iter().chain(storage).map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// Answers the authentication request that the tool sent the browser to.
    pub fn authorize(&self, url: &str) -> Result<LaunchForm, Refusal> {
        self.require(url.starts_with(&format!("{}/auth?", self.url)), "not the authentication URL")?;
        self.answer(&Url::parse(url).unwrap().query_pairs().into_owned().collect())
    }

    fn answer(&self, request: &Fields) -> Result<LaunchForm, Refusal> {
        let (tool, field) = (self.tool()?, |name: &str| request.get(name).cloned().unwrap_or_default());
        let launch = match self.flavor {
            Flavor::Moodle => self.records().hints.remove(&field("lti_message_hint")),
            Flavor::Canvas => self.records().hints.get(&field("lti_message_hint")).cloned(),
        };
        let launch = launch.ok_or_else(|| self.complain("lti_message_hint is wrong or used"))?;
        for (name, wanted) in [
            ("scope", "openid"),
            ("response_type", "id_token"),
            ("response_mode", "form_post"),
            ("prompt", "none"),
            ("client_id", &self.client_id),
            ("redirect_uri", &tool.launch_url),
            ("login_hint", &launch.sub),
        ] {
            self.require(field(name) == wanted, &format!("{name} must be {wanted}"))?;
        }
        self.require(!field("state").is_empty() && !field("nonce").is_empty(), "no state or no nonce")?;
        let claims = self.claims(&launch, &field("nonce"), tool.gets_names);
        let id_token = self.sign(&Value::Null, &claims);
        Ok(LaunchForm { redirect_uri: tool.launch_url, state: field("state"), id_token, claims })
    }

    fn target(&self, launch: &Launch) -> String {
        let records = self.records();
        let own = launch.activity.and_then(|index| records.activities[index].url.clone());
        own.unwrap_or_else(|| records.tool.as_ref().expect("the platform knows no tool").launch_url.clone())
    }

    fn claims(&self, launch: &Launch, nonce: &str, has_names: bool) -> Value {
        let (now, lti) = (Timestamp::now().as_second(), |name: &str| format!("{CLAIM}/{name}"));
        let person = self.records().people[&launch.sub].clone();
        let activity = launch.activity.map(|index| (index, self.records().activities[index].clone()));
        let course = activity.as_ref().map_or(COURSE, |(_, activity)| &activity.course);
        let mut claims = json!({
            "iss": self.issuer, "aud": self.client_id, "sub": launch.sub, "nonce": nonce, "iat": now, "exp": now + 60,
            lti("version"): "1.3.0",
            lti("deployment_id"): self.deployment,
            lti("target_link_uri"): self.target(launch),
            lti("roles"): person.roles,
            lti("context"): {"id": course, "title": course},
            "https://purl.imsglobal.org/spec/lti-nrps/claim/namesroleservice": {
                "context_memberships_url": format!("{}/courses/{course}/members", self.url), "service_versions": ["2.0"],
            },
        });
        if self.flavor == Flavor::Canvas {
            claims["aud"] = json!([self.client_id]);
            claims["azp"] = json!(self.client_id);
            claims["exp"] = json!(now + 3600);
        }
        if has_names {
            claims["name"] = json!(person.name);
        }
        let Some((index, activity)) = &activity else {
            claims[lti("message_type")] = json!("LtiDeepLinkingRequest");
            claims[format!("{DEEP_LINKING}/deep_linking_settings")] = json!({
                "deep_link_return_url": format!("{}/deep-link", self.url), "accept_types": ["ltiResourceLink"],
                "accept_presentation_document_targets": ["iframe", "window"], "data": self.deep_link_data(),
            });
            return claims;
        };
        claims[lti("message_type")] = json!("LtiResourceLinkRequest");
        claims[lti("resource_link")] = json!({"id": index.to_string(), "title": activity.title});
        claims[lti("custom")] = activity.custom.clone();
        let mut service = json!({"scope": ALL_SCOPES[..3], "lineitems": self.columns_url(course, None)});
        if let [only] = self.records().columns_of(*index)[..] {
            service["lineitem"] = json!(self.columns_url(course, Some(only)));
        }
        claims[format!("{AGS}/claim/endpoint")] = service;
        claims
    }

    fn deep_link_data(&self) -> String {
        format!("data of {}", self.client_id)
    }

    /// Takes the tool's reply to deep linking, and gives the new activity.
    pub async fn deep_link(&self, token: &str) -> Result<usize, Refusal> {
        let claims = self.verify(token).await?;
        let item = &claims[format!("{DEEP_LINKING}/content_items")][0];
        let mut custom = item["custom"].as_object().into_iter().flatten();
        for (holds, what) in [
            (
                claims["aud"] == *self.issuer || claims["aud"] == json!([self.issuer]),
                "aud must be the issuer",
            ),
            (claims["nonce"].is_string(), "no nonce"),
            (claims[format!("{CLAIM}/message_type")] == "LtiDeepLinkingResponse", "wrong message type"),
            (claims[format!("{CLAIM}/version")] == "1.3.0", "wrong version"),
            (claims[format!("{CLAIM}/deployment_id")] == *self.deployment, "wrong deployment"),
            (claims[format!("{DEEP_LINKING}/data")] == self.deep_link_data(), "data must be echoed"),
            (item["type"] == "ltiResourceLink", "the item must be an ltiResourceLink"),
            (custom.all(|(_, value)| value.is_string()), "custom values must be strings"),
        ] {
            self.require(holds, what)?;
        }
        let (title, url) =
            (item["title"].as_str().unwrap_or_default().into(), item["url"].as_str().map(Into::into));
        let activity = Activity { course: COURSE.into(), title, custom: item["custom"].clone(), url };
        let maximum = item["lineItem"]["scoreMaximum"].as_f64().filter(|&maximum| maximum > 0.0);
        let maximum = maximum.or((self.flavor == Flavor::Canvas).then_some(100.0));
        Ok(self.records().add(activity, maximum))
    }
}

/// Only Canvas keeps data for a tool that has no storage of its own.
const STORAGE: &str = r#"<script>
const kept = new Map();
addEventListener("message", ({ data: { subject, message_id, key, value }, origin, source }) => {
  if (subject === "lti.put_data") kept.set(`${origin} ${key}`, value);
  else if (subject !== "lti.get_data") return;
  source.postMessage({ subject: `${subject}.response`, message_id, key, value: kept.get(`${origin} ${key}`) }, origin);
});
</script>"#;
const SUBMIT: &str = "<script>document.forms[0].submit()</script>";

pub async fn course_page(
    State(platform): State<Platform>,
    Form(query): Form<Fields>,
) -> Result<Html<String>, Refusal> {
    let launch =
        Launch { sub: query["sub"].clone(), activity: query.get("activity").map(|it| it.parse().unwrap()) };
    let (method, storage) = if platform.flavor == Flavor::Moodle { ("post", "") } else { ("get", STORAGE) };
    let (target, submit) = if query.contains_key("window") { ("_blank", "") } else { ("tool", SUBMIT) };
    let form = form(method, &platform.tool()?.login_url, target, &platform.login(&launch));
    let frame = r#"<iframe name="tool" title="Tool" style="width: 100%; height: 90vh"></iframe>"#;
    Ok(Html(format!("<!doctype html><title>Course</title>{storage}{frame}{form}{submit}")))
}

pub async fn auth_page(
    State(platform): State<Platform>,
    Form(request): Form<Fields>,
) -> Result<Html<String>, Refusal> {
    let LaunchForm { redirect_uri, state, id_token, .. } = platform.answer(&request)?;
    let mut fields = Fields::from([("state".into(), state), ("id_token".into(), id_token)]);
    if platform.flavor == Flavor::Canvas {
        fields.insert("lti_storage_target".into(), "_parent".into());
    }
    Ok(Html(format!("<!doctype html>{}{SUBMIT}", form("post", &redirect_uri, "_self", &fields))))
}

pub async fn deep_link_page(
    State(platform): State<Platform>,
    Form(reply): Form<Fields>,
) -> Result<Html<String>, Refusal> {
    let activity = platform.deep_link(reply.get("JWT").map_or("", String::as_str)).await?;
    Ok(Html(format!("<!doctype html><title>Added</title><h1>Added activity {activity}</h1>")))
}

fn form(method: &str, action: &str, target: &str, fields: &Fields) -> String {
    let escape = |text: &str| text.replace('&', "&amp;").replace('"', "&quot;");
    let input = |(name, value): (&String, &String)| {
        format!(r#"<input type="hidden" name="{name}" value="{}">"#, escape(value))
    };
    let inputs: String = fields.iter().map(input).collect();
    format!(
        r#"<form method="{method}" action="{}" target="{target}">{inputs}<button>Open</button></form>"#,
        escape(action)
    )
}
