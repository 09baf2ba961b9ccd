//! Carries the operator's greetings into a sandbox, as far as its NetworkPolicies allow.
//!
//! The isolation test must hear the canary before its silence counts. A sandbox has only a loopback interface,
//! so the node listens there, on the operator's address.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use labyard_api::names::{CANARY_PORT, CONTROL_PORT};
use nix::libc;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::Cluster;
use crate::node::{Destination, Egress, GuestSpec};
use crate::process::Process;

/// Starts the relays of a sandbox that runs. They end when the result is dropped.
pub fn relay(cluster: &Cluster, spec: &GuestSpec) -> Result<JoinSet<()>> {
    let network = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).ok();
    // The oldest process inside is bubblewrap's own, whose user namespace owns the network.
    let inside = (Process::all(&cluster.paths).into_iter())
        .filter(|process| process.name == spec.process_name())
        .find(|process| network(&process.pid.to_string()) != network("self"))
        .context("the sandbox has no process")?;
    let mut relays = JoinSet::new();
    for port in [CANARY_PORT, CONTROL_PORT] {
        let address = SocketAddr::from((cluster.operator_ip(), port));
        let socket = socket_beside(&inside)?;
        socket.set_reuseaddr(true)?;
        socket.bind(address).with_context(|| format!("cannot listen on {address} in the sandbox"))?;
        relays.spawn(serve(socket.listen(16)?, address, spec.egress.clone()));
    }
    Ok(relays)
}

async fn serve(listener: TcpListener, operator: SocketAddr, egress: watch::Receiver<Egress>) {
    loop {
        let Ok((mut guest, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        if egress.borrow().allows(Destination::Operator(operator.port())) {
            tokio::spawn(async move {
                tokio::io::copy(&mut TcpStream::connect(operator).await?, &mut guest).await
            });
        }
    }
}

/// A new socket in the network namespace of `process`.
///
/// A process with threads cannot enter a user namespace. So a child that shares our file descriptors enters it, and
/// puts a socket from there in the place of ours.
fn socket_beside(process: &Process) -> Result<TcpSocket> {
    let namespace = |kind| File::open(format!("/proc/{}/ns/{kind}", process.pid));
    let (user, network, socket) = (namespace("user")?, namespace("net")?, TcpSocket::new_v4()?);
    let flags = libc::c_long::from(libc::CLONE_FILES | libc::SIGCHLD);
    #[allow(unsafe_code)]
    // SAFETY: the child has its own copy of our memory, makes only system calls, and never returns.
    // It changes no descriptor but that of `socket`, which nothing else uses yet.
    let child = unsafe {
        let child = libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize);
        if child == 0 {
            let entered = libc::setns(user.as_raw_fd(), libc::CLONE_NEWUSER) == 0
                && libc::setns(network.as_raw_fd(), libc::CLONE_NEWNET) == 0;
            let inner =
                libc::socket(libc::AF_INET, libc::SOCK_STREAM | libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC, 0);
            let replaced = entered && libc::dup3(inner, socket.as_raw_fd(), libc::O_CLOEXEC) >= 0;
            libc::close(inner);
            libc::_exit((!replaced).into());
        }
        nix::errno::Errno::result(child)?
    };
    let status = waitpid(Pid::from_raw(child.try_into()?), None)?;
    ensure!(matches!(status, WaitStatus::Exited(_, 0)), "cannot enter the sandbox's network namespace");
    Ok(socket)
}
