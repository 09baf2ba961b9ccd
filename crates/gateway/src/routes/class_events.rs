//! A class's changes as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Query, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::{Lab, LabClass, LabSession, names};
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::ClassPath;
use super::grades::{enter_room, read_room};
use crate::access::{Allowed, Grades};
use crate::cache::{self, Key, Stored, Subscription};
use crate::limits::{LargeReplies, Slot};
use crate::link::Claims;
use crate::problem::{Error, Result};
use crate::room::{self, Room, Update};
use crate::store::{RETRY, Store};
use crate::wire::LanguageQuery;
use crate::{Gateway, heartbeat};

/// Changes that come within this time of each other are worked out together.
const BATCH: Duration = Duration::from_millis(100);
/// How often every row is worked out again, since learners become stuck as time passes.
const REFRESH: Duration = Duration::from_secs(15);
/// Sent when there is nothing else, so that proxies and the page know that the stream is alive.
const KEEP_ALIVE: &[u8] = b":\n\n";

/// Follow a class
///
/// A `class` event, whose data is a ClassGrades, comes at once and whenever the rows, steps or times are others. In
/// between, a `learner` event has the `user` of a row and those of its fields that have changed. Of `steps` it has
/// the changed ones, and of `session` the changed fields. The stream closes after a `deleted` event.
#[utoipa::path(get, path = "/v1/namespaces/{ns}/classes/{name}/events", tag = "classes", params(ClassPath, LanguageQuery),
    responses((status = 200, description = "Server-sent events", body = String, content_type = "text/event-stream",
        headers(("Warning" = String, description = "Names a stored object that was left out because it cannot be decoded")))))]
pub async fn watch_class(
    allowed: Allowed<Grades>,
    State(gateway): State<Arc<Gateway>>,
    Query(LanguageQuery { language }): Query<LanguageQuery>,
) -> Result<Response> {
    let (store, name) = (allowed.store.cached(), allowed.name());
    // Before the first read, so that no change falls between the two.
    let (class, sessions) =
        (store.subscribe(Key::Name(name.to_owned())), store.subscribe(Key::Class(names::label_value(name))));
    let reply = allowed.large_replies().begin().await?;
    let (room, warnings) = enter_room(&allowed, name).await?;
    let (slot, sent) = (allowed.connect(&gateway, &*room.class)?, Arc::new(room.translated(&language)));
    let feed = Feed {
        _slot: slot,
        class,
        lab: store.subscribe(Key::Name(sent.class.spec.lab.to_string())),
        sessions,
        link: allowed.link().cloned(),
        refresh_at: Instant::now() + REFRESH,
        sent: sent.clone(),
        large_replies: allowed.large_replies().clone(),
        gateway,
        store,
        language,
    };
    let first = reply.compute(move || event("class", &sent.grades())).await.ok_or_else(Error::interrupted)?;
    let shutdown = feed.store.shutdown.clone().cancelled_owned();
    let later = stream::unfold(Some(feed), async |feed| Some(feed?.next().await));
    let events = stream::iter([reply.finish(first)]).chain(later).take_until(shutdown);
    let headers = [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache")];
    Ok((warnings, headers, Body::from_stream(events.map(Ok::<_, Infallible>))).into_response())
}

struct Feed {
    _slot: Slot,
    gateway: Arc<Gateway>,
    store: Store,
    class: Subscription<Stored<LabClass>>,
    lab: Subscription<Stored<Lab>>,
    sessions: Subscription<Stored<LabSession>>,
    link: Option<Claims>,
    language: String,
    /// What the reader has. It shares its objects with the cache.
    sent: Arc<Room>,
    refresh_at: Instant,
    large_replies: LargeReplies,
}

/// Why a stream closes.
enum End {
    Deleted,
    LinkLapsed,
}

impl Feed {
    /// The events of the next change, and the feed unless they are its last.
    async fn next(mut self) -> (Bytes, Option<Self>) {
        self.changed().await;
        loop {
            match self.read().await {
                Ok(Ok(events)) if events.is_empty() => return (KEEP_ALIVE.into(), Some(self)),
                Ok(Ok(events)) => return (events, Some(self)),
                Ok(Err(End::LinkLapsed)) => return (KEEP_ALIVE.into(), None),
                Ok(Err(End::Deleted)) => {
                    let name = json!({"name": self.sent.class.name_any()});
                    return (event("deleted", &name).into(), None);
                }
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    /// Returns when there may be something to send, when a keep-alive is due, or when the link expires.
    async fn changed(&mut self) {
        sleep(BATCH).await;
        let left = self.link.as_ref().map(|link| link.expires_at.duration_since(Timestamp::now()));
        tokio::select! {
            () = self.class.changed() => {}
            () = self.lab.changed() => {}
            () = self.sessions.changed() => {}
            () = sleep(left.map_or(REFRESH, |left| left.try_into().unwrap_or_default())) => {}
            () = sleep_until(self.refresh_at) => {}
            () = sleep(heartbeat::INTERVAL) => {}
        }
    }

    async fn read(&mut self) -> Result<Result<Bytes, End>> {
        let (old, now) = (self.sent.clone(), Timestamp::now());
        let class = self.store.find::<LabClass>(&old.class.name_any()).await?;
        // The cache can be behind a class that was read from the API server.
        let is_behind = |class: &LabClass| cache::version(class) < cache::version(&*old.class);
        let class = class.map(|class| if is_behind(&class) { old.class.clone() } else { class });
        let Some(class) = class.filter(|class| class.uid() == old.class.uid()) else {
            return Ok(Err(End::Deleted));
        };
        if let Some(link) = &mut self.link
            && link.admit_class(Some(&class), &self.gateway.config.links, now).is_err()
        {
            return Ok(Err(End::LinkLapsed));
        }
        // While the time stands still, only the rows of changed sessions can differ.
        let is_due = Instant::now() >= self.refresh_at || room::is_edited(&old.class, &class);
        let (room, _) = read_room(&self.store, class, if is_due { now } else { old.now }).await?;
        let new = Arc::new(room.translated(&self.language));
        let events = match new.quickly_since(&old) {
            Some(update) => events(&update).into(),
            None => {
                let (reply, new) = (self.large_replies.begin().await?, new.clone());
                let events = reply.compute(move || events(&new.since(&old))).await;
                reply.finish(events.ok_or_else(Error::interrupted)?)
            }
        };
        self.sent = new;
        if is_due {
            self.refresh_at = Instant::now() + REFRESH;
        }
        Ok(Ok(events))
    }
}

fn events(update: &Update) -> Vec<u8> {
    match update {
        Update::Whole(grades) => event("class", grades),
        Update::Rows(rows) => rows.iter().flat_map(|row| event("learner", row)).collect(),
    }
}

/// Not axum's `Event`, whose bytes could not be counted as a large reply. Compact JSON has no line breaks.
fn event(name: &str, data: &impl Serialize) -> Vec<u8> {
    format!("event: {name}\ndata: {}\n\n", serde_json::to_string(data).unwrap_or_default()).into_bytes()
}
