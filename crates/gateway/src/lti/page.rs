//! What a browser is shown. The page is always the same, and `lti.js` draws the view that is embedded in it as data.

use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use labyard_api::{NonceRefusal, Origin};
use labyard_lti::NoRandomness;
use labyard_lti::deep_link::Offer;
use labyard_lti::http::FetchError;
use labyard_lti::keys::KeyError;
use labyard_lti::launch::Rejection;
use serde::Serialize;

use crate::problem::Error;

const TEMPLATE: &str = include_str!("page.html");
const DETAIL_CHARACTERS: usize = 400;

#[derive(Serialize)]
#[serde(tag = "view", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum View {
    /// Keep `secret`, and go to `url`. Failing that, or in a frame of none but the `framers`, open `again` in a window.
    Login {
        url: String,
        secret: String,
        storage: Storage,
        framers: Vec<Origin>,
        again: String,
    },
    /// Post these back with the secret.
    Launch {
        id_token: String,
        state: String,
        storage: Storage,
    },
    Go {
        url: String,
    },
    Pick {
        labs: Vec<Offer>,
        ticket: String,
    },
    /// Post `jwt` to the platform's `url`.
    Reply {
        url: String,
        jwt: String,
    },
    Registered {
        name: String,
        namespace: String,
    },
    Refused(Refusal),
}

/// Where a browser keeps a login's secret.
#[derive(Serialize)]
pub struct Storage {
    pub key: String,
    /// The platform's frame that keeps it for a browser that will not, and that frame's origin.
    pub target: Option<String>,
    pub origin: String,
}

impl View {
    /// With no `framers` any site may frame it, which is for the views that can do nothing in a user's name.
    pub fn page(&self, framers: Option<&[Origin]>) -> Response {
        let status = if let Self::Refused(refusal) = self { refusal.reason.status() } else { StatusCode::OK };
        // Without this one character, nothing in a script element is markup.
        let data = serde_json::json!(self).to_string().replace('<', "\\u003c");
        let parents =
            framers.map_or("*".into(), |all| all.iter().map(Origin::as_str).collect::<Vec<_>>().join(" "));
        // Browsers hold a form's redirects to the rule too, and a platform's may lead anywhere.
        let forms = if matches!(self, Self::Launch { .. }) { "https: http:" } else { "'none'" };
        let policy = format!(
            "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
             base-uri 'none'; form-action {forms}; frame-ancestors {parents}; require-trusted-types-for 'script'"
        );
        let headers = [
            (header::CONTENT_SECURITY_POLICY, policy.as_str()),
            (header::CACHE_CONTROL, "no-store"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        (status, headers, Html(TEMPLATE.replace("{data}", &data))).into_response()
    }
}

/// Why nothing was opened. The page has words for each reason, and shows the detail for whoever can mend it.
#[derive(Clone, Debug, Serialize)]
pub struct Refusal {
    reason: Reason,
    detail: String,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub enum Reason {
    NotRegistered,
    Invalid,
    Stale,
    Replayed,
    OtherBrowser,
    PlatformRefused,
    NoRole,
    NoLab,
    Closed,
    Unavailable,
    InvitationLapsed,
    RegistrationFailed,
}

impl Reason {
    pub fn because(self, detail: impl ToString) -> Refusal {
        Refusal {
            reason: self,
            detail: labyard_lti::label(&detail.to_string(), DETAIL_CHARACTERS).unwrap_or_default(),
        }
    }

    fn status(self) -> StatusCode {
        match self {
            Self::NotRegistered | Self::NoLab | Self::InvitationLapsed => StatusCode::NOT_FOUND,
            Self::Invalid | Self::Stale | Self::Replayed | Self::OtherBrowser => StatusCode::UNAUTHORIZED,
            Self::PlatformRefused | Self::NoRole => StatusCode::FORBIDDEN,
            Self::Closed => StatusCode::CONFLICT,
            Self::RegistrationFailed => StatusCode::BAD_REQUEST,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl Refusal {
    pub fn stale() -> Self {
        Reason::Stale.because("")
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        View::Refused(self).page(None)
    }
}

impl From<Rejection> for Refusal {
    fn from(rejection: Rejection) -> Self {
        let reason = match rejection {
            Rejection::Expired => Reason::Stale,
            Rejection::NoLab => Reason::NoLab,
            Rejection::Role => Reason::NoRole,
            _ => Reason::Invalid,
        };
        reason.because(rejection)
    }
}

impl From<NonceRefusal> for Refusal {
    fn from(refusal: NonceRefusal) -> Self {
        match refusal {
            NonceRefusal::Replayed => Reason::Replayed.because(""),
            NonceRefusal::TooMany => Reason::Unavailable.because("too many launches; wait ten minutes"),
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let reason = if matches!(error, Error::Refused(_)) { Reason::Closed } else { Reason::Unavailable };
        reason.because(error)
    }
}

impl From<labyard_client::Error> for Refusal {
    fn from(error: labyard_client::Error) -> Self {
        Error::from(error).into()
    }
}

macro_rules! unavailable {
    ($($error:ty),*) => {$(
        impl From<$error> for Refusal {
            fn from(error: $error) -> Self {
                Reason::Unavailable.because(error)
            }
        }
    )*};
}

unavailable!(FetchError, KeyError, NoRandomness);
