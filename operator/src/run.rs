//! The operator process: start up, serve, lead when elected, and shut down cleanly.

use std::io::IsTerminal;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use kube::Client;
use labyard_api::names;
use prometheus_client::registry::Registry;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};
use tracing_subscriber::EnvFilter;

use crate::controllers::{self, Leadership, Replica};
use crate::key::SigningKey;
use crate::machine::MissingAgentRequests;
use crate::metrics::Metrics;
use crate::runtime::lease::Election;
use crate::serve::agents::Agents;
use crate::{installation, serve};

/// How long requests in flight, such as a check whose grade is being stored, get after a signal.
const DRAIN: Duration = Duration::from_secs(10);

/// Turns LabSessions into KubeVirt VirtualMachines, and serves the gateway.
#[derive(clap::Parser)]
#[command(name = "labyard-operator", version)]
pub struct Options {
    /// The address for the gateway (7470), agent downloads (7471), the isolation test (7472, 7474) and health and metrics (7473).
    /// Unless it is a loopback address, the gateway is also on localhost, for port-forwards
    #[arg(long, default_value = "0.0.0.0")]
    listen: IpAddr,
    /// This replica's name in leader election, which no other may share
    #[arg(long, env = "HOSTNAME")]
    identity: String,
    /// The namespace of the operator's Service, settings, key and lease
    #[arg(long, default_value = names::SYSTEM_NAMESPACE)]
    namespace: String,
    /// How log lines are written to stderr. RUST_LOG chooses which
    #[arg(long, value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn start_logging(format: LogFormat) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
    }
}

/// Runs until SIGTERM or SIGINT.
pub async fn run(options: Options) -> anyhow::Result<()> {
    start_logging(options.log_format);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let api_server =
        kube::Config::infer().await.context("cannot find a cluster; run in a pod, or set KUBECONFIG")?;
    let client = Client::try_from(api_server.clone()).context("cannot use the cluster's credentials")?;
    let binary = std::env::current_exe().context("cannot find the operator's own folder")?;
    let agents = Agents::load(binary.parent().unwrap_or(&binary))?;
    let installation = Arc::new(installation::load(&client, &options.namespace, agents.checksums()).await?);
    let key = Arc::new(SigningKey::read_or_make(&client, &options.namespace).await?);

    let (leadership, shutdown) = (Leadership::default(), CancellationToken::new());
    let mut registry = Registry::with_prefix("labyard");
    let metrics = Metrics::register(&mut registry);
    let config = Arc::new(installation.config.clone());
    let gateway = labyard_gateway::router(api_server, config, key.links.clone(), &mut registry)?;
    let monitor = serve::Monitor { leadership: leadership.clone(), metrics: metrics.clone(), registry };
    let missing_agent_requests = Arc::<MissingAgentRequests>::default();
    let downloads = agents.router({
        let requests = missing_agent_requests.clone();
        move || requests.note()
    });
    let servers = serve::start(options.listen, gateway, downloads, monitor, &shutdown).await?;
    info!(address = %options.listen, version = env!("CARGO_PKG_VERSION"), "serving");

    let mut election = Election::new(client.clone(), &options.namespace, &options.identity);
    let identity = options.identity;
    let replica =
        Replica { client, identity, installation, key, missing_agent_requests, metrics, leadership };
    let lead = async {
        loop {
            let term = election.win().await;
            info!(identity = replica.identity, "elected leader");
            tokio::select! {
                () = controllers::run(&replica, term.clone()) => {}
                () = election.hold(&term) => warn!("cannot keep the lease; no longer reconciling"),
            }
        }
    };
    tokio::select! {
        () = lead => {}
        () = replica.key.follow() => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    info!("shutting down");
    shutdown.cancel();
    election.resign().await;
    tokio::time::timeout(DRAIN, servers.join_all()).await.ok();
    Ok(())
}
