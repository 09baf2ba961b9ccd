//! The WebSocket messages of commands and terminals, which the gateway relays untouched.
//!
//! A binary message is a stream number (0 stdin, 1 stdout, 2 stderr) followed by bytes. A text message
//! is one [`Control`] as JSON.
//!
//! | | The client sends | The agent sends |
//! |---|---|---|
//! | Command | `Start`, then stdin and `Eof` | stdout and stderr, then `Exit` or `Error` |
//! | Terminal | stdin, `Resize` and `Ping` | `Attached`, stdout and news of the terminal, then `Exit` or `Error` |
//!
//! A socket that closes without `Exit` or `Error` was dropped: a command is then killed, and a
//! terminal waits for the next connection.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
#[cfg(feature = "client")]
use tokio_tungstenite::tungstenite::Message;

/// How often the agent pings on a quiet socket, so that each end notices if the other vanishes.
pub const HEARTBEAT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    Stdin(Bytes),
    Stdout(Bytes),
    Stderr(Bytes),
    Control(Control),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Control {
    /// The program and its arguments. No shell reads them.
    Start { command: Vec<String> },
    /// Closes the command's stdin.
    Eof,
    /// From a client, the size that it wants. From the agent, the size for which the output that follows is meant.
    Resize { cols: u16, rows: u16 },
    /// The next byte of output is number `offset` of this `shell`, and the first `replay` bytes are
    /// what the client missed, or a snapshot of the screen.
    Attached { shell: u64, offset: u64, replay: u64 },
    /// The exit code as a shell gives it: 128 plus the number of a signal, 127 for a missing program.
    Exit { code: i32 },
    /// The request cannot be served, and trying again will not help.
    Error { message: String },
    /// This shell has taken so many bytes from this writer, over all its connections.
    Ack { received: u64 },
    /// Asks for an `Ack`.
    Ping,
    /// A line for the user that is no part of the screen.
    Notice {
        text: String,
        /// Names a notice of the agent's own, so that a page can translate it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        kind: Option<String>,
    },
    /// Who is in any of the guest's terminals to help.
    Helpers { helpers: Vec<Helper> },
    /// The guest's listening TCP ports.
    Ports { ports: Vec<u16> },
    /// Whether a program has the whole screen, so that a line printed by the client would damage it.
    FullScreen { active: bool },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Helper {
    pub name: String,
    /// The id of the terminal that they have open.
    pub terminal: String,
    /// They cannot type.
    pub watching: bool,
}

/// As a sentence for the learner. The name is the caller's to make printable.
impl std::fmt::Display for Helper {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let action = if self.watching { "is watching" } else { "can type in" };
        write!(f, "{} {action} the terminal {}", self.name, self.terminal)
    }
}

/// One entry of the reply to `GET /v1/terminals`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalSummary {
    pub id: String,
    pub cols: u16,
    pub rows: u16,
}

/// The query of `GET /v1/terminal`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TerminalQuery {
    /// Connections that give the same one share one shell.
    pub id: String,
    pub cols: u16,
    pub rows: u16,
    /// To resume without repeats: `shell` from the last `Attached`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shell: Option<u64>,
    /// To resume without repeats: that `Attached`'s `offset` plus the bytes received since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    /// A random id that a client keeps across its connections, by which its input is counted and acknowledged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer: Option<String>,
    /// The name by which the learner sees this connection. Only the gateway sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub helper: Option<String>,
    /// The connection only looks on. Only the gateway sets it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub watch: bool,
}

impl Default for TerminalQuery {
    fn default() -> Self {
        Self {
            id: "main".into(),
            cols: 80,
            rows: 24,
            shell: None,
            offset: None,
            writer: None,
            helper: None,
            watch: false,
        }
    }
}

impl TerminalQuery {
    /// Says what is wrong with the query, if anything is.
    pub fn validate(&self) -> Result<(), &'static str> {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let is_id = |id: &str| (1..=32).contains(&id.len()) && id.bytes().all(plain);
        if !is_id(&self.id) {
            return Err("a terminal's id is 1 to 32 letters, digits, `-` or `_`");
        }
        if !self.writer.as_deref().is_none_or(is_id) {
            return Err("a writer is 1 to 32 letters, digits, `-` or `_`");
        }
        Ok(())
    }

    pub fn to_query_string(&self) -> String {
        // A flat struct of strings and numbers always serialises.
        serde_urlencoded::to_string(self).unwrap_or_default()
    }
}

/// A frame as a WebSocket library takes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Encoded {
    Binary(Bytes),
    Text(String),
}

impl Frame {
    pub fn encode(&self) -> Encoded {
        let numbered = |stream: u8, data: &[u8]| Encoded::Binary([&[stream], data].concat().into());
        match self {
            Self::Stdin(data) => numbered(0, data),
            Self::Stdout(data) => numbered(1, data),
            Self::Stderr(data) => numbered(2, data),
            Self::Control(control) => Encoded::Text(serde_json::json!(control).to_string()),
        }
    }

    /// `None` for what this version does not know, which is to be skipped so that the protocol can grow.
    pub fn from_binary(message: &Bytes) -> Option<Self> {
        let stream = [Self::Stdin, Self::Stdout, Self::Stderr].into_iter().nth((*message.first()?).into())?;
        Some(stream(message.slice(1..)))
    }

    /// `None` for what this version does not know.
    pub fn from_text(message: &str) -> Option<Self> {
        serde_json::from_str(message).ok().map(Self::Control)
    }

    /// `None` for pings, closes and what this version does not know.
    #[cfg(feature = "client")]
    pub fn from_message(message: &Message) -> Option<Self> {
        match message {
            Message::Binary(data) => Self::from_binary(data),
            Message::Text(text) => Self::from_text(text),
            _ => None,
        }
    }
}

impl From<Control> for Frame {
    fn from(control: Control) -> Self {
        Self::Control(control)
    }
}

#[cfg(feature = "client")]
impl From<Frame> for Message {
    fn from(frame: Frame) -> Self {
        match frame.encode() {
            Encoded::Binary(data) => Self::Binary(data),
            Encoded::Text(text) => Self::text(text),
        }
    }
}

#[cfg(feature = "client")]
impl From<Control> for Message {
    fn from(control: Control) -> Self {
        Frame::Control(control).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wire_format_is_fixed() {
        let cases = [
            (Frame::Stdin("a".into()), Message::binary(&b"\0a"[..])),
            (Frame::Stdout("b".into()), Message::binary(&b"\x01b"[..])),
            (Frame::Stderr(Bytes::new()), Message::binary(&b"\x02"[..])),
            (Control::Eof.into(), Message::text(r#"{"type":"eof"}"#)),
            (Control::Ping.into(), Message::text(r#"{"type":"ping"}"#)),
        ];
        for (frame, message) in cases {
            assert_eq!(Frame::from_message(&message).as_ref(), Some(&frame));
            assert_eq!(Message::from(frame), message);
        }
    }

    #[test]
    fn unknown_messages_are_skipped() {
        assert_eq!(Frame::from_binary(&Bytes::new()), None);
        assert_eq!(Frame::from_binary(&Bytes::from_static(b"\x09x")), None);
        assert_eq!(Frame::from_text(r#"{"type":"later"}"#), None);
    }
}
