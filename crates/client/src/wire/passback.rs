//! What a learning platform has of a class's scores.

use jiff::Timestamp;
use labyard_api::{PassbackState, PlatformReason};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Passback {
    /// Owed, Delivered, Refused (not tried again unasked), or Superseded by a session that has since been deleted.
    #[schema(value_type = String)]
    pub state: PassbackState,
    /// When it was last sent.
    pub sent_at: Option<Timestamp>,
    /// When it is tried again.
    pub retry_at: Option<Timestamp>,
    /// Unreachable, Throttled, Unauthorized, AddressNotAllowed, PlatformHasLater, NotRegistered, NoGradeColumn or Rejected.
    #[schema(value_type = Option<String>)]
    pub reason: Option<PlatformReason>,
    /// What the platform or the network said.
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    /// Whether the platform offers its roster. Without one, only those who have launched are listed.
    pub has_roster: bool,
    /// Why the roster could not be read.
    pub roster_problem: Option<String>,
}

/// Give either `users` or `all`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ResendRequest {
    #[serde(default)]
    #[schema(max_items = 3000)]
    pub users: Vec<String>,
    /// Everybody who has a score.
    #[serde(default)]
    pub all: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Resent {
    /// Those whose score is now owed. Somebody without a pass or an override has none.
    pub users: Vec<String>,
}
