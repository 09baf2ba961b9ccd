//! Which ports the learner's programs listen on.
//!
//! The kernel announces no new listener, so this polls, and only while somebody is subscribed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{fs, io};

use labyard_protocol::limits;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::sockets;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Listing takes milliseconds, so it is done only when the number of sockets has changed, or after this long, in case one
/// has opened as another closed.
const RELIST_INTERVAL: Duration = Duration::from_secs(15);
/// As `/proc/PID/comm` has them, cut to 15 characters. Docker is not here, since it holds the ports that it publishes.
const SYSTEM_PROGRAMS: [&str; 4] = ["systemd-resolve", "containerd", "sshd", "sshd-session"];
/// Where sshd is started on demand, systemd holds its socket.
const SSH_PORT: u16 = 22;

pub struct Listening {
    own_port: Option<u16>,
    /// Whether each socket is the system's, by inode. Finding that out takes a walk through `/proc`.
    is_system: Mutex<HashMap<u64, bool>>,
    poller: Mutex<Weak<Poller>>,
}

#[derive(Default)]
struct Poller {
    ports: watch::Sender<Vec<u16>>,
    has_polled: AtomicBool,
}

impl Listening {
    pub fn new(own_port: Option<u16>) -> Arc<Self> {
        Arc::new(Self { own_port, is_system: Mutex::default(), poller: Mutex::default() })
    }

    /// The ports now, in order.
    pub async fn ports(self: &Arc<Self>) -> io::Result<Vec<u16>> {
        let this = self.clone();
        tokio::task::spawn_blocking(move || this.read()).await?
    }

    /// The receiver's first change is the list as it is now, even an empty one.
    pub fn subscribe(self: &Arc<Self>) -> watch::Receiver<Vec<u16>> {
        let mut running = self.poller.lock();
        let poller = running.upgrade().unwrap_or_else(|| {
            let poller = Arc::<Poller>::default();
            *running = Arc::downgrade(&poller);
            tokio::spawn(self.clone().poll(poller.clone()));
            poller
        });
        let mut receiver = poller.ports.subscribe();
        if poller.has_polled.load(Ordering::Relaxed) {
            receiver.mark_changed();
        }
        receiver
    }

    async fn poll(self: Arc<Self>, poller: Arc<Poller>) {
        let mut listed: Option<(Instant, _)> = None;
        while !poller.ports.is_closed() {
            let counts = sockets::counts();
            let is_current =
                listed.is_some_and(|(time, before)| before == counts && time.elapsed() < RELIST_INTERVAL);
            if !is_current && let Ok(ports) = self.ports().await {
                listed = Some((Instant::now(), counts));
                let is_first = !poller.has_polled.swap(true, Ordering::Relaxed);
                if is_first || *poller.ports.borrow() != ports {
                    poller.ports.send_replace(ports);
                }
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn read(&self) -> io::Result<Vec<u16>> {
        let mut sockets = sockets::listening()?;
        sockets.retain(|socket| {
            socket.is_on_loopback() && socket.port != SSH_PORT && Some(socket.port) != self.own_port
        });
        let mut is_system = self.is_system.lock();
        if sockets.iter().any(|socket| !is_system.contains_key(&socket.inode)) {
            let system = system_sockets();
            *is_system =
                sockets.iter().map(|socket| (socket.inode, system.contains(&socket.inode))).collect();
        }
        sockets.retain(|socket| is_system.get(&socket.inode) == Some(&false));
        let ports: BTreeSet<_> = sockets.iter().map(|socket| socket.port).collect();
        Ok(ports.into_iter().take(limits::LISTENING_PORTS).collect())
    }
}

/// The inodes of the sockets that [`SYSTEM_PROGRAMS`] hold.
fn system_sockets() -> HashSet<u64> {
    let entries =
        |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let processes = entries("/proc".into()).filter(|process| {
        fs::read_to_string(process.join("comm")).is_ok_and(|name| SYSTEM_PROGRAMS.contains(&name.trim_end()))
    });
    let targets = processes.flat_map(|process| entries(process.join("fd"))).flat_map(fs::read_link);
    targets
        .filter_map(|target| target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok())
        .collect()
}
