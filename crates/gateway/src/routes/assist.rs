//! An instructor in a learner's terminal. The learner is shown who is there, and it is recorded.

use std::future::ready;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::response::Response;
use futures::StreamExt;
use jiff::Timestamp;
use kube::ResourceExt;
use labyard_protocol::{Agent, TerminalQuery};

use super::SessionPath;
use super::guest::enter;
use crate::Gateway;
use crate::access::{Allowed, Assist};
use crate::problem::{Error, Result};
use crate::relay::{self, Input};
use crate::visit::Visit;
use crate::wire::{MachineQuery, Terminal, TerminalList};

/// More than an agent allows. A guest's list is only a claim.
const LISTED: usize = 32;

/// List the guest's shells
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}/terminals", tag = "guest", params(SessionPath, MachineQuery),
    responses((status = 200, description = "The shells that are running", body = TerminalList)))]
pub async fn list_terminals(
    allowed: Allowed<Assist>,
    State(gateway): State<Arc<Gateway>>,
) -> Result<Json<TerminalList>> {
    let (agent, _slot) = enter(&allowed, &gateway).await?;
    Ok(Json(TerminalList { items: terminals(&agent).await? }))
}

/// Watch or join a learner's terminal (WebSocket)
///
/// As `terminal`, but the learner sees the caller's name, and the session gets an Event. It closes when the session ends.
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}/assist", tag = "guest",
    params(
        SessionPath,
        MachineQuery,
        ("watch" = Option<bool>, Query, description = "Only look on: start no shell, type nothing and set no size"),
        ("id" = Option<String>, Query, description = "One of `terminals`; the default is main"),
        ("cols" = Option<u16>, Query, description = "The width; the default is 80"),
        ("rows" = Option<u16>, Query, description = "The height; the default is 24"),
        ("shell" = Option<u64>, Query, description = "To resume, as for `terminal`"),
        ("offset" = Option<u64>, Query, description = "To resume, as for `terminal`"),
        ("writer" = Option<String>, Query, description = "To have input acknowledged, as for `terminal`"),
    ),
    responses((status = 101, description = "A WebSocket")))]
pub async fn assist(
    allowed: Allowed<Assist>,
    State(gateway): State<Arc<Gateway>>,
    Query(query): Query<TerminalQuery>,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    query.validate().map_err(|rule| Error::Invalid(rule.into()))?;
    let (agent, slot) = enter(&allowed, &gateway).await?;
    // An old agent would let the helper in unseen.
    terminals(&agent).await?;

    let session = allowed.session().await?;
    let machine = allowed.machine_name().or(session.machines().first().map(|first| first.name.as_str()));
    let visit = Visit { by: allowed.caller(), terminal: &query.id, machine, is_watching: query.watch };
    let named = TerminalQuery { helper: Some(visit.name().to_owned()), ..query.clone() };
    let guest = match agent.terminal(&named).await {
        Ok(guest) => guest,
        Err(error) => return relay::refuse_terminal(upgrade, error, slot),
    };
    tracing::info!(namespace = session.namespace(), session = session.name_any(), "{}", visit.note());
    let (store, event) = (allowed.store.clone(), visit.event(&session, Timestamp::now()));
    // Help is needed most when things go wrong, so it does not wait for the API server. The log has it anyway.
    tokio::spawn(async move { store.create_event(&event).await });

    let states = allowed.watch(&gateway, session);
    let while_live = states.take_while(|state| ready(state.as_ref().is_some_and(|state| !state.is_ended())));
    let input = if query.watch { Input::PingsOnly } else { Input::All };
    Ok(relay::upgrade_with(upgrade, guest, input, slot, while_live.for_each(|_| ready(()))))
}

async fn terminals(agent: &Agent) -> Result<Vec<Terminal>> {
    let listed = agent.terminals().await.map_err(|error| match error {
        labyard_protocol::Error::Refused { status: StatusCode::NOT_FOUND, .. } => {
            Error::AgentTooOld("watching or joining its terminals")
        }
        error => Error::from_guest(error),
    })?;
    let is_valid =
        |id: &String| TerminalQuery { id: id.clone(), ..TerminalQuery::default() }.validate().is_ok();
    let ids = listed.into_iter().map(|terminal| terminal.id).filter(is_valid);
    Ok(ids.take(LISTED).map(|id| Terminal { id }).collect())
}
