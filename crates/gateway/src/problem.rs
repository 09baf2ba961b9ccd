//! Every way that a request can fail, and how each is put to the caller as problem+json.

use std::time::Duration;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use labyard_client::Refusal;
use labyard_client::decode::Undecodable;
use labyard_protocol::printable_line;

use crate::limits::Exceeded;
use crate::link::Lapse;
use crate::wire::Problem;

pub const MEDIA_TYPE: &str = "application/problem+json";

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unauthenticated(&'static str),
    #[error(transparent)]
    Link(#[from] Lapse),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    NoSuchMachine(String),
    #[error("{0}")]
    NotReady(String),
    #[error("the session has ended; start a new one")]
    Ended,
    #[error("step {number} ({id}) has to pass first")]
    StepLocked { number: usize, id: String },
    #[error("{0}")]
    NoTriesLeft(String),
    #[error("{0}")]
    SetupFailed(String),
    /// The request is sound, but the session or the cluster's rules do not allow it.
    #[error("{0}")]
    Refused(String),
    /// The reason and the detail of why a file in the guest cannot be read or changed.
    #[error("{1}")]
    File(&'static str, String),
    #[error("{0}")]
    TooLarge(String),
    /// By the guest's agent.
    #[error("{0}")]
    Throttled(String, Duration),
    #[error(transparent)]
    Exceeded(#[from] Exceeded),
    #[error(transparent)]
    Guest(#[from] labyard_protocol::Error),
    /// It holds the feature, as in "the editor".
    #[error("this machine's image is too old for {0}; bake it again with this version of Labyard")]
    AgentTooOld(&'static str),
    #[error("{0}")]
    PortClosed(String),
    #[error("{0}")]
    Unavailable(String),
}

impl Error {
    fn classify(&self) -> (StatusCode, &'static str) {
        use labyard_protocol::Error as Guest;
        match self {
            Self::Invalid(_) => (StatusCode::BAD_REQUEST, "Invalid"),
            Self::Unauthenticated(_) => (StatusCode::UNAUTHORIZED, "Unauthenticated"),
            Self::Link(lapse) => (StatusCode::UNAUTHORIZED, lapse.reason()),
            Self::Forbidden(_) => (StatusCode::FORBIDDEN, "Forbidden"),
            Self::NotFound(_) => (StatusCode::NOT_FOUND, "NotFound"),
            Self::NoSuchMachine(_) => (StatusCode::NOT_FOUND, "NoSuchMachine"),
            Self::NotReady(_) => (StatusCode::CONFLICT, "NotReady"),
            Self::Ended => (StatusCode::CONFLICT, "Ended"),
            Self::StepLocked { .. } => (StatusCode::CONFLICT, "StepLocked"),
            Self::NoTriesLeft(_) => (StatusCode::CONFLICT, "NoTriesLeft"),
            Self::SetupFailed(_) => (StatusCode::CONFLICT, "SetupFailed"),
            Self::Refused(_) => (StatusCode::CONFLICT, "Refused"),
            Self::File(reason, _) => (StatusCode::CONFLICT, reason),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "TooLarge"),
            Self::Throttled(..) | Self::Exceeded(_) => (StatusCode::TOO_MANY_REQUESTS, "Throttled"),
            Self::Guest(Guest::Timeout(_)) => (StatusCode::GATEWAY_TIMEOUT, "GuestTimeout"),
            Self::Guest(_) => (StatusCode::BAD_GATEWAY, "GuestFailed"),
            Self::AgentTooOld(_) => (StatusCode::NOT_IMPLEMENTED, "AgentTooOld"),
            Self::PortClosed(_) => (StatusCode::BAD_GATEWAY, "PortClosed"),
            Self::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "Unavailable"),
        }
    }

    pub fn interrupted() -> Self {
        Self::Unavailable("working out the grades was interrupted; try again".into())
    }

    pub fn session_deleted() -> Self {
        Self::NotFound("the session was deleted".into())
    }

    /// For calls where an agent's refusal is about what the caller asked for. It must never be able to
    /// speak for the gateway, for instance with a 401.
    pub fn from_guest(error: labyard_protocol::Error) -> Self {
        let labyard_protocol::Error::Refused { status, message } = &error else { return error.into() };
        let message = message.clone();
        match *status {
            StatusCode::NOT_FOUND => Self::NotFound(message),
            StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY => Self::Refused(message),
            StatusCode::PAYLOAD_TOO_LARGE => Self::TooLarge(message),
            StatusCode::TOO_MANY_REQUESTS => Self::Throttled(message, Duration::from_secs(1)),
            _ => error.into(),
        }
    }

    /// [`Self::from_guest`] for the calls about a guest's ports.
    pub fn from_tunnel(error: labyard_protocol::Error) -> Self {
        let labyard_protocol::Error::Refused { status, message } = &error else { return error.into() };
        match *status {
            StatusCode::NOT_FOUND => Self::AgentTooOld("previews and port-forwards"),
            StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT => Self::PortClosed(message.clone()),
            StatusCode::SERVICE_UNAVAILABLE => Self::NotReady(message.clone()),
            _ => Self::from_guest(error),
        }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            // RBAC refusing the gateway itself is no fault of the caller's.
            kube::Error::Api(status) if status.code == 403 && !status.message.contains(" cannot ") => {
                let rule = status.message.rsplit_once("denied request: ").map(|(_, rule)| rule);
                Self::Refused(rule.unwrap_or(&status.message).into())
            }
            kube::Error::Api(status) if status.code == 422 => {
                let causes = status.details.iter().flat_map(|details| &details.causes);
                let causes: Vec<_> =
                    causes.map(|cause| format!("{}: {}", cause.field, cause.message)).collect();
                Self::Refused(if causes.is_empty() { status.message } else { causes.join("; ") })
            }
            kube::Error::Api(status) if status.code == 404 => Self::NotFound(status.message),
            kube::Error::Api(status) if matches!(status.code, 400 | 410) => Self::Invalid(status.message),
            error => {
                tracing::warn!(%error, "a call to the Kubernetes API failed");
                Self::Unavailable(
                    "a call to the Kubernetes API failed; try again, or see the operator's log".into(),
                )
            }
        }
    }
}

impl From<Undecodable> for Error {
    fn from(object: Undecodable) -> Self {
        Self::Unavailable(object.to_string())
    }
}

impl From<labyard_client::Error> for Error {
    fn from(error: labyard_client::Error) -> Self {
        use labyard_client::Error as Client;
        let try_again = |cause: &str| Self::Unavailable(format!("{cause}; try again"));
        match error {
            Client::Api(error) => error.into(),
            Client::Undecodable(object) => object.into(),
            Client::Refused(Refusal::Ended) => Self::Ended,
            Client::Refused(why @ (Refusal::NoSuchStep(..) | Refusal::NoSuchClass(_))) => {
                Self::NotFound(why.to_string())
            }
            Client::Refused(why @ (Refusal::BadReason | Refusal::EndHasPassed)) => {
                Self::Invalid(why.to_string())
            }
            Client::Refused(why @ Refusal::NoTriesLeft(_)) => Self::NoTriesLeft(why.to_string()),
            Client::Refused(Refusal::NoSuchMachine(why)) => Self::NoSuchMachine(why.to_string()),
            Client::Refused(why @ Refusal::NoMachinesYet) => Self::NotReady(why.to_string()),
            Client::Refused(why) => Self::Refused(why.to_string()),
            Client::Replaced(_) => Self::session_deleted(),
            Client::Timeout(_) => try_again("the Kubernetes API did not answer in time"),
            Client::UpdateConflict(subject) => {
                try_again(&format!("the {subject} kept changing or the Kubernetes API is busy"))
            }
            Client::NameConflict => try_again("other requests kept taking the session's name"),
            Client::DuplicateConflict => try_again("other requests kept changing the user's sessions"),
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, reason) = self.classify();
        let mut response = problem(status, reason, &self.to_string());
        if let Self::Exceeded(exceeded) = &self {
            response.extensions_mut().insert(exceeded.limit);
        }
        let headers = response.headers_mut();
        match self {
            Self::Unauthenticated(_) | Self::Link(_) => {
                headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            Self::Throttled(_, wait) | Self::Exceeded(Exceeded { retry_after: wait, .. }) => {
                headers.insert(header::RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).into())
            }
            _ => None,
        };
        response
    }
}

/// Gives the same form to the errors that axum makes: unknown routes, wrong methods and rejected input.
pub async fn normalise(response: Response, [body_limit, roster_limit]: [usize; 2]) -> Response {
    let status = response.status();
    let is_explained = |kind: &HeaderValue| kind == MEDIA_TYPE || kind.as_bytes().starts_with(b"text/html");
    if status.as_u16() < 400 || response.headers().get(header::CONTENT_TYPE).is_some_and(is_explained) {
        return response;
    }
    let said = axum::body::to_bytes(response.into_body(), 64 << 10).await.unwrap_or_default();
    match status {
        StatusCode::NOT_FOUND => problem(status, "NotFound", "no such route; /openapi.json lists them"),
        StatusCode::METHOD_NOT_ALLOWED => problem(status, "Invalid", "this route does not take that method"),
        StatusCode::PAYLOAD_TOO_LARGE => problem(
            status,
            "TooLarge",
            &format!("a body is at most {body_limit} bytes, or {roster_limit} if it lists members"),
        ),
        _ => problem(status, "Invalid", &String::from_utf8_lossy(&said)),
    }
}

fn problem(status: StatusCode, reason: &str, detail: &str) -> Response {
    let problem = Problem {
        kind: "about:blank".into(),
        title: status.canonical_reason().unwrap_or_default().into(),
        status: status.as_u16(),
        reason: reason.into(),
        detail: printable_line(detail, 2000),
    };
    (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(problem)).into_response()
}
