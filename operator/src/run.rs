//! The operator process: start up, serve, lead when elected, and shut down cleanly.

use std::io::IsTerminal;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use kube::Client;
use labyard_api::{Config, names};
use labyard_gateway::{Shutdown, router_with_shutdown};
use prometheus_client::registry::Registry;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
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

/// How long requests other than checks get after a signal.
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
    /// Serve only the gateway, health and metrics, beside replicas that run the controllers
    #[arg(long)]
    gateway_only: bool,
    /// Also serve the gateway on this port of localhost, where browsers look for previews at *.localhost
    #[arg(long, value_name = "PORT")]
    localhost_port: Option<u16>,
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

/// Runs until SIGTERM or SIGINT, and then until the checks under way have finished.
pub async fn run(options: Options) -> anyhow::Result<()> {
    start_logging(options.log_format);
    let mut signals = Signals([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]);
    let api_server =
        kube::Config::infer().await.context("cannot find a cluster; run in a pod, or set KUBECONFIG")?;
    let servers = match options.gateway_only {
        true => run_gateway(&options, api_server, &mut signals).await?,
        false => Some(run_operator(&options, api_server, &mut signals).await?),
    };
    if let Some(servers) = servers {
        tokio::select! {
            () = servers.drain() => {}
            () = signals.next() => warn!("signalled again; not waiting for requests and checks"),
        }
    }
    Ok(())
}

/// Serves, and reconciles when elected, until a signal.
async fn run_operator(
    options: &Options,
    api_server: kube::Config,
    signals: &mut Signals,
) -> anyhow::Result<Servers> {
    let client = connect(&api_server)?;
    let binary = std::env::current_exe().context("cannot find the operator's own folder")?;
    let agents = Agents::load(binary.parent().unwrap_or(&binary))?;
    let installation = Arc::new(installation::load(&client, &options.namespace, agents.checksums()).await?);
    let key = Arc::new(SigningKey::read_or_make(&client, &options.namespace).await?);
    let missing_agent_requests = Arc::<MissingAgentRequests>::default();
    let downloads = agents.router({
        let requests = missing_agent_requests.clone();
        move || requests.note()
    });
    let servers = Servers::start(options, api_server, installation.config.clone(), &key, Some(downloads))?;

    let mut election = Election::new(client.clone(), &options.namespace, &options.identity);
    let replica = Replica {
        client,
        identity: options.identity.clone(),
        installation,
        key,
        missing_agent_requests,
        metrics: servers.metrics.clone(),
        leadership: servers.leadership.clone(),
    };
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
        () = signals.next() => {}
    }
    servers.stop();
    election.resign().await;
    Ok(servers)
}

/// Serves until a signal. `None` if that came while there was no key yet.
async fn run_gateway(
    options: &Options,
    api_server: kube::Config,
    signals: &mut Signals,
) -> anyhow::Result<Option<Servers>> {
    let client = connect(&api_server)?;
    let config = labyard_client::read_config(&client, &options.namespace).await?;
    let key = tokio::select! {
        key = SigningKey::wait_for(&client, &options.namespace) => key?,
        () = signals.next() => return Ok(None),
    };
    let servers = Servers::start(options, api_server, config, &key, None)?;
    tokio::select! {
        () = key.follow() => {}
        () = signals.next() => {}
    }
    servers.stop();
    Ok(Some(servers))
}

fn connect(api_server: &kube::Config) -> anyhow::Result<Client> {
    Client::try_from(api_server.clone()).context("cannot use the cluster's credentials")
}

struct Signals([Signal; 2]);

impl Signals {
    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

/// The listening ports, and what the health port reports on.
struct Servers {
    tasks: JoinSet<()>,
    listening: CancellationToken,
    gateway: Shutdown,
    leadership: Leadership,
    metrics: Metrics,
}

impl Servers {
    fn start(
        options: &Options,
        api_server: kube::Config,
        config: Config,
        key: &SigningKey,
        downloads: Option<Router>,
    ) -> anyhow::Result<Self> {
        let (leadership, listening, gateway) =
            (Leadership::default(), CancellationToken::new(), Shutdown::default());
        let mut registry = Registry::with_prefix("labyard");
        let metrics = Metrics::register(&mut registry);
        let routes = router_with_shutdown(
            api_server,
            config.into(),
            key.links.clone(),
            &mut registry,
            gateway.clone(),
        )?;
        let monitor = serve::Monitor { leadership: leadership.clone(), metrics: metrics.clone(), registry };
        let tasks =
            serve::start(options.listen, options.localhost_port, routes, downloads, monitor, &listening)?;
        info!(address = %options.listen, version = env!("CARGO_PKG_VERSION"), "serving");
        Ok(Self { tasks, listening, gateway, leadership, metrics })
    }

    fn stop(&self) {
        info!("shutting down");
        self.listening.cancel();
        self.gateway.begin();
    }

    /// Waits for the checks under way, each of which has a timeout of its own, and briefly for other requests.
    async fn drain(mut self) {
        self.gateway.checks_finished().await;
        let answered = async { while self.tasks.join_next().await.is_some() {} };
        tokio::time::timeout(DRAIN, answered).await.ok();
        // A request that had begun may have started one more.
        self.gateway.checks_finished().await;
    }
}
