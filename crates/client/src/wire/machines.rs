//! The machines of a session whose lab has several.

use labyard_api::Phase;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Stage;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct MachineQuery {
    /// One of the session's `machines`. The default is the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionMachine {
    /// Its host name, and the value for the parameter `machine`.
    pub name: String,
    /// Its IPv4 address on the session's private network.
    pub address: String,
    /// Pending, Starting, Provisioning, Ready, Stopped, Ended or Failed.
    #[schema(value_type = String)]
    pub phase: Phase,
    /// Why it is in that phase, such as `Booting` or `WaitingForMachines`.
    pub reason: Option<String>,
    /// The same for people, with what to do.
    pub message: Option<String>,
    /// Whether its terminals, files and ports can be used now, whatever the other machines are doing.
    pub ready: bool,
    /// Whether its files outlive a stop, a restart or a lost guest.
    pub persistent: bool,
    /// How many times its guest has been lost since the last reset.
    pub guests_lost: i32,
    /// Whether `reason` is something that somebody may have to put right.
    pub troubled: bool,
    /// Its provisioning stages and setup, from when its guest reports them until it is Ready.
    pub stages: Vec<Stage>,
}
