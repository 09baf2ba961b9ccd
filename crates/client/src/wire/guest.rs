//! What a running guest reports.

use labyard_protocol::{Network, StageState};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Provisioning as the guest reports it at this moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Guest {
    /// The stages in order, then `setup` once it has begun.
    pub stages: Vec<GuestStage>,
    /// Needed while stages download, then Released, then Sealed.
    #[schema(value_type = String)]
    pub network: Network,
    /// Time since the last terminal input, command or check, if there has been any.
    pub idle_seconds: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GuestStage {
    pub name: String,
    /// Pending, Running, Succeeded or Failed.
    #[schema(value_type = String)]
    pub state: StageState,
    /// How long the stage took.
    pub millis: Option<u64>,
    /// Why it failed.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TerminalList {
    /// The one that was last typed in comes first.
    pub items: Vec<Terminal>,
}

/// A shell that runs in the guest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Terminal {
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ListeningPorts {
    /// In rising order, and at most 100.
    pub ports: Vec<u16>,
}
