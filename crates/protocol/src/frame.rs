//! The WebSocket messages of commands and terminals, which the gateway relays untouched.
//!
//! A binary message is a stream number (0 stdin, 1 stdout, 2 stderr) followed by bytes. A text message
//! is one [`Control`] as JSON.
//!
//! | | The client sends | The agent sends |
//! |---|---|---|
//! | Command | `Start`, then stdin and `Eof` | stdout and stderr, then `Exit` or `Error` |
//! | Terminal | stdin and `Resize` | `Attached`, stdout, then `Exit` or `Error` |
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
    /// Changes the size of the terminal.
    Resize { cols: u16, rows: u16 },
    /// The next byte of output is number `offset` of this `shell`, and the first `replay` bytes are
    /// scrollback.
    Attached { shell: u64, offset: u64, replay: u64 },
    /// The exit code as a shell gives it: 128 plus the number of a signal, 127 for a missing program.
    Exit { code: i32 },
    /// The request cannot be served, and trying again will not help.
    Error { message: String },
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
}

impl Default for TerminalQuery {
    fn default() -> Self {
        Self { id: "main".into(), cols: 80, rows: 24, shell: None, offset: None }
    }
}

impl TerminalQuery {
    /// Says what is wrong with the query, if anything is.
    pub fn validate(&self) -> Result<(), &'static str> {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if !(1..=32).contains(&self.id.len()) || !self.id.bytes().all(plain) {
            return Err("a terminal's id is 1 to 32 letters, digits, `-` or `_`");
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
