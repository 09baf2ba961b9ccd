//! The user's own terminal: the shell's output, and this command's news, which must not damage it.

use anyhow::Result;
use crossterm::terminal;
use labyard_protocol::Helper;

use crate::{output, text};

/// Leaves the margins and the alternate screen. On the primary screen, it leaves the cursor where it is.
const LEAVE_FULL_SCREEN: &str = "\x1b7\x1b[r\x1b[?1049l";
/// Turns off what a program may have left on: colours, line drawing, a hidden cursor, and the modes of keys and the mouse.
const PLAIN_MODES: &str = "\x1b[0m\x1b(B\x0f\x1b>\x1b[4l\x1b[?7h\x1b[?25h\x1b[?1l\
    \x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l";
const FULL_RESET: &[u8] = b"\x1bc";
const PUSH_TITLE: &str = "\x1b[22;2t";
const POP_TITLE: &str = "\x1b[23;2t";
/// The news that may wait for a full-screen program to end. The oldest is dropped.
const WAITING_LINES: usize = 10;

/// Keeps the terminal in raw mode for as long as it exists.
pub struct Display {
    is_full_screen: bool,
    waiting: Vec<String>,
    helpers: Vec<Helper>,
}

impl Display {
    pub fn enter() -> Result<Self> {
        terminal::enable_raw_mode()?;
        Ok(Self { is_full_screen: false, waiting: Vec::new(), helpers: Vec::new() })
    }

    pub fn is_full_screen(&self) -> bool {
        self.is_full_screen
    }

    /// Draws the start of a snapshot below what the terminal shows. Its full reset would erase the user's own scrollback.
    pub fn begin_snapshot(&self, bytes: &[u8]) -> Result<()> {
        match bytes.strip_prefix(FULL_RESET) {
            Some(rest) => output::raw(&[self.soft_reset().as_bytes(), b"\r\x1b[J", rest].concat()),
            None => output::raw(bytes),
        }
    }

    /// Over a full-screen program, news rings the bell and goes into the window's title. It is printed afterwards.
    pub fn announce(&mut self, news: &str) -> Result<()> {
        let news = format!("[labyard: {}]", text::line(news));
        if !self.is_full_screen {
            return output::raw(format!("\r\n{news}\r\n").as_bytes());
        }
        let push = if self.waiting.is_empty() { PUSH_TITLE } else { "" };
        output::raw(format!("{push}\x1b]2;{news}\x07\x07").as_bytes())?;
        if self.waiting.len() == WAITING_LINES {
            self.waiting.remove(0);
        }
        self.waiting.push(news);
        Ok(())
    }

    /// Writes over the top line. Only a snapshot puts that right again.
    pub fn overlay(&self, news: &str) -> Result<()> {
        output::raw(format!("\x1b7\x1b[H\x1b[0;7m\x1b(B[labyard: {news}]\x1b[K\x1b8").as_bytes())
    }

    pub fn set_full_screen(&mut self, is_full_screen: bool) -> Result<()> {
        self.is_full_screen = is_full_screen;
        if is_full_screen || self.waiting.is_empty() {
            return Ok(());
        }
        let lines = std::mem::take(&mut self.waiting).join("\r\n");
        output::raw(format!("{POP_TITLE}\r\n{lines}\r\n").as_bytes())
    }

    /// Says who has come and who has gone.
    pub fn set_helpers(&mut self, helpers: Vec<Helper>) -> Result<()> {
        let before = std::mem::replace(&mut self.helpers, helpers.clone());
        for arrived in helpers.iter().filter(|helper| !before.contains(helper)) {
            self.announce(&arrived.to_string())?;
        }
        for gone in before.iter().filter(|gone| helpers.iter().all(|helper| helper.name != gone.name)) {
            self.announce(&format!("{} has left the terminal {}", gone.name, gone.terminal))?;
        }
        Ok(())
    }

    /// For when the program that had the screen is no longer shown.
    pub fn reset(&mut self) -> Result<()> {
        output::raw(self.soft_reset().as_bytes())?;
        self.set_full_screen(false)
    }

    fn soft_reset(&self) -> String {
        [if self.is_full_screen { LEAVE_FULL_SCREEN } else { "" }, PLAIN_MODES].concat()
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        let _ = self.reset();
        let _ = terminal::disable_raw_mode();
    }
}
