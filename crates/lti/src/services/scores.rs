//! Assignment and Grade Services: which column a score goes to, and what is said.

use jiff::Timestamp;
use labyard_api::LtiActivity;
use serde_json::{Value, json};

use crate::web_url;

pub const SCOPE: &str = "https://purl.imsglobal.org/spec/lti-ags/scope/score";
pub const TYPE: &str = "application/vnd.ims.lis.v1.score+json";
pub const COLUMNS_SCOPE: &str = "https://purl.imsglobal.org/spec/lti-ags/scope/lineitem.readonly";
pub const COLUMNS_TYPE: &str = "application/vnd.ims.lis.v2.lineitemcontainer+json";

pub struct Score<'a> {
    /// The platform's `sub` for the learner.
    pub subject: &'a str,
    pub score: labyard_api::Score,
    pub is_finished: bool,
    /// At least a second after that of their last score, or Moodle and Open edX refuse it.
    pub time: Timestamp,
}

impl Score<'_> {
    pub(super) fn body(&self) -> String {
        json!({
            "userId": self.subject,
            "scoreGiven": self.score.points,
            "scoreMaximum": self.score.max_points,
            "timestamp": format!("{:.3}", self.time),
            "activityProgress": if self.is_finished { "Completed" } else { "InProgress" },
            // Anything less blanks the grade.
            "gradingProgress": "FullyGraded",
            // Otherwise each pass uses up one of the learner's attempts.
            "https://canvas.instructure.com/lti/submission": {"new_submission": false},
        })
        .to_string()
    }
}

/// Moodle's columns end in a query, so this adds to the path.
pub fn scores_url(line_item: &str) -> Option<String> {
    let mut url = web_url(line_item)?;
    url.path_segments_mut().ok()?.pop_if_empty().push("scores");
    Some(url.into())
}

pub fn columns_url(activity: &LtiActivity) -> Option<String> {
    let mut url = web_url(activity.line_items.as_deref()?)?;
    url.query_pairs_mut().append_pair("resource_link_id", &activity.resource_link);
    Some(url.into())
}

/// Among the activity's columns, the one that Deep Linking made for the lab, or else the first.
pub fn choose_column(pages: &[Value], resource_link: &str, lab: &str) -> Option<String> {
    let columns = pages.iter().filter_map(Value::as_array).flatten();
    let own = columns
        .filter(|column| crate::launch::id(&column["resourceLinkId"]).as_deref() == Some(resource_link));
    Some(own.min_by_key(|column| column["resourceId"] != lab)?["id"].as_str()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_go_under_the_columns_path() {
        assert_eq!(
            scores_url("https://lms.test/3/lineitem?type_id=7").unwrap(),
            "https://lms.test/3/lineitem/scores?type_id=7"
        );
        assert_eq!(scores_url("https://lms.test/3/").unwrap(), "https://lms.test/3/scores");
    }

    #[test]
    fn a_column_of_another_activity_is_never_chosen() {
        let column =
            |id, link: Value, resource| json!([{"id": id, "resourceLinkId": link, "resourceId": resource}]);
        let pages =
            [column("a", json!("1"), "intro"), column("b", json!(2), ""), column("c", json!("2"), "intro")];
        let chosen = |link, lab| choose_column(&pages, link, lab).unwrap_or_default();
        assert_eq!([chosen("2", "intro"), chosen("2", "other"), chosen("3", "intro")], ["c", "b", ""]);
    }
}
