//! Names and Roles: who in a course is a learner.

use std::collections::BTreeMap;

use labyard_api::{LtiActivity, Member, PlatformReason, limits};
use serde_json::Value;

use super::Failure;
use crate::label;

pub const SCOPE: &str = "https://purl.imsglobal.org/spec/lti-nrps/scope/contextmembership.readonly";
pub const TYPE: &str = "application/vnd.ims.lti-nrps.v2.membershipcontainer+json";
const ROLE: &str = "http://purl.imsglobal.org/vocab/lis/v2/membership#";

/// Each once, although pages can overlap when somebody enrols meanwhile.
pub fn learners(pages: &[Value], activity: &LtiActivity) -> Result<Vec<Member>, Failure> {
    let mut learners = BTreeMap::new();
    for page in pages {
        let unreadable =
            || Failure::new(PlatformReason::Rejected, "the platform's reply is no list of members");
        let members = page["members"].as_array().ok_or_else(unreadable)?;
        learners
            .extend(members.iter().filter_map(|it| learner(it, activity)).map(|it| (it.user.clone(), it)));
    }
    Ok(learners.into_values().collect())
}

fn learner(member: &Value, activity: &LtiActivity) -> Option<Member> {
    let has_role = |wanted: &str| {
        let mut roles = member["roles"].as_array().into_iter().flatten().filter_map(Value::as_str);
        // Moodle leaves the prefix out here.
        roles.any(|role| role.strip_prefix(ROLE).unwrap_or(role) == wanted)
    };
    let is_active = member["status"].as_str().is_none_or(|status| status.eq_ignore_ascii_case("Active"));
    let user = activity.user(&crate::launch::id(&member["user_id"])?);
    let text = |field: &str| member[field].as_str().unwrap_or_default();
    let parts = || label(&format!("{} {}", text("given_name"), text("family_name")), limits::LABEL);
    (is_active && has_role("Learner") && !has_role("Instructor") && user.chars().count() <= limits::USER)
        .then(|| Member { user, name: label(text("name"), limits::LABEL).or_else(parts), group: None })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_active_learners_are_listed_and_their_names_are_one_line() {
        let activity = json!({"registration": "lms", "issuer": "", "clientId": "", "deployment": "", "resourceLink": ""});
        let activity = serde_json::from_value(activity).unwrap();
        let helper = "http://purl.imsglobal.org/vocab/lis/v2/membership/Instructor#TeachingAssistant";
        let page = json!({"members": [
            {"user_id": "a", "roles": [format!("{ROLE}Learner"), helper], "name": "Ada\n\u{202e}L"},
            {"user_id": 2, "roles": ["Learner"], "status": "Active", "given_name": "Bo"},
            {"user_id": "gone", "roles": ["Learner"], "status": "Inactive"},
            {"user_id": "teacher", "roles": ["Learner", "Instructor"]},
            {"roles": ["Learner"]},
        ]});
        let found = learners(&[page.clone(), page], &activity).unwrap();
        assert_eq!(
            json!(found),
            json!([{"user": "lms:2", "name": "Bo"}, {"user": "lms:a", "name": "Ada L"}])
        );
        assert!(learners(&[json!({"error": "no"})], &activity).is_err());
    }
}
