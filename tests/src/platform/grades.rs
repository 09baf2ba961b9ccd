//! Grade columns and scores.

use std::collections::BTreeMap;

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::Response;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::services::{COLUMNS, Fields, SCORE};
use super::{Flavor, LEARNER, Platform, Records, Refusal};

const CANVAS_SUBMISSION: &str = "https://canvas.instructure.com/lti/submission";
/// Canvas lets a teacher limit a learner's attempts, and counts each score as one unless told not to.
const CANVAS_ATTEMPTS: usize = 1;

#[derive(Clone, Debug)]
pub struct Column {
    pub activity: usize,
    pub maximum: f64,
    pub tag: Option<String>,
    /// Only Canvas looks at these two.
    pub is_published: bool,
    pub is_pass_fail: bool,
    /// By `sub`.
    pub grades: BTreeMap<String, Grade>,
}

#[derive(Clone, Debug, Default)]
pub struct Grade {
    /// What the gradebook shows, such as 3/8 or complete. Pending work blanks it.
    pub shown: Option<String>,
    /// Each score that was taken, in order.
    pub history: Vec<String>,
    pub progress: String,
    pub timestamp: Timestamp,
    pub attempts: usize,
}

impl Column {
    pub fn new(activity: usize, maximum: f64) -> Self {
        Self {
            activity,
            maximum,
            tag: None,
            is_published: true,
            is_pass_fail: false,
            grades: BTreeMap::new(),
        }
    }
}

impl Records {
    pub(super) fn columns_of(&self, activity: usize) -> Vec<usize> {
        (0..self.columns.len()).filter(|&index| self.columns[index].activity == activity).collect()
    }
}

impl Platform {
    /// What the gradebook has for somebody in any column of an activity.
    pub fn grade(&self, activity: usize, sub: &str) -> Grade {
        let records = self.records();
        let mut columns = records.columns.iter().filter(|column| column.activity == activity);
        columns.find_map(|column| column.grades.get(sub).cloned()).unwrap_or_default()
    }

    /// Of a course's columns, or of one of them.
    pub fn columns_url(&self, course: &str, column: Option<usize>) -> String {
        let one = column.map(|index| format!("/{index}")).unwrap_or_default();
        let query = if self.flavor == Flavor::Moodle { "?type_id=7" } else { "" };
        format!("{}/courses/{course}/lineitems{one}{query}", self.url)
    }

    fn require_type_id(&self, query: &Fields) -> Result<(), Refusal> {
        self.require(
            self.flavor != Flavor::Moodle || query.get("type_id").is_some_and(|id| id == "7"),
            "no type_id",
        )
    }
}

/// It ignores filters, as some platforms do.
pub async fn columns(
    State(platform): State<Platform>,
    Path(course): Path<String>,
    uri: Uri,
    Query(query): Query<Fields>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    platform.admit(&headers, COLUMNS)?;
    platform.require_type_id(&query)?;
    let records = platform.records();
    let own = records
        .columns
        .iter()
        .enumerate()
        .filter(|(_, column)| records.activities[column.activity].course == course);
    let item = |(index, column): (usize, &Column)| {
        json!({
            "id": platform.columns_url(&course, Some(index)), "label": "Lab", "scoreMaximum": column.maximum,
            "resourceLinkId": column.activity.to_string(), "tag": column.tag,
        })
    };
    Ok(platform.page(&uri, &query, &own.map(item).collect::<Vec<_>>(), |items| json!(items)))
}

pub async fn score(
    State(platform): State<Platform>,
    Path((_, column)): Path<(String, usize)>,
    Query(query): Query<Fields>,
    headers: HeaderMap,
    body: String,
) -> Result<StatusCode, Refusal> {
    platform.admit(&headers, SCORE)?;
    platform.require_type_id(&query)?;
    let is_score =
        headers.get(header::CONTENT_TYPE).is_some_and(|it| it == "application/vnd.ims.lis.v1.score+json");
    platform.require(is_score, "wrong Content-Type for a score")?;
    let score: Value = serde_json::from_str(&body).unwrap_or_default();
    let text = |name: &str| score[name].as_str().unwrap_or_default();
    let time: Timestamp = text("timestamp").parse().map_err(|_| platform.complain("no timestamp"))?;
    platform.require(text("timestamp").contains('.'), "a timestamp needs a fraction of a second")?;
    let numbers = score["scoreGiven"].as_f64().zip(score["scoreMaximum"].as_f64().filter(|&it| it > 0.0));
    let (given, maximum) =
        numbers.ok_or_else(|| platform.complain("no scoreGiven, or no scoreMaximum above 0"))?;
    let progress = ["Initialized", "Started", "InProgress", "Submitted", "Completed"];
    platform.require(progress.contains(&text("activityProgress")), "unknown activityProgress")?;

    let is_canvas = platform.flavor == Flavor::Canvas;
    // Moodle says nothing but the status.
    let refuse = |moodle: u16, canvas: u16, why: &str| match is_canvas {
        true => (StatusCode::from_u16(canvas).unwrap(), json!({"errors": {"message": why}}).to_string()),
        false => (StatusCode::from_u16(moodle).unwrap(), String::new()),
    };
    let records = &mut *platform.records();
    let person = records.people.get(text("userId"));
    if !person.is_some_and(|person| person.is_active && person.roles.iter().any(|role| role == LEARNER)) {
        return Err(refuse(400, 422, "User not found in course or is not a student"));
    }
    if is_canvas && records.has_ended {
        return Err(refuse(400, 422, "This course has concluded. AGS requests will no longer be accepted."));
    }
    let column =
        records.columns.get_mut(column).ok_or(refuse(404, 404, "The specified resource does not exist."))?;
    if is_canvas && !column.is_published {
        return Err(refuse(400, 422, "This assignment is still unpublished"));
    }
    let grade = column.grades.entry(text("userId").into()).or_default();
    if if is_canvas { time < grade.timestamp } else { time.as_second() <= grade.timestamp.as_second() } {
        return Err(refuse(409, 400, &format!("Provided timestamp of {time} before last updated timestamp")));
    }
    if is_canvas && score[CANVAS_SUBMISSION]["new_submission"] != false {
        if grade.attempts >= CANVAS_ATTEMPTS {
            return Err(refuse(400, 422, "The maximum number of allowed attempts has been reached"));
        }
        grade.attempts += 1;
    }
    let shown = match is_canvas && column.is_pass_fail {
        true => if given > 0.0 { "complete" } else { "incomplete" }.to_owned(),
        false => format!("{given}/{maximum}"),
    };
    grade.history.push(shown.clone());
    grade.shown = (text("gradingProgress") == "FullyGraded").then_some(shown);
    (grade.progress, grade.timestamp) = (text("activityProgress").into(), time);
    Ok(if is_canvas { StatusCode::OK } else { StatusCode::NO_CONTENT })
}
