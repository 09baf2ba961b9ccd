//! Refuses a query parameter that its route does not declare: `DELETE ...?dryRun=All` must not end a session.

use std::sync::Arc;

use axum::extract::{MatchedPath, Query, Request, State};
use axum::http::Method;
use utoipa::openapi::path::{Operation, ParameterIn};
use utoipa::openapi::{OpenApi, RefOr};

use crate::problem::{Error, Result};

pub async fn refuse_unknown(
    State(document): State<Arc<OpenApi>>,
    route: MatchedPath,
    Query(given): Query<Vec<(String, String)>>,
    request: Request,
) -> Result<Request> {
    let Some(operation) = operation(&document, route.as_str(), request.method()) else { return Ok(request) };
    let known = operation.parameters.iter().flatten().filter_map(|parameter| match parameter {
        RefOr::T(parameter) if parameter.parameter_in == ParameterIn::Query => Some(parameter.name.as_str()),
        _ => None,
    });
    let known: Vec<_> = known.collect();
    let Some((unknown, _)) = given.iter().find(|(name, _)| !known.contains(&name.as_str())) else {
        return Ok(request);
    };
    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
    Err(Error::Invalid(format!("unknown query parameter {unknown:?}; this route takes {known}")))
}

fn operation<'a>(document: &'a OpenApi, route: &str, method: &Method) -> Option<&'a Operation> {
    let path = document.paths.paths.get(route)?;
    match *method {
        Method::GET | Method::HEAD => path.get.as_ref(),
        Method::POST => path.post.as_ref(),
        Method::PUT => path.put.as_ref(),
        Method::PATCH => path.patch.as_ref(),
        Method::DELETE => path.delete.as_ref(),
        _ => None,
    }
}
