//! Opens sockets and devices in a running sandbox's network namespaces.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::libc;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;
use tokio::net::{TcpListener, TcpSocket};

use crate::Paths;
use crate::node::GuestSpec;
use crate::process::Process;

/// Where a guest mounts the namespace of its network card, from its root.
const OF_THE_CARD: &str = "dev/.labyard-net";

/// The folder in `/proc` of a process that is in the agent's network, and in the user namespace that owns that.
pub struct Namespaces(PathBuf);

impl Namespaces {
    pub fn of(paths: &Paths, spec: &GuestSpec) -> Result<Self> {
        let network = |process: &Path| fs::read_link(process.join("ns/net")).ok();
        // The oldest process inside is bubblewrap's own.
        let first = (Process::all(paths).into_iter())
            .filter(|process| process.name == spec.process_name())
            .map(|process| PathBuf::from(format!("/proc/{}", process.pid)))
            .find(|process| network(process) != network(Path::new("/proc/self")))
            .context("the sandbox has no process")?;
        // One of several machines has a network of its own making. The agent is its process 2.
        Ok(Self(if spec.udp.has_ports() { first.join("root/proc/2") } else { first }))
    }

    /// Listens in the network that the agent and the learner dial from.
    pub fn listen(&self, address: SocketAddr) -> Result<TcpListener> {
        self.listen_in(&self.0.join("ns/net"), address)
    }

    pub fn listen_beside_card(&self, address: SocketAddr) -> Result<TcpListener> {
        self.listen_in(&self.of_the_card(), address)
    }

    fn of_the_card(&self) -> PathBuf {
        self.0.join("root").join(OF_THE_CARD)
    }

    fn listen_in(&self, network: &Path, address: SocketAddr) -> Result<TcpListener> {
        let socket = TcpSocket::new_v4()?;
        let kind = libc::SOCK_STREAM | libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;
        #[allow(unsafe_code)]
        // SAFETY: a system call that takes no pointer.
        let open = || unsafe { libc::socket(libc::AF_INET, kind, 0) };
        self.reopen(socket.as_raw_fd(), network, open)?;
        socket.set_reuseaddr(true)?;
        socket.bind(address).with_context(|| format!("cannot listen on {address} in the sandbox"))?;
        Ok(socket.listen(128)?)
    }

    /// `/dev/net/tun`, as it is opened beside the network card.
    pub fn tun(&self) -> Result<File> {
        let file = File::open("/dev/null")?;
        let flags = libc::O_RDWR | libc::O_NONBLOCK | libc::O_CLOEXEC;
        #[allow(unsafe_code)]
        // SAFETY: the path is a C string that lasts for ever.
        let open = || unsafe { libc::open(c"/dev/net/tun".as_ptr(), flags) };
        self.reopen(file.as_raw_fd(), &self.of_the_card(), open)?;
        Ok(file)
    }

    /// Puts what `open` gives in the namespace `network` in the place of a descriptor that nothing else uses yet.
    ///
    /// A process with threads cannot enter a user namespace. So a child that shares our file descriptors enters it,
    /// and `open` may make only system calls.
    fn reopen(&self, descriptor: RawFd, network: &Path, open: impl Fn() -> RawFd) -> Result<()> {
        let (user, network) = (File::open(self.0.join("ns/user"))?, File::open(network)?);
        let flags = libc::c_long::from(libc::CLONE_FILES | libc::SIGCHLD);
        #[allow(unsafe_code)]
        // SAFETY: the child has its own copy of our memory, makes only system calls, and never returns.
        // It changes no descriptor but the given one.
        let child = unsafe {
            let child = libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize);
            if child == 0 {
                let entered = libc::setns(user.as_raw_fd(), libc::CLONE_NEWUSER) == 0
                    && libc::setns(network.as_raw_fd(), libc::CLONE_NEWNET) == 0;
                let inner = open();
                let replaced = entered && libc::dup3(inner, descriptor, libc::O_CLOEXEC) >= 0;
                libc::close(inner);
                libc::_exit((!replaced).into());
            }
            nix::errno::Errno::result(child)?
        };
        let status = waitpid(Pid::from_raw(child.try_into()?), None)?;
        ensure!(matches!(status, WaitStatus::Exited(_, 0)), "cannot enter the sandbox's network namespace");
        Ok(())
    }
}
