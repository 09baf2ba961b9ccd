//! A platform's services: scores, and Names and Roles. This file has the I/O, and those beneath it have none.

mod answers;
mod roster;
mod scores;
mod token;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{LtiActivity, LtiPlatform, Member, PlatformReason};
use serde_json::Value;
use tokio::sync::{Mutex, RwLock};
use tokio::time::Instant;

pub use self::answers::Failure;
pub use self::scores::Score;
use self::token::AccessToken;
use crate::http::{Fetcher, REPLY_BYTES, Reply, Request};
use crate::keys::ToolKeys;

/// For how long requests go one at a time after the platform has asked for fewer.
const SERIAL_TIME: Duration = Duration::from_secs(3600);
const PAGES: usize = 1000;
/// For all the pages of one list.
const LIST_TIME: Duration = Duration::from_secs(300);
const LIST_BYTES: usize = 4 * REPLY_BYTES;

/// What is kept between requests to one registration's platform.
pub struct Services {
    fetcher: Arc<Fetcher>,
    tokens: Mutex<HashMap<&'static str, AccessToken>>,
    /// Requests share it, or hold it alone until `serial_until`.
    turn: RwLock<()>,
    serial_until: Mutex<Instant>,
}

/// Who is asking, and about what.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub platform: &'a LtiPlatform,
    pub keys: &'a ToolKeys,
    pub activity: &'a LtiActivity,
}

/// A grade column, and the right to write to it.
pub struct Column {
    scores_url: String,
    token: String,
}

impl Services {
    pub fn new(fetcher: Arc<Fetcher>) -> Self {
        Self {
            fetcher,
            tokens: Mutex::default(),
            turn: RwLock::default(),
            serial_until: Instant::now().into(),
        }
    }

    /// Does all that must come before a score, so that [`Self::send_score`] is a single request.
    pub async fn column(&self, caller: Caller<'_>, lab: &str) -> Result<Column, Failure> {
        let activity = caller.activity;
        let line_item = match (&activity.line_item, scores::columns_url(activity)) {
            (Some(line_item), _) => Some(line_item.clone()),
            (None, Some(url)) => {
                let pages = self.list(caller, scores::COLUMNS_SCOPE, &url, scores::COLUMNS_TYPE).await?;
                scores::choose_column(&pages, &activity.resource_link, lab)
            }
            (None, None) => None,
        };
        let scores_url = line_item.as_deref().and_then(scores::scores_url).ok_or_else(|| {
            Failure::new(PlatformReason::NoGradeColumn, "the activity has no grade column in the platform")
        })?;
        Ok(Column { scores_url, token: self.token(caller, scores::SCOPE).await? })
    }

    pub async fn send_score(&self, column: &Column, score: &Score<'_>) -> Result<(), Failure> {
        let request = Request::post(&column.scores_url, scores::TYPE, score.body());
        self.send(Request { bearer: Some(&column.token), accept: "*/*", ..request }).await.map(drop)
    }

    /// The course's active learners.
    pub async fn roster(&self, caller: Caller<'_>, url: &str) -> Result<Vec<Member>, Failure> {
        roster::learners(&self.list(caller, roster::SCOPE, url, roster::TYPE).await?, caller.activity)
    }

    async fn list(
        &self,
        caller: Caller<'_>,
        scope: &'static str,
        first: &str,
        accept: &str,
    ) -> Result<Vec<Value>, Failure> {
        let (token, began) = (self.token(caller, scope).await?, Instant::now());
        let (mut pages, mut bytes, mut next) = (Vec::new(), 0, Some(first.to_owned()));
        while let Some(url) = next {
            if pages.len() >= PAGES || bytes > LIST_BYTES || began.elapsed() > LIST_TIME {
                return Err(Failure::new(PlatformReason::Rejected, "the platform's list does not end"));
            }
            let request =
                Request { bearer: Some(&token), accept, reply_bytes: REPLY_BYTES, ..Request::get(&url) };
            let reply = self.send(request).await?;
            next = answers::next_page(&reply, &url)?;
            bytes += reply.body.len();
            pages.push(answers::json(&reply)?);
        }
        Ok(pages)
    }

    /// Each scope has its own, since a platform refuses a whole request for one scope that it has not granted.
    async fn token(
        &self,
        Caller { platform, keys, .. }: Caller<'_>,
        scope: &'static str,
    ) -> Result<String, Failure> {
        // Held throughout, so that those who need one at the same time share it.
        let (mut tokens, now) = (self.tokens.lock().await, Timestamp::now());
        if let Some(token) = tokens.get(scope).filter(|token| token.is_good_for(platform, now)) {
            return Ok(token.secret.clone());
        }
        let form = token::request(platform, keys, scope, now)?;
        let reply = self.exchange(Request::post(&platform.token_url, token::FORM, form)).await?;
        let token = AccessToken::of(&reply, platform, now)?;
        Ok(tokens.entry(scope).insert_entry(token).get().secret.clone())
    }

    async fn send(&self, request: Request<'_>) -> Result<Reply, Failure> {
        let token = request.bearer.unwrap_or_default();
        let reply = self.exchange(request).await?;
        let Some(failure) = answers::failure(&reply, token) else { return Ok(reply) };
        if failure.problem.reason == PlatformReason::Unauthorized {
            self.tokens.lock().await.retain(|_, kept| kept.secret != token);
        }
        Err(failure)
    }

    async fn exchange(&self, request: Request<'_>) -> Result<Reply, Failure> {
        let is_serial = Instant::now() < *self.serial_until.lock().await;
        let _turn = match is_serial {
            true => (Some(self.turn.write().await), None),
            false => (None, Some(self.turn.read().await)),
        };
        let reply = self.fetcher.send(request).await?;
        if answers::is_throttled(&reply) {
            *self.serial_until.lock().await = Instant::now() + SERIAL_TIME;
        }
        Ok(reply)
    }
}
