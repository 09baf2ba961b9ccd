//! What all services share: access tokens, paging and bad weather. Also Names and Roles.

use std::collections::BTreeMap;

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Form, Json};
use serde_json::{Value, json};

use super::{Flavor, Platform, Refusal, Weather, unique};

pub const AGS: &str = "https://purl.imsglobal.org/spec/lti-ags";
pub const SCORE: &str = "https://purl.imsglobal.org/spec/lti-ags/scope/score";
pub const COLUMNS: &str = "https://purl.imsglobal.org/spec/lti-ags/scope/lineitem.readonly";
const WRITE_COLUMNS: &str = "https://purl.imsglobal.org/spec/lti-ags/scope/lineitem";
const MEMBERS: &str = "https://purl.imsglobal.org/spec/lti-nrps/scope/contextmembership.readonly";
pub const ALL_SCOPES: [&str; 5] = [SCORE, COLUMNS, WRITE_COLUMNS, MEMBERS, "openid"];
const PAGE: usize = 10;

pub type Fields = BTreeMap<String, String>;

pub fn bearer(headers: &HeaderMap) -> &str {
    let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    value.and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default()
}

pub async fn require_user_agent(
    State(platform): State<Platform>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    platform.require(request.headers().contains_key(header::USER_AGENT), "no User-Agent")?;
    Ok(next.run(request).await)
}

pub async fn weather(State(platform): State<Platform>, request: Request, next: Next) -> Response {
    let (parts, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, 1 << 20).await else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let (Weather { lag, refuses_with, loses_replies }, is_throttled) = {
        let mut records = platform.records();
        (records.requests, records.under_way) = (records.requests + 1, records.under_way + 1);
        (records.weather, platform.flavor == Flavor::Canvas && records.under_way > 1)
    };
    // In a task, which goes on when the caller hangs up.
    let work = tokio::spawn(async move {
        let response = if is_throttled {
            (StatusCode::TOO_MANY_REQUESTS, "429 Too Many Requests (Rate Limit Exceeded)").into_response()
        } else {
            tokio::time::sleep(lag).await;
            match refuses_with {
                Some(403) => (StatusCode::FORBIDDEN, "403 Forbidden (Rate Limit Exceeded)").into_response(),
                Some(code) => (StatusCode::from_u16(code).unwrap(), "Down for maintenance").into_response(),
                None => next.run(Request::from_parts(parts, body.into())).await,
            }
        };
        platform.records().under_way -= 1;
        if loses_replies { StatusCode::BAD_GATEWAY.into_response() } else { response }
    });
    work.await.unwrap()
}

pub async fn token(
    State(platform): State<Platform>,
    Form(form): Form<Fields>,
) -> Result<Json<Value>, Refusal> {
    let field = |name: &str| form.get(name).map_or("", String::as_str);
    let claims = platform.verify(field("client_assertion")).await?;
    let is_new = claims["jti"].as_str().is_some_and(|id| platform.records().seen_ids.insert(id.into()));
    for (holds, what) in [
        (field("grant_type") == "client_credentials", "wrong grant_type"),
        (
            field("client_assertion_type") == "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "wrong assertion type",
        ),
        (claims["sub"] == *platform.client_id, "sub must be the client ID"),
        (claims["aud"] == platform.values()["tokenUrl"], "aud must be one string, the token URL"),
        (is_new, "jti is missing or used"),
        (field("scope").split(' ').all(|scope| ALL_SCOPES.contains(&scope)), "an unknown scope"),
    ] {
        platform.require(holds, what)?;
    }
    let (token, mut records) = (unique("access"), platform.records());
    let registered = records.registered.as_ref().and_then(|body| body["scope"].as_str());
    if registered.is_some_and(|registered| field("scope").split(' ').any(|scope| !registered.contains(scope)))
    {
        return Err((StatusCode::BAD_REQUEST, json!({"error": "invalid_scope"}).to_string()));
    }
    records.tokens.insert(token.clone(), field("scope").into());
    records.tokens_issued += 1;
    Ok(Json(
        json!({"access_token": token, "token_type": "Bearer", "expires_in": 3600, "scope": field("scope")}),
    ))
}

impl Platform {
    pub(super) fn admit(&self, headers: &HeaderMap, scope: &str) -> Result<(), Refusal> {
        let scopes = self.records().tokens.get(bearer(headers)).cloned();
        let scopes = scopes.ok_or((StatusCode::UNAUTHORIZED, "Invalid access token".to_owned()))?;
        self.require(scopes.split(' ').any(|own| own == scope), &format!("the token lacks {scope}"))
    }

    /// One page of `items`. The link to the next has a cursor that no tool could make up.
    pub(super) fn page(
        &self,
        uri: &Uri,
        query: &Fields,
        items: &[Value],
        wrap: impl Fn(&[Value]) -> Value,
    ) -> Response {
        let from = query.get("cursor").map_or(0, |cursor| cursor.trim_start_matches("at,").parse().unwrap());
        let until = items.len().min(from + PAGE);
        let mut response = Json(wrap(&items[from..until])).into_response();
        let link = |at, rel| format!("<{}{}?type_id=7&cursor=at,{at}>; rel=\"{rel}\"", self.url, uri.path());
        let links = [link(0, "first")].into_iter().chain((until < items.len()).then(|| link(until, "next")));
        response.headers_mut().insert(header::LINK, links.collect::<Vec<_>>().join(",").parse().unwrap());
        response
    }
}

pub async fn members(
    State(platform): State<Platform>,
    uri: Uri,
    Query(query): Query<Fields>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    platform.admit(&headers, MEMBERS)?;
    let accepted = headers.get(header::ACCEPT);
    let is_accepted =
        accepted.is_some_and(|it| it == "application/vnd.ims.lti-nrps.v2.membershipcontainer+json");
    platform.require(is_accepted, "wrong Accept for members")?;
    let (has_names, people) = (platform.tool()?.gets_names, platform.records().people.clone());
    let members = people.into_iter().map(|(sub, person)| {
        // Moodle's roster has the short names of roles, although its launches have the whole ones.
        let short = |role: &String| role.rsplit('#').next().unwrap().to_owned();
        let roles = if platform.flavor == Flavor::Moodle { person.roles.iter().map(short).collect() } else { person.roles };
        let mut member = json!({"user_id": sub, "roles": roles, "status": if person.is_active { "Active" } else { "Inactive" }});
        if has_names {
            member["name"] = json!(person.name);
        }
        member
    });
    Ok(platform.page(&uri, &query, &members.collect::<Vec<_>>(), |members| json!({"members": members})))
}
