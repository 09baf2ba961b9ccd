//! The gradebook of a class or a course, for the instructor's page and as a download.

use std::sync::Arc;

use axum::extract::Query;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::LabClass;
use labyard_api::gradebook::{Course, CourseRow, Gradebook, Marks};

use super::{ClassPath, NamespacePath};
use crate::access::{self, Allowed, Grades, object_name};
use crate::limits::{self, LargeReply};
use crate::problem::{Error, Result};
use crate::room::Room;
use crate::store::Store;
use crate::warnings::Warnings;
use crate::wire::{ClassGrades, CourseGrades, CourseLearner, CourseMarks, CourseQuery, LanguageQuery};

const JSON: &str = "application/json";
const CSV: &str = "text/csv; charset=utf-8";

/// Get a class's progress
#[utoipa::path(get, path = "/v1/namespaces/{ns}/classes/{name}/grades", tag = "classes", params(ClassPath, LanguageQuery),
    responses((status = 200, description = "Every learner by every step", body = ClassGrades,
        headers(("Warning" = String, description = "Names a stored object that was left out because it cannot be decoded")))))]
pub async fn get_grades(allowed: Allowed<Grades>, Query(query): Query<LanguageQuery>) -> Result<Response> {
    let reply = allowed.large_replies().begin().await?;
    let (room, warnings) = enter_room(&allowed, allowed.name()).await?;
    send(reply, warnings, JSON, move || serde_json::to_vec(&room.translated(&query.language).grades())).await
}

/// Download a class's grades
#[utoipa::path(get, path = "/v1/namespaces/{ns}/classes/{name}/grades.csv", tag = "classes", params(ClassPath),
    responses((status = 200, description = "As `labyard class grades` prints them", body = String, content_type = "text/csv",
        headers(("Warning" = String, description = "Names a stored object that was left out because it cannot be decoded")))))]
pub async fn download_grades(allowed: Allowed<Grades>) -> Result<Response> {
    let reply = allowed.large_replies().begin().await?;
    let (room, warnings) = enter_room(&allowed, allowed.name()).await?;
    send(reply, warnings, CSV, move || room.gradebook().to_csv()).await
}

/// Get several classes' grades, with totals
#[utoipa::path(get, path = "/v1/namespaces/{ns}/grades", tag = "classes", params(NamespacePath, CourseQuery),
    responses((status = 200, description = "Every learner by every class", body = CourseGrades)))]
pub async fn get_course(
    allowed: Allowed<access::Course>,
    Query(query): Query<CourseQuery>,
) -> Result<Response> {
    let reply = allowed.large_replies().begin().await?;
    let (Course { classes, learners }, warnings) = read_course(&allowed, &query, &reply).await?;
    let learner = |CourseRow { user, name, group, passed, out_of, classes, points, max_points }| {
        let copy =
            |Marks { passed, out_of, points, max_points }| CourseMarks { passed, out_of, points, max_points };
        let marks = classes.into_iter().map(|marks| marks.map(copy));
        CourseLearner { user, name, group, passed, out_of, classes: marks.collect(), points, max_points }
    };
    let grades = CourseGrades { classes, learners: learners.into_iter().map(learner).collect() };
    send(reply, warnings, JSON, move || serde_json::to_vec(&grades)).await
}

/// Download several classes' grades, with totals
#[utoipa::path(get, path = "/v1/namespaces/{ns}/grades.csv", tag = "classes", params(NamespacePath, CourseQuery),
    responses((status = 200, description = "As `labyard class grades` prints them", body = String, content_type = "text/csv")))]
pub async fn download_course(
    allowed: Allowed<access::Course>,
    Query(query): Query<CourseQuery>,
) -> Result<Response> {
    let reply = allowed.large_replies().begin().await?;
    let (course, warnings) = read_course(&allowed, &query, &reply).await?;
    send(reply, warnings, CSV, move || course.to_csv()).await
}

async fn read_course(
    allowed: &Allowed<access::Course>,
    query: &CourseQuery,
    reply: &LargeReply,
) -> Result<(Course, Warnings)> {
    if query.classes.split(',').count() > limits::COURSE_CLASSES {
        return Err(Error::Invalid(format!("a course has at most {} classes", limits::COURSE_CLASSES)));
    }
    let (mut books, mut undecodable) = (Vec::<(String, Gradebook)>::new(), Vec::new());
    for name in query.classes.split(',') {
        if books.iter().all(|(read, _)| read != name) {
            let (room, warnings) = enter_room(allowed, object_name(name)?.as_str()).await?;
            books.push((
                name.to_owned(),
                reply.compute(move || room.gradebook()).await.ok_or_else(Error::interrupted)?,
            ));
            undecodable.extend(warnings.0);
        }
    }
    Ok((Course::new(&books), Warnings(undecodable)))
}

async fn send<E: std::fmt::Display + Send + 'static>(
    reply: LargeReply,
    warnings: Warnings,
    media_type: &'static str,
    write: impl FnOnce() -> Result<Vec<u8>, E> + Send + 'static,
) -> Result<Response> {
    let body = reply.compute(write).await.ok_or_else(Error::interrupted)?;
    let body = body.map_err(|error| Error::Unavailable(format!("cannot write the grades: {error}")))?;
    Ok((warnings, [(header::CONTENT_TYPE, media_type)], reply.finish(body)).into_response())
}

/// The class as it is now, and a warning of its sessions that cannot be decoded.
pub(super) async fn read_room(
    store: &Store,
    class: Arc<LabClass>,
    now: Timestamp,
) -> Result<(Room, Warnings)> {
    let name = class.name_any();
    let (lab, sessions) = tokio::try_join!(store.find(class.spec.lab.as_str()), store.class_sessions(&name))?;
    Ok((Room { class, lab, sessions: sessions.items, now }, Warnings(sessions.undecodable)))
}

/// [`read_room`] for a reply that has every row.
pub(super) async fn enter_room<P: 'static>(allowed: &Allowed<P>, class: &str) -> Result<(Room, Warnings)> {
    let (room, warnings) =
        read_room(&allowed.store, allowed.store.get(class).await?, Timestamp::now()).await?;
    allowed.charge_for_rows(room.class.spec.members.len().max(room.sessions.len()));
    Ok((room, warnings))
}
