//! Runs a command on a pseudo-terminal, as a person would.

use pty_process::{Pty, Size};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;

use crate::{Command, eventually};

pub struct Terminal {
    pub pty: Pty,
    pub child: Child,
    screen: Vec<u8>,
}

impl Terminal {
    pub fn open(command: Command) -> Self {
        let (pty, pts) = pty_process::open().unwrap();
        pty.resize(Size::new(30, 100)).unwrap();
        let command = command.into_inner().into_std();
        let mut on_pty = pty_process::Command::new(command.get_program()).args(command.get_args());
        for (name, value) in command.get_envs() {
            on_pty = match value {
                Some(value) => on_pty.env(name, value),
                None => on_pty.env_remove(name),
            };
        }
        if let Some(folder) = command.get_current_dir() {
            on_pty = on_pty.current_dir(folder);
        }
        Self { child: on_pty.kill_on_drop(true).spawn(pts).unwrap(), pty, screen: Vec::new() }
    }

    pub async fn press(&mut self, keys: &str) {
        self.pty.write_all(keys.as_bytes()).await.unwrap();
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.screen).into_owned()
    }

    pub async fn shows(&mut self, text: &str) {
        eventually(&format!("{text:?} on the terminal"), async || {
            while !self.text().contains(text) {
                let read = self.pty.read_buf(&mut self.screen).await;
                assert!(matches!(read, Ok(1..)), "the terminal closed without {text:?}:\n{}", self.text());
            }
            Some(())
        })
        .await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_command_keeps_its_folder_and_its_removed_variables_stay_removed() {
        // Cargo sets this one for every test.
        assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some());
        let echo = Command::new("sh").args(["-c", r#"echo "${CARGO_MANIFEST_DIR-removed} in $PWD.""#]);
        Terminal::open(echo.env_remove("CARGO_MANIFEST_DIR").current_dir("/")).shows("removed in /.").await;
    }
}
