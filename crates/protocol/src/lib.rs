//! What Labyard's operator, gateway and agent say to each other.
//!
//! Agents baked into images live for years, so messages only ever gain optional fields. The enums in
//! replies ([`StageState`], [`Network`], [`Verdict`]) can never gain a variant, since an older reader would refuse the
//! whole reply. Only [`Control`] can, because unknown frames are skipped.

pub mod archive;
#[cfg(feature = "client")]
mod client;
pub mod editor;
mod frame;
mod guest;
pub mod limits;
mod private_network;
mod text;
mod work;

#[cfg(feature = "client")]
pub use client::{Agent, Error, Socket, Tunnel};
pub use frame::{Control, Encoded, Frame, HEARTBEAT, Helper, TerminalQuery, TerminalSummary};
pub use guest::*;
pub use private_network::*;
pub use text::{last_lines, printable, printable_line};
pub use work::*;

/// The protocol version, which is also the prefix of every route but readiness.
pub const VERSION: u32 = 1;
/// The grading port: the one way into a guest.
pub const PORT: u16 = 8080;
/// Answers 200 once provisioning has succeeded. The only route that needs no token.
pub const READY_PATH: &str = "/readyz";
/// What a tunnel to a port gives as its `Upgrade`.
pub const TUNNEL_PROTOCOL: &str = "labyard-tunnel";
/// Not `Authorization`, which belongs to the API server on a proxied request.
pub const TOKEN_HEADER: &str = "x-labyard-token";
