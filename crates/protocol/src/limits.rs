//! The bounds that both ends of a connection to a guest enforce.

/// A JSON request to the agent. A Lab is under 1 MiB, and escaping can multiply that by six.
pub const REQUEST_BYTES: usize = 8 << 20;
/// A reply from the agent, file copies aside.
pub const REPLY_BYTES: usize = 1 << 20;
/// What is kept of a script's output or of a log.
pub const OUTPUT_BYTES: usize = 64 << 10;
/// Each of a verdict's `expected` and `found`.
pub const VERDICT_BYTES: usize = 2000;
/// One WebSocket message.
pub const FRAME_BYTES: usize = 1 << 20;
/// One file copy, as an archive.
pub const ARCHIVE_BYTES: u64 = 1 << 30;
/// Connections to one guest's ports, previews and port-forwards together.
pub const TUNNELS: usize = 256;
/// The listening ports that a guest reports. It leaves out the highest.
pub const LISTENING_PORTS: usize = 100;
/// Shells in one guest.
pub const TERMINALS: usize = 8;
/// The output that a terminal keeps for connections that resume, and the history in a snapshot.
pub const SCROLLBACK_BYTES: usize = 256 << 10;
