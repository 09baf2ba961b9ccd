//! The page's own terminal, xterm.js, as the judge of what a viewer sees.

use std::path::Path;
use std::process::Stdio;

use labyard_protocol::{Control, Frame};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

const INSTALL: &str = "these tests need Node.js on PATH, and `scripts/web-tools.sh test`";

pub struct Xterm {
    node: Child,
    replies: Lines<BufReader<ChildStdout>>,
}

/// One of its terminals, and what that has yet to draw.
pub struct Window {
    name: &'static str,
    is_new: bool,
    events: Vec<Value>,
}

#[derive(Debug, Deserialize, PartialEq)]
pub struct Picture {
    /// Each with its styles.
    pub rows: Vec<String>,
    pub primary: Vec<String>,
    pub history: Vec<String>,
    /// The cursor, margins and modes.
    pub state: String,
    /// What the terminal has typed by itself.
    pub answers: Vec<String>,
}

impl Window {
    /// It replaces any other of this name.
    pub fn new(name: &'static str) -> Self {
        Self { name, is_new: true, events: Vec::new() }
    }

    pub fn take(&mut self, frame: &Frame) {
        match frame {
            Frame::Stdout(output) => self.events.push(json!({"output": hex::encode(output)})),
            Frame::Control(Control::Resize { cols, rows }) => self.events.push(json!({"size": [cols, rows]})),
            _ => {}
        }
    }
}

impl Picture {
    /// Each line that is not as in `truth`.
    pub fn differences(&self, truth: &Self) -> Vec<String> {
        let [own, truth] = [self, truth].map(|picture| format!("{picture:#?}"));
        let pairs = own.lines().zip(truth.lines()).filter(|(own, truth)| own != truth);
        pairs.map(|(own, truth)| format!("{} and not {}", own.trim(), truth.trim())).collect()
    }

    pub fn shows(&self, text: &str) -> bool {
        self.rows.iter().any(|row| row.contains(text))
    }
}

impl Xterm {
    pub fn start() -> Self {
        let here = Path::new(env!("CARGO_MANIFEST_DIR"));
        let packages = here.join("../../target/web-tools/terminal").canonicalize().expect(INSTALL);
        let mut command = Command::new("node");
        command.arg(here.join("tests/agent/xterm.mjs")).arg(packages);
        let mut node =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().expect(INSTALL);
        Self { replies: BufReader::new(node.stdout.take().unwrap()).lines(), node }
    }

    pub async fn draw(&mut self, window: &mut Window) -> Picture {
        let Window { name, is_new, events } = window;
        let request =
            json!({"name": name, "isNew": std::mem::take(is_new), "events": std::mem::take(events)});
        self.node.stdin.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).await.unwrap();
        serde_json::from_str(&self.replies.next_line().await.unwrap().expect(INSTALL)).unwrap()
    }
}
