//! Reads what a verified token says. Platforms send null, or an empty list, for what they lack.

use labyard_api::{LtiActivity, Member, limits};
use serde_json::Value;

use super::{Expected, LAB_PARAMETER, Rejection, Visit};
use crate::deep_link::DeepLinkRequest;
use crate::{label, web_url};

const ROLES: &str = "http://purl.imsglobal.org/vocab/lis/v2";

pub struct Claims(pub Value);

/// Moodle sends some IDs as numbers.
pub fn id(value: &Value) -> Option<String> {
    let text = value.as_str().map(str::to_owned).or_else(|| Some(value.as_u64()?.to_string()))?;
    ((1..=limits::LTI_ID).contains(&text.len()) && !text.contains(char::is_control)).then_some(text)
}

fn url(value: &Value) -> Option<String> {
    value.as_str().filter(|text| text.len() <= limits::LTI_URL && web_url(text).is_some()).map(str::to_owned)
}

fn joined(parts: [&Value; 2], separator: &str) -> Option<String> {
    let parts: Vec<_> = parts.iter().filter_map(|part| label(part.as_str()?, limits::LABEL)).collect();
    label(&parts.join(separator), limits::LABEL)
}

impl Claims {
    pub fn lti(&self, name: &str) -> &Value {
        self.of("lti", name)
    }

    fn of(&self, specification: &str, name: &str) -> &Value {
        &self.0[format!("https://purl.imsglobal.org/spec/{specification}/claim/{name}")]
    }

    fn lists(&self, role: &str) -> bool {
        self.lti("roles").as_array().is_some_and(|roles| roles.iter().any(|listed| listed == role))
    }

    /// In this course. Canvas also lists the roles that a user has elsewhere in the institution.
    pub fn has_role(&self, name: &str) -> bool {
        self.lists(&format!("{ROLES}/membership#{name}")) || self.lists(name)
    }

    pub fn teaches(&self) -> bool {
        let administers = |scope| self.lists(&format!("{ROLES}/{scope}/person#Administrator"));
        self.has_role("Instructor")
            || self.has_role("Administrator")
            || !self.has_role("Learner") && (administers("system") || administers("institution"))
    }

    pub fn visit(&self, expected: &Expected, deployment: &str) -> Result<Visit, Rejection> {
        let (context, link, grades) =
            (self.lti("context"), self.lti("resource_link"), self.of("lti-ags", "endpoint"));
        let activity = Box::new(LtiActivity {
            registration: expected.registration.clone(),
            issuer: expected.platform.issuer.clone(),
            client_id: expected.platform.client_id.clone(),
            deployment: deployment.to_owned(),
            context: id(&context["id"]),
            resource_link: id(&link["id"]).ok_or(Rejection::Claim("resource_link"))?,
            title: joined([&context["title"], &link["title"]], ": "),
            line_item: url(&grades["lineitem"]),
            line_items: url(&grades["lineitems"]),
            roster_url: url(&self.of("lti-nrps", "namesroleservice")["context_memberships_url"]),
        });
        let user = id(&self.0["sub"]).map(|subject| activity.user(&subject));
        let user = user.filter(|user| user.len() <= limits::USER).ok_or(Rejection::Claim("sub"))?;
        let name = joined([&self.0["name"], &Value::Null], "")
            .or_else(|| joined([&self.0["given_name"], &self.0["family_name"]], " "));
        let lab = self.lti("custom")[LAB_PARAMETER].as_str().and_then(|lab| lab.trim().parse().ok());
        Ok(Visit { lab: lab.ok_or(Rejection::NoLab)?, activity, member: Member { user, name, group: None } })
    }

    pub fn deep_link(&self, deployment: &str) -> Result<DeepLinkRequest, Rejection> {
        let settings = self.of("lti-dl", "deep_linking_settings");
        if settings["accept_types"]
            .as_array()
            .is_some_and(|types| types.iter().all(|kind| kind != "ltiResourceLink"))
        {
            return Err(Rejection::Claim("accept_types"));
        }
        let return_url = settings["deep_link_return_url"].as_str().and_then(web_url);
        Ok(DeepLinkRequest {
            deployment: deployment.to_owned(),
            return_url: return_url.ok_or(Rejection::Claim("deep_link_return_url"))?.into(),
            data: settings["data"].clone(),
        })
    }
}
