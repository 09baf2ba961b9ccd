//! The gateway's requests and replies. Their doc comments are the descriptions in `/openapi.json`.

mod checks;
mod classes;
mod guest;
mod labs;
mod links;
mod machines;
mod passback;
mod previews;
mod results;
mod sessions;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::checks::*;
pub use self::classes::*;
pub use self::guest::*;
pub use self::labs::*;
pub use self::links::*;
pub use self::machines::*;
pub use self::passback::*;
pub use self::previews::*;
pub use self::results::*;
pub use self::sessions::*;

/// Every error, as RFC 9457 describes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// Always `about:blank`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The name of the HTTP status.
    pub title: String,
    pub status: u16,
    /// One word for programs to match, such as `NotReady` or `StepLocked`.
    pub reason: String,
    /// What went wrong and what to do, for people.
    pub detail: String,
}

/// In a request's `Prefer` header, asks for a slow reply to come as heartbeats and then a [`LateReply`].
pub const HEARTBEAT: &str = "heartbeat";

/// The reply that a request would have had without heartbeats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LateReply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    /// Null if it has none.
    pub body: serde_json::Value,
}
