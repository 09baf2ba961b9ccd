//! One client's WebSocket to a shell.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::WebSocket;
use bytes::Buf;
use labyard_protocol::{Control, Frame, HEARTBEAT, TerminalQuery};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until};

use super::helpers::Presence;
use super::screen::Size;
use super::shell::Shell;
use super::viewers::{self, Attachment, ViewerId};
use crate::ports::Listening;
use crate::socket::{self, Gone, Receiver, Sender};

/// An acknowledgement waits this long, so that a key's echo goes first and a paste needs few of them.
const ACK_DELAY: Duration = Duration::from_millis(25);

pub struct Connection {
    shell: Arc<Shell>,
    attachment: Attachment,
    presence: Presence,
    query: TerminalQuery,
}

impl Connection {
    pub(super) fn new(shell: Arc<Shell>, presence: Presence, query: TerminalQuery) -> Self {
        let attachment = shell.viewers(|viewers| viewers.attach(&query));
        Self { shell, attachment, presence, query }
    }

    pub async fn serve(mut self, socket: WebSocket, listening: &Arc<Listening>) {
        let (mut sender, mut receiver) = socket::split(socket);
        let (shell, id, dropped) = (self.shell.clone(), self.attachment.id, self.attachment.dropped.clone());
        let is_watcher = self.query.watch;
        let ports = (self.query.writer.is_some() && !is_watcher).then(|| listening.subscribe());
        let wants_ack = Notify::new();
        let last = tokio::select! {
            last = self.send(&mut sender, ports, &wants_ack) => last,
            () = receive(&mut receiver, (!is_watcher).then_some((&shell, id)), &wants_ack) => Err(Gone),
            () = dropped.cancelled() => Err(Gone),
        };
        // The client may take its time to close, and must not keep the terminal or a helper's name there meanwhile.
        drop((self, shell));
        if let Ok(last) = last {
            socket::finish(sender, receiver, last).await;
        }
    }

    /// Sends all but the shell's last word, which is returned.
    async fn send(
        &mut self,
        sender: &mut Sender,
        mut ports: Option<watch::Receiver<Vec<u16>>>,
        wants_ack: &Notify,
    ) -> Result<Control, Gone> {
        for frame in std::mem::take(&mut self.attachment.greeting) {
            sender.send(frame).await?;
        }
        let (mut ack_time, mut known_helpers) = (None, Vec::new());
        loop {
            let frame = tokio::select! {
                frame = self.attachment.outbox.recv() => {
                    self.shell.viewer_moved.notify_one();
                    match frame.ok_or(Gone)? {
                        Frame::Control(last @ (Control::Exit { .. } | Control::Error { .. })) => return Ok(last),
                        frame => frame,
                    }
                }
                () = wants_ack.notified(), if ack_time.is_none() && !viewers::is_old_client(&self.query) => {
                    ack_time = Some(Instant::now() + ACK_DELAY);
                    continue;
                }
                () = sleep_until(ack_time.unwrap_or_else(|| Instant::now() + HEARTBEAT)) => {
                    if ack_time.take().is_none() {
                        sender.ping().await?;
                        continue;
                    }
                    let received = self.shell.viewers(|viewers| viewers.received(self.attachment.id));
                    Control::Ack { received: received.ok_or(Gone)? }.into()
                }
                Some(helpers) = self.presence.changed() => {
                    for arrived in helpers.iter().filter(|helper| !known_helpers.contains(*helper)) {
                        let (id, text) = (self.attachment.id, arrived.to_string());
                        self.shell.viewers(|viewers| viewers.tell_if_old(id, &text));
                    }
                    known_helpers.clone_from(&helpers);
                    Control::Helpers { helpers }.into()
                }
                Some(ports) = changed(&mut ports) => Control::Ports { ports }.into(),
            };
            sender.send(frame).await?;
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.shell.viewers(|viewers| viewers.detach(self.attachment.id));
        self.shell.viewer_moved.notify_one();
    }
}

/// Ends when the client closes. A watcher is no `typist`.
async fn receive(receiver: &mut Receiver, typist: Option<(&Arc<Shell>, ViewerId)>, wants_ack: &Notify) {
    while let Some(frame) = receiver.next().await {
        match (frame, typist) {
            (Frame::Control(Control::Ping), _) => wants_ack.notify_one(),
            (Frame::Stdin(mut keys), Some((shell, id))) => {
                while !keys.is_empty() {
                    keys.advance(shell.type_keys(id, &keys).await);
                    wants_ack.notify_one();
                }
            }
            (Frame::Control(Control::Resize { cols, rows }), Some((shell, id))) => {
                shell.viewers(|viewers| viewers.want_size(id, Size::nearest(cols, rows)));
            }
            _ => {}
        }
    }
}

async fn changed(ports: &mut Option<watch::Receiver<Vec<u16>>>) -> Option<Vec<u16>> {
    let ports = ports.as_mut()?;
    ports.changed().await.ok()?;
    Some(ports.borrow_and_update().clone())
}
