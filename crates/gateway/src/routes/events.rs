//! A session's changes as server-sent events.

use std::sync::Arc;

use axum::extract::State;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures::future::OptionFuture;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use kube::ResourceExt;
use labyard_api::{Lab, LabSession, Phase};
use serde_json::json;

use super::SessionPath;
use crate::access::{Allowed, Watch};
use crate::cache::{Key, Stored, Subscription};
use crate::limits::Slot;
use crate::problem::Result;
use crate::store::Store;
use crate::{Gateway, heartbeat, view, wire};

/// Follow a session
///
/// A `session` event, whose data is a Session, comes at once and after each change of it or its Lab. The stream closes
/// after one whose phase is Ended, or after a `deleted` event.
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}/events", tag = "sessions", params(SessionPath),
    responses((status = 200, description = "Server-sent events", body = String, content_type = "text/event-stream")))]
pub async fn watch_session(
    allowed: Allowed<Watch>,
    State(gateway): State<Arc<Gateway>>,
) -> Result<Sse<impl Stream<Item = Result<Event, axum::Error>>>> {
    let session = allowed.session().await?;
    let feed = Feed {
        _slot: allowed.connect(&gateway, &*session)?,
        name: session.name_any(),
        lab_edits: session.spec.lab.as_ref().map(|lab| allowed.store.subscribe(Key::Name(lab.to_string()))),
        states: allowed.watch(&gateway, session).boxed(),
        session: None,
        store: allowed.store.cached(),
        lab: None,
        sent: None,
        over: false,
    };
    let events = stream::unfold(feed, async |mut feed| Some((feed.next().await?, feed)));
    Ok(Sse::new(events).keep_alive(KeepAlive::new().interval(heartbeat::INTERVAL)))
}

struct Feed {
    _slot: Slot,
    name: String,
    states: BoxStream<'static, Option<Arc<LabSession>>>,
    lab_edits: Option<Subscription<Stored<Lab>>>,
    session: Option<Arc<LabSession>>,
    store: Store,
    lab: Option<Arc<Lab>>,
    sent: Option<wire::Session>,
    over: bool,
}

impl Feed {
    async fn next(&mut self) -> Option<Result<Event, axum::Error>> {
        while !self.over {
            let edited = OptionFuture::from(self.lab_edits.as_mut().map(Subscription::changed));
            tokio::select! {
                biased;
                state = self.states.next() => self.session = state?,
                Some(()) = edited, if self.session.is_some() => {}
            }
            let Some(session) = self.session.clone() else {
                self.over = true;
                return Some(Event::default().event("deleted").json_data(json!({"name": self.name})));
            };
            // If the Lab cannot be read now, its last titles are better than a broken stream.
            if let Ok(lab) = self.store.lab_of(&session).await {
                self.lab = lab;
            }
            let shown = view::session(&session, self.lab.as_deref());
            if self.sent.as_ref() != Some(&shown) {
                self.over = shown.phase == Phase::Ended;
                return Some(Event::default().event("session").json_data(self.sent.insert(shown)));
            }
        }
        None
    }
}
