//! A guest's TCP ports: which of them listen, and a tunnel to one.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State, WebSocketUpgrade};
use axum::response::Response;

use super::guest::{enter, enter_with};
use super::{PortPath, SessionPath};
use crate::access::{Allowed, Exec, Terminal};
use crate::problem::{Error, Result};
use crate::wire::{ListeningPorts, MachineQuery};
use crate::{Gateway, tunnel};

/// List the ports on which the learner's programs listen
///
/// It leaves out the system's own, and those that cannot be reached on the guest's localhost.
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}/ports", tag = "guest", params(SessionPath, MachineQuery),
    responses((status = 200, description = "The guest's own report", body = ListeningPorts)))]
pub async fn list_ports(
    allowed: Allowed<Terminal>,
    State(gateway): State<Arc<Gateway>>,
) -> Result<Json<ListeningPorts>> {
    let (agent, _slot) = enter(&allowed, &gateway).await?;
    Ok(Json(ListeningPorts { ports: agent.ports().await.map_err(Error::from_tunnel)? }))
}

/// Connect to a TCP port on the guest's localhost (WebSocket)
///
/// A binary message is a stream number (0 to the port, 1 from it) and then bytes. Each side closes its half with
/// `{"type":"eof"}`, and the caller closes the WebSocket once both have. A message of the type `error` is a reset.
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}/ports/{port}/tunnel", tag = "guest",
    params(SessionPath, MachineQuery, PortPath),
    responses((status = 101, description = "A WebSocket")))]
pub async fn open_tunnel(
    allowed: Allowed<Exec>,
    State(gateway): State<Arc<Gateway>>,
    Path(path): Path<PortPath>,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    let (agent, slot) =
        enter_with(&allowed, |machine| Ok(gateway.access.machine_quota(machine).tunnel()?)).await?;
    let guest = agent.connect_to(path.port.get()).await.map_err(Error::from_tunnel)?;
    Ok(tunnel::upgrade(upgrade, guest, slot))
}
