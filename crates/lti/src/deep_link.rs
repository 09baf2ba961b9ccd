//! Deep Linking: the reply that makes a lab an activity in a platform.

use jiff::Timestamp;
use labyard_api::{Lab, LtiPlatform};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::launch::LAB_PARAMETER;

const LIFETIME_SECONDS: i64 = 600;
/// Some platforms refuse a token that was issued a moment ahead of their clock.
const BACKDATE_SECONDS: i64 = 30;

/// What a teacher's launch asked for.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct DeepLinkRequest {
    pub deployment: String,
    pub return_url: String,
    /// The platform's own, to be given back.
    pub data: Value,
}

/// A lab as a teacher is offered it.
#[derive(Debug, Serialize)]
pub struct Offer {
    pub name: String,
    pub title: String,
    pub description: Option<String>,
    pub steps: usize,
    /// Of its required steps. If those give none, finishing them is worth one.
    pub points: u32,
}

impl Offer {
    pub fn of(lab: &Lab) -> Self {
        let (name, spec) = (lab.metadata.name.clone().unwrap_or_default(), &lab.spec);
        let required = spec.steps.iter().filter(|step| !step.optional);
        Self {
            title: if spec.title.is_empty() { name.clone() } else { spec.title.clone() },
            name,
            description: spec.description.clone(),
            steps: spec.steps.len(),
            points: required
                .map(|step| step.worth())
                .reduce(|sum, worth| sum + worth)
                .map_or(0, |sum| sum.max(1)),
        }
    }

    fn content_item(&self, launch_url: &str) -> Value {
        let mut item = json!({"type": "ltiResourceLink", "title": self.title, "url": launch_url, "custom": {LAB_PARAMETER: self.name}});
        // Without it Moodle makes no grade column.
        if self.points > 0 {
            item["lineItem"] = json!({"scoreMaximum": self.points, "label": self.title, "resourceId": self.name, "tag": "labyard"});
        }
        item
    }
}

impl DeepLinkRequest {
    /// The claims to sign, and to post to `return_url` as `JWT`. No lab means that the teacher has cancelled.
    pub fn reply(
        &self,
        platform: &LtiPlatform,
        lab: Option<&Offer>,
        launch_url: &str,
        nonce: &str,
        now: Timestamp,
    ) -> Value {
        let items: Vec<_> = lab.iter().map(|lab| lab.content_item(launch_url)).collect();
        let mut claims = json!({
            "iss": platform.client_id,
            "aud": platform.issuer,
            "nonce": nonce,
            "iat": now.as_second() - BACKDATE_SECONDS,
            "exp": now.as_second() + LIFETIME_SECONDS,
            "https://purl.imsglobal.org/spec/lti/claim/deployment_id": self.deployment,
            "https://purl.imsglobal.org/spec/lti/claim/message_type": "LtiDeepLinkingResponse",
            "https://purl.imsglobal.org/spec/lti/claim/version": "1.3.0",
            "https://purl.imsglobal.org/spec/lti-dl/claim/content_items": items,
        });
        if !self.data.is_null() {
            claims["https://purl.imsglobal.org/spec/lti-dl/claim/data"] = self.data.clone();
        }
        claims
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_lab_that_can_be_finished_gets_a_grade_column() {
        let maximum = |points: &[u32]| {
            let step =
                |points| json!({"id": "a", "title": "A", "task": "t", "check": "true", "points": points});
            let spec = json!({"steps": points.iter().map(step).collect::<Vec<_>>()});
            let lab = serde_json::from_value(json!({"metadata": {"name": "intro"}, "spec": spec})).unwrap();
            Offer::of(&lab).content_item("https://labs.test")["lineItem"]["scoreMaximum"].as_u64()
        };
        assert_eq!([maximum(&[2, 3]), maximum(&[0, 0]), maximum(&[])], [Some(5), Some(1), None]);
    }
}
