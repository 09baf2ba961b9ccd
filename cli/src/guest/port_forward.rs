//! `labyard port-forward`: local ports that lead to a guest's.
//!
//! Each connection has a WebSocket of its own, so whatever goes wrong fails that connection and not the command.

mod listen;
mod relay;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use futures::{Stream, StreamExt, stream};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};

use self::listen::{Address, Mapping};
use crate::gateway::{Gateway, Target};
use crate::options::{Options, object_name};
use crate::output;
use crate::session::machines::Choice;

/// Further ones wait to be accepted. Each takes up to four descriptors, and the usual limit is 1024.
const CONNECTIONS: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    /// The session
    #[arg(value_parser = object_name)]
    name: String,
    /// A TCP port of the machine's localhost. 8080:80 listens on 8080 here, and :80 on a free port
    #[arg(required = true, value_name = "[LOCAL:]PORT")]
    ports: Vec<Mapping>,
    /// Where to listen: localhost or IP addresses, with commas between them
    #[arg(long, value_delimiter = ',', default_value = "localhost")]
    address: Vec<Address>,
    #[command(flatten)]
    machine: Choice,
}

/// A local connection, and the ports that it joins.
struct Connection {
    stream: TcpStream,
    local_port: u16,
    port: u16,
}

pub async fn run(args: Args, options: &Options) -> Result<ExitCode> {
    let listeners = listen::bind_all(&args.ports, &args.address)?;
    let gateway = Gateway::from_options(options).await?;
    let target = args.machine.of(&args.name);
    // A wrong name or a missing right is better told now than at the first connection.
    gateway.ports(target).await?;

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut connections = stream::SelectAll::new();
    for (listener, port) in listeners {
        let address = listener.local_addr()?;
        if !address.ip().is_loopback() {
            output::warn(format!("whoever can reach {address} can use port {port}, with no sign-in"));
        }
        output::print(format!("Forwarding from {address} -> {port}"))?;
        connections.push(accept(listener, address.port(), port).boxed());
    }
    let forward = |connection| forward(&gateway, target, connection);
    tokio::select! {
        () = connections.for_each_concurrent(CONNECTIONS, forward) => {}
        _ = interrupt.recv() => {}
    }
    Ok(ExitCode::SUCCESS)
}

fn accept(listener: TcpListener, local_port: u16, port: u16) -> impl Stream<Item = Connection> {
    stream::unfold(listener, move |listener| async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => return Some((Connection { stream, local_port, port }, listener)),
                Err(error) => {
                    output::warn(format!("cannot accept a connection on port {local_port}: {error}"))
                }
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    })
}

async fn forward(
    gateway: &Gateway,
    target: Target<'_>,
    Connection { mut stream, local_port, port }: Connection,
) {
    output::note(format!("Handling connection for {local_port}"));
    let relayed = async {
        stream.set_nodelay(true)?;
        relay::relay(&mut stream, gateway.tunnel(target, port).await?).await
    };
    if let Err(error) = relayed.await {
        output::warn(format!("a connection to port {port} failed: {error:#}"));
        // After an orderly close, the client would take what it has for the whole.
        let _ = stream.set_zero_linger();
    }
}
