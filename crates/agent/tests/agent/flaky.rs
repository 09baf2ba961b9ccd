//! A client that does as the protocol says, on a network that cuts, swallows and delays at random.

use std::net::SocketAddr;
use std::time::Duration;

use fastrand::Rng;
use futures::{SinkExt, StreamExt};
use labyard_protocol::{Agent, Control, Frame, Socket, TerminalQuery};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::guest::Guest;
use crate::xterm::Window;

/// About the length of a WebSocket's request.
const HANDSHAKE_BYTES: usize = 300;

pub struct Client {
    agent: Agent,
    random: Rng,
    query: TerminalQuery,
    socket: Option<Socket>,
    /// All that it has typed, of which the agent has acknowledged so much, and this connection has been sent so much.
    typed: Vec<u8>,
    acknowledged: usize,
    sent: Option<usize>,
    /// The offset at which the latest snapshot ends.
    snapshot_end: u64,
    pub window: Window,
    pub counts: Counts,
}

/// What has happened to it, so that a test can tell that it tested something.
#[derive(Debug, Default)]
pub struct Counts {
    resumes: u32,
    snapshots: u32,
    cuts_in_snapshots: u32,
    resends: u32,
    lost_acks: u32,
}

impl Counts {
    pub fn has_each(&self) -> bool {
        ![self.resumes, self.snapshots, self.cuts_in_snapshots, self.resends, self.lost_acks].contains(&0)
    }
}

impl Client {
    pub async fn new(guest: &Guest, query: TerminalQuery, mut random: Rng) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let agent = Agent::new(listener.local_addr().unwrap(), "secret");
        let (target, mut faults) = (guest.address, random.fork());
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(carry(near, target, faults.fork()));
            }
        });
        let (window, counts) = (Window::new("flaky"), Counts::default());
        let (typed, acknowledged, sent, snapshot_end) = Default::default();
        Self { agent, random, query, socket: None, typed, acknowledged, sent, snapshot_end, window, counts }
    }

    pub fn press(&mut self, keys: &str) {
        self.typed.extend(keys.as_bytes());
    }

    /// The new size goes with the next connection.
    pub fn resize(&mut self, cols: u16, rows: u16) {
        (self.query.cols, self.query.rows, self.socket) = (cols, rows, None);
    }

    pub fn is_acknowledged(&self) -> bool {
        self.acknowledged == self.typed.len()
    }

    /// Types, reads and reconnects for a while.
    pub async fn work(&mut self, time: Duration) {
        let end = Instant::now() + time;
        while Instant::now() < end {
            let Some(mut socket) = self.socket.take() else {
                self.connect().await;
                continue;
            };
            if let Some(sent) = self.sent.as_mut().filter(|sent| **sent < self.typed.len()) {
                // An arrow key stays in one piece, as it does in a real client.
                let keys = self.typed[*sent..].chunks(self.random.usize(3..20)).next().unwrap();
                *sent += keys.len();
                let _ = socket.send(Frame::Stdin(keys.to_vec().into()).into()).await;
            } else {
                match timeout_at(end, socket.next()).await {
                    Ok(Some(Ok(message))) => {
                        Frame::from_message(&message).into_iter().for_each(|frame| self.take(&frame))
                    }
                    Ok(_) => continue,
                    Err(_) => {}
                }
            }
            self.socket = Some(socket);
        }
    }

    async fn connect(&mut self) {
        if self.random.u8(..4) == 0 {
            // As after a reload, but with its keys still to be delivered.
            (self.query.offset, self.window) = (None, Window::new("flaky"));
        }
        self.sent = None;
        self.socket = self.agent.terminal(&self.query).await.ok();
    }

    fn take(&mut self, frame: &Frame) {
        self.window.take(frame);
        match *frame {
            Frame::Stdout(ref output) => *self.query.offset.as_mut().unwrap() += output.len() as u64,
            Frame::Control(Control::Attached { shell, offset, replay }) => {
                assert!(
                    self.query.shell.replace(shell).is_none_or(|earlier| earlier == shell),
                    "the shell has gone"
                );
                let asked = self.query.offset.replace(offset);
                self.counts.cuts_in_snapshots +=
                    u32::from(asked.is_some_and(|asked| asked < self.snapshot_end));
                if asked == Some(offset) {
                    self.counts.resumes += 1;
                } else {
                    self.counts.snapshots += 1;
                    self.snapshot_end = offset + replay;
                }
            }
            Frame::Control(Control::Ack { received }) => {
                let received = received as usize;
                assert!((self.acknowledged..=self.typed.len()).contains(&received));
                if self.sent.is_none() {
                    self.sent = Some(received);
                    self.counts.lost_acks += u32::from(received > self.acknowledged);
                    self.counts.resends += u32::from(received < self.typed.len());
                }
                self.acknowledged = received;
            }
            _ => {}
        }
    }
}

/// Passes on a random number of bytes each way, and then none. Soon afterwards the client's end is closed, and the
/// agent's is left open. What the client had sent meanwhile may still reach the agent, late.
async fn carry(mut near: TcpStream, target: SocketAddr, mut random: Rng) -> std::io::Result<()> {
    let mut far = TcpStream::connect(target).await?;
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    let mut up = HANDSHAKE_BYTES + random.usize(..300);
    let magnitude = random.u32(8..16);
    let mut down = random.usize(1 << magnitude..2 << magnitude);
    let (mut withheld, mut end) = (Vec::new(), None);
    let (mut from_near, mut from_far) = ([0; 4096], [0; 4096]);
    loop {
        tokio::select! {
            read = near.read(&mut from_near) => {
                let Ok(length @ 1..) = read else { break };
                let (passed, rest) = from_near[..length].split_at(length.min(up));
                up -= passed.len();
                withheld.extend(rest);
                far.write_all(passed).await?;
            }
            read = far.read(&mut from_far) => {
                let Ok(length @ 1..) = read else { break };
                let passed = &from_far[..length.min(down)];
                down -= passed.len();
                near.write_all(passed).await?;
            }
            () = sleep_until(end.unwrap_or_else(Instant::now)), if end.is_some() => break,
        }
        if up == 0 || down == 0 {
            end = end.or_else(|| Some(Instant::now() + Duration::from_millis(random.u64(..40))));
        }
    }
    drop(near);
    if random.bool() {
        sleep(Duration::from_millis(random.u64(..20))).await;
        far.write_all(&withheld).await?;
    }
    tokio::io::copy(&mut far, &mut tokio::io::sink()).await.map(drop)
}
