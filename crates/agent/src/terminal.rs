//! Named shells that outlive their connections.
//!
//! Each [`shell`] has a task that moves its output through its [`screen`] to its [`viewers`], and their [`input`] the
//! other way. A new [`connection`] is sent what it missed from the [`scrollback`], or else a snapshot of the screen.

mod connection;
mod helpers;
mod input;
mod screen;
mod scrollback;
mod shell;
mod viewers;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use labyard_protocol::{Helper, TerminalQuery, TerminalSummary, limits, printable_line};
use parking_lot::Mutex;

use self::connection::Connection;
use self::helpers::Helpers;
use self::screen::Size;
use self::shell::Shell;
use crate::activity::Activity;
use crate::root::Root;

const NOTICE_BYTES: usize = 500;
const HELPER_NAME_BYTES: usize = 128;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this machine already has {limit} terminals; exit one, or attach to one of: {0}", limit = limits::TERMINALS)]
    TooMany(String),
    #[error("the terminal {0} is not open, so there is nothing to watch")]
    NotOpen(String),
    #[error("cannot start a shell: {0}")]
    Spawn(#[from] pty_process::Error),
}

#[derive(Clone, Default)]
pub struct Terminals {
    shells: Arc<Mutex<BTreeMap<String, Arc<Shell>>>>,
    helpers: Helpers,
}

impl Terminals {
    /// Joins the shell of that name. If there is none, anybody but a watcher starts it.
    pub fn attach(
        &self,
        root: &Root,
        activity: &Arc<Activity>,
        query: TerminalQuery,
    ) -> Result<Connection, Error> {
        let mut shells = self.shells.lock();
        let shell = match shells.get(&query.id) {
            Some(shell) => shell.clone(),
            None if query.watch => return Err(Error::NotOpen(query.id)),
            None if shells.len() >= limits::TERMINALS => {
                return Err(Error::TooMany(shells.keys().cloned().collect::<Vec<_>>().join(", ")));
            }
            None => self.start(root, activity.clone(), &query)?,
        };
        shells.insert(query.id.clone(), shell.clone());

        let helper = query.helper.as_ref().map(|name| Helper {
            name: printable_line(name, HELPER_NAME_BYTES),
            terminal: query.id.clone(),
            watching: query.watch,
        });
        Ok(Connection::new(shell, self.helpers.enter(helper, viewers::is_old_client(&query)), query))
    }

    pub fn notify(&self, text: &str) {
        let text = printable_line(text, NOTICE_BYTES);
        for shell in self.shells.lock().values() {
            shell.viewers(|viewers| viewers.notify(&text, None));
        }
    }

    /// The last typed in comes first.
    pub fn list(&self) -> Vec<TerminalSummary> {
        let shells = self.shells.lock();
        let mut shells: Vec<_> = shells.iter().collect();
        shells.sort_by_key(|(_, shell)| Reverse(shell.viewers(|viewers| viewers.last_typed())));
        let summaries = shells.into_iter().map(|(id, shell)| {
            let Size { cols, rows } = shell.viewers(|viewers| viewers.screen().size());
            TerminalSummary { id: id.clone(), cols, rows }
        });
        summaries.collect()
    }

    fn start(
        &self,
        root: &Root,
        activity: Arc<Activity>,
        query: &TerminalQuery,
    ) -> Result<Arc<Shell>, pty_process::Error> {
        let (shell, run) = Shell::start(root, activity, Size::nearest(query.cols, query.rows))?;
        let (shells, id, running) = (self.shells.clone(), query.id.clone(), shell.clone());
        tokio::spawn(async move {
            let last = run.await;
            shells.lock().remove(&id);
            running.viewers(|viewers| viewers.broadcast(&last.into()));
        });
        Ok(shell)
    }
}
