//! The gateway's stated limits. `quotas` counts against them, and `refusals` answers those who go beyond.
//!
//! Counts are kept per replica, and by link, caller or session. None is by address, since a class often has only one.
//! The agent's own limits, in `labyard_protocol::limits`, hold across replicas.

mod large_replies;
pub mod previews;
mod quotas;
pub mod refusals;

use std::time::Duration;

pub use self::large_replies::{LargeReplies, LargeReply};
pub use self::quotas::{Bucket, CallerQuota, Expires, Quotas, SessionQuota, Slot};

/// A JSON request body.
pub const BODY_BYTES: usize = 16 << 10;
/// A body that lists a class's members.
pub const ROSTER_BYTES: usize = 2 << 20;
/// The longest pause within a request's body.
pub const BODY_PAUSE: Duration = Duration::from_secs(60);
/// One WebSocket message of a tunnel.
pub const TUNNEL_MESSAGE_BYTES: usize = 128 << 10;
/// Classes in one course.
pub const COURSE_CLASSES: usize = 50;
/// The longest `wait`.
pub const WAIT_SECONDS: u32 = 900;
/// Sessions in one reply.
pub const PAGE: u32 = 500;
/// A reply with a class's rows counts as one more request for each this many of them.
pub const ROWS_PER_REQUEST: usize = 30;
/// Calls to the API server at one time for all links together, and as many for all other callers.
pub const API_CALLS: usize = 48;

/// Replies with a whole class in them that one caller has yet to read.
const LARGE_REPLIES: usize = 4;
/// Terminals, commands, checks, copies and event streams that are open at once on one machine or class. A session's
/// checks and streams count against its first machine.
const CONNECTIONS: usize = 64;
/// How many of those its links may have, so that staff always have a slot.
const LINK_CONNECTIONS: usize = 48;
/// Connections that are forwarded to one machine's ports. They take none of its other slots, and leave the rest
/// of the agent's tunnels to previews.
const TUNNELS: usize = labyard_protocol::limits::TUNNELS / 2;
const CHECKS: Rate = Rate::per_second(30, 5);
/// Resets by a learner's link, each of which may take a spare from a pool. Restarts have as many for each machine.
const RESETS: Rate = Rate { burst: 2, interval: Duration::from_secs(120) };
/// How often a link that the cache refuses is held against the API server too.
const CONFIRMATIONS: Rate = Rate::per_second(5, 1);

/// Reviews of tokens that the replica has not accepted before.
pub const UNKNOWN_TOKENS: Rate = Rate::per_second(400, 20);
/// Reviews of such tokens at one time. Known tokens have as many of their own, and so do those that the cluster signed.
pub const REVIEWS: usize = 8;

pub const LEARNER: CallerLimits =
    CallerLimits { is_link: true, requests: Rate::per_second(200, 20), in_flight: 32, api_calls: 4 };
/// An instructor's page may act on every member of a class.
pub const INSTRUCTOR: CallerLimits =
    CallerLimits { is_link: true, requests: Rate::per_second(3000, 100), in_flight: 64, api_calls: 16 };
/// A backend may have a start waiting for every member of a class.
pub const KUBERNETES_USER: CallerLimits =
    CallerLimits { is_link: false, requests: Rate::per_second(10_000, 1000), in_flight: 4000, api_calls: 32 };

pub struct CallerLimits {
    is_link: bool,
    requests: Rate,
    /// Requests that have not been answered. A stream or a terminal stops counting once it is open.
    in_flight: usize,
    api_calls: usize,
}

/// So many at once, and then one for each interval.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    burst: u32,
    interval: Duration,
}

impl Rate {
    const fn per_second(burst: u32, each_second: u64) -> Self {
        Self { burst, interval: Duration::from_micros(1_000_000 / each_second) }
    }
}

impl std::fmt::Display for Rate {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { burst, interval } = self;
        match Duration::from_secs(1).div_duration_f32(*interval) {
            each_second @ 1.0.. => write!(formatter, "{burst} at once, then {each_second:.0} a second"),
            _ => write!(formatter, "{burst} at once, then one every {} seconds", interval.as_secs()),
        }
    }
}

/// A request went beyond a limit.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{rule}")]
pub struct Exceeded {
    pub limit: Limit,
    pub rule: String,
    pub retry_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    LinkRate,
    LinkInFlight,
    CallerRate,
    CallerInFlight,
    UnknownTokens,
    Checks,
    SessionConnections,
    Resets,
    PreviewRate,
    PreviewConnections,
}

impl Limit {
    const ALL: [Self; 10] = [
        Self::LinkRate,
        Self::LinkInFlight,
        Self::CallerRate,
        Self::CallerInFlight,
        Self::UnknownTokens,
        Self::Checks,
        Self::SessionConnections,
        Self::Resets,
        Self::PreviewRate,
        Self::PreviewConnections,
    ];

    fn label(self) -> &'static str {
        match self {
            Self::LinkRate => "link_rate",
            Self::LinkInFlight => "link_in_flight",
            Self::CallerRate => "caller_rate",
            Self::CallerInFlight => "caller_in_flight",
            Self::UnknownTokens => "unknown_tokens",
            Self::Checks => "checks",
            Self::SessionConnections => "session_connections",
            Self::Resets => "resets",
            Self::PreviewRate => "preview_rate",
            Self::PreviewConnections => "preview_connections",
        }
    }
}
