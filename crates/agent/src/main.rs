//! The one listener inside a Labyard guest.
//!
//! [`server`] is the whole HTTP surface. [`provisioning`], [`join`] and [`setup`] report the way to Ready;
//! [`script`], [`exec`], [`files`], [`editor`], [`ports`] and [`terminal`] do the work after it, on top of [`process`].
//! One thread serves everything and nothing ticks while nobody is connected, because guests may be emulated.

mod activity;
mod editor;
mod exec;
mod files;
mod join;
mod oom;
mod ports;
mod process;
mod provisioning;
mod root;
mod script;
mod server;
mod setup;
mod socket;
mod terminal;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::os::fd::{FromRawFd, RawFd};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use axum::serve::ListenerExt;
use clap::Parser;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

/// Serves readiness, checks, commands, files and terminals from inside a Labyard guest.
#[derive(Parser)]
#[command(version)]
struct Args {
    /// The address to listen on.
    #[arg(long, default_value_t = SocketAddr::from(([0, 0, 0, 0], labyard_protocol::PORT)))]
    listen: SocketAddr,
    /// An inherited listening socket to use instead.
    #[arg(long, value_name = "FD", conflicts_with = "listen", value_parser = clap::value_parser!(RawFd).range(0..))]
    listen_fd: Option<RawFd>,
    /// A prefix for /root, /data and the agent's own files. It confines nothing.
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Print what this agent can do that the first agents could not, and exit.
    #[arg(long)]
    capabilities: bool,
    /// Run a command on another machine of the session, and exit with its code. This is `labyard-on`.
    #[arg(long)]
    on: bool,
    /// The machine, the command and its arguments.
    #[arg(last = true, requires = "on")]
    command: Vec<OsString>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    if args.capabilities {
        println!("{}", labyard_protocol::capability::ALL.join("\n"));
        return Ok(());
    }
    let root = root::Root::new(std::path::absolute(&args.root)?);
    if args.on {
        // Returning would wait for a read of stdin.
        std::process::exit(join::on::run(&root, args.command).await);
    }
    oom::protect_this_process();
    let token_file = root.token();
    let token = std::fs::read_to_string(&token_file)
        .with_context(|| format!("cannot read the token from {}", token_file.display()))?;
    ensure!(!token.trim().is_empty(), "{} is empty; it must hold this VM's token", token_file.display());

    let listener = match args.listen_fd {
        Some(fd) => inherit(fd).with_context(|| format!("descriptor {fd} is not a listening socket"))?,
        None => TcpListener::bind(args.listen)
            .await
            .with_context(|| format!("cannot listen on {}", args.listen))?,
    };
    // Handling these also undoes an inherited "ignore", which would reach every shell and disable Ctrl-C.
    let mut stops =
        [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::quit(), SignalKind::hangup()]
            .map(signal)
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?;
    eprintln!("listening on {}", listener.local_addr()?);

    let router = server::router(root, token.trim(), ports::own_port(&listener)?);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    tokio::select! {
        served = axum::serve(listener, router).into_future() => Ok(served?),
        _ = futures::future::select_all(stops.iter_mut().map(|stop| Box::pin(stop.recv()))) => Ok(()),
    }
}

fn inherit(fd: RawFd) -> std::io::Result<TcpListener> {
    // SAFETY: the caller handed this descriptor over by naming it, and nothing else here uses it.
    #[allow(unsafe_code)]
    let listener = unsafe { std::net::TcpListener::from_raw_fd(fd) };
    if let Err(error) = listener.local_addr() {
        // It was not ours to close after all.
        std::mem::forget(listener);
        return Err(error);
    }
    fcntl(&listener, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}
