//! The routes. Each is declared once, which both serves it and puts it in the OpenAPI document.

mod assist;
mod checks;
mod class_events;
mod classes;
mod editor;
mod events;
mod grades;
mod guest;
mod images;
mod lifecycle;
mod links;
mod parameters;
mod passback;
mod ports;
mod previews;
mod results;
mod sessions;
mod trial;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::middleware::map_request_with_state;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr, Required, ResponseBuilder};
use utoipa::{IntoParams, OpenApi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use self::links::origin;
use crate::{Gateway, limits, problem, wire};

#[derive(OpenApi)]
#[openapi(
    info(title = "Labyard", description = "Start, grade and end hands-on labs."),
    components(schemas(wire::Problem)),
    security(("kubernetes" = []))
)]
struct Document;

/// Only describes the path; `Allowed` reads it.
#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code)]
struct NamespacePath {
    /// The Kubernetes namespace.
    ns: String,
}

/// Only describes the path; `Allowed` reads it.
#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code)]
struct SessionPath {
    /// The Kubernetes namespace.
    ns: String,
    /// The session's name.
    name: String,
}

/// Only describes the path; `Allowed` reads it.
#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code)]
struct ClassPath {
    /// The Kubernetes namespace.
    ns: String,
    /// The LabClass's name.
    name: String,
}

#[derive(serde::Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct StepPath {
    /// The step's id, or its number from 1.
    #[param(example = "1")]
    step: String,
}

#[derive(serde::Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct PortPath {
    /// A TCP port of the guest.
    #[param(value_type = u16, minimum = 1, maximum = 65535, example = 80)]
    #[serde(deserialize_with = "port_number")]
    port: std::num::NonZeroU16,
}

fn port_number<'de, D: serde::Deserializer<'de>>(segment: D) -> Result<std::num::NonZeroU16, D::Error> {
    let text: String = serde::Deserialize::deserialize(segment)?;
    text.parse().map_err(|_| serde::de::Error::custom("a port is a number from 1 to 65535"))
}

pub fn all() -> (axum::Router<Arc<Gateway>>, Arc<utoipa::openapi::OpenApi>) {
    let with_members = OpenApiRouter::new()
        .routes(routes!(classes::put_class))
        .routes(routes!(classes::put_roster))
        .routes(routes!(classes::readmit))
        .routes(routes!(passback::resend_scores))
        .layer(DefaultBodyLimit::max(limits::ROSTER_BYTES));
    let (router, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(sessions::list_labs))
        .routes(routes!(sessions::list_sessions, sessions::start_session))
        .routes(routes!(sessions::get_session, lifecycle::end_session))
        .routes(routes!(lifecycle::extend_session))
        .routes(routes!(lifecycle::stop_session))
        .routes(routes!(lifecycle::resume_session))
        .routes(routes!(lifecycle::restart_session))
        .routes(routes!(lifecycle::reset_session))
        .routes(routes!(checks::open_step))
        .routes(routes!(checks::check_step))
        .routes(routes!(events::watch_session))
        .routes(routes!(guest::get_guest))
        .routes(routes!(guest::get_log))
        .routes(routes!(guest::get_console))
        .routes(routes!(guest::open_terminal))
        .routes(routes!(assist::list_terminals))
        .routes(routes!(assist::assist))
        .routes(routes!(guest::exec))
        .routes(routes!(guest::download, guest::upload))
        .routes(routes!(editor::inspect_paths, editor::delete_path))
        .routes(routes!(editor::read_file, editor::save_file))
        .routes(routes!(editor::make_folder))
        .routes(routes!(editor::rename_path))
        .routes(routes!(ports::list_ports))
        .routes(routes!(ports::open_tunnel))
        .routes(routes!(previews::open_preview))
        .routes(routes!(links::link_session, links::revoke_session_links))
        .routes(routes!(links::link_class, links::revoke_class_links))
        .routes(routes!(links::get_lab_text))
        .routes(routes!(images::get_lab_image))
        .routes(routes!(links::link_member, links::revoke_member_links))
        .routes(routes!(links::review_session))
        .routes(routes!(trial::try_lab))
        .routes(routes!(grades::get_grades))
        .routes(routes!(grades::download_grades))
        .routes(routes!(class_events::watch_class))
        .routes(routes!(grades::get_course))
        .routes(routes!(grades::download_course))
        .routes(routes!(classes::end_class))
        .routes(routes!(classes::get_membership))
        .merge(with_members)
        .routes(routes!(results::get_history))
        .routes(routes!(results::override_step))
        .routes(routes!(results::erase_user))
        .split_for_parts();
    describe_what_all_share(&mut document);
    make_choices_optional(&mut document);
    let document = Arc::new(document);
    (router.route_layer(map_request_with_state(document.clone(), parameters::refuse_unknown)), document)
}

/// utoipa's own way also makes the body nullable, with which a generated client fails unless it is given one.
fn make_choices_optional(document: &mut utoipa::openapi::OpenApi) {
    let posts = document.paths.paths.values_mut().filter_map(|path| path.post.as_mut());
    for check in posts.filter(|post| post.operation_id.as_deref() == Some("check_step")) {
        if let Some(RefOr::T(body)) = &mut check.request_body {
            body.required = Some(Required::False);
        }
    }
}

fn describe_what_all_share(document: &mut utoipa::openapi::OpenApi) {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("kubernetes", bearer);
    let problem = ResponseBuilder::new()
        .description("What went wrong, and what to do")
        .content(problem::MEDIA_TYPE, Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    for path in document.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.post, &mut path.put, &mut path.delete].into_iter().flatten()
        {
            operation.responses.responses.insert("default".into(), problem.clone().into());
        }
    }
}
