//! `local up`: brings every part to run, and leaves alone those that already do.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use labyard_api::{Config, Lab, names};
use serde_json::json;

use crate::control::{self, Credentials, Programs, supervise};
use crate::kubevirt::webhook;
use crate::node::{self, Backend};
use crate::process::{Daemon, Process};
use crate::progress::step;
use crate::{Cluster, NodeKind, Paths, files, offline, overlay, sandbox, simulated, tools, vm};

/// What is not given stays as the last run left it.
#[derive(Debug, Default)]
pub struct UpOptions {
    pub node: Option<NodeKind>,
    pub offline: bool,
    pub boot_time: Option<Duration>,
    /// The default machine's image: a name, or an OCI layout's folder.
    pub image: Option<String>,
    /// A file of changes to the operator's configuration.
    pub config: Option<PathBuf>,
    /// To install in the namespace `default`.
    pub labs: Vec<Lab>,
}

pub async fn up(paths: &Paths, options: UpOptions) -> Result<Cluster> {
    let overlay = options.config.as_deref().map(overlay::read).transpose()?;
    (fs::DirBuilder::new().recursive(true).mode(0o700).create(&paths.home)).with_context(|| {
        format!("cannot make {}; set LABYARD_HOME to a folder of yours", paths.home.display())
    })?;
    let _lock = files::lock(&paths.home.join("lock")).await?;
    let mut cluster = match Cluster::load(paths)? {
        Some(cluster) => cluster,
        None => Cluster::new(paths.clone(), options.node.unwrap_or_default())?,
    };
    let running = Process::find(paths, control::ETCD).or(Process::find(paths, node::PROCESS)).is_some();
    if let Some(node) = options.node.filter(|node| running && *node != cluster.node) {
        bail!(
            "the cluster in {} has a {} node. For a {node} node, run `labyard local down` first or set another LABYARD_HOME",
            paths.home.display(),
            cluster.node
        );
    }
    cluster.node = options.node.unwrap_or(cluster.node);
    cluster.boot_time = options.boot_time.unwrap_or(cluster.boot_time);
    if let Some(source) = &options.image {
        cluster.image = Some(crate::image::resolve(paths, source).await?);
    }
    cluster.overlay = overlay.unwrap_or(cluster.overlay);
    // Sessions keep the releases that they started with, so one lost probe must not change a running cluster's.
    cluster.offline = options.offline
        || if running {
            cluster.offline
        } else {
            offline::is_cut_off(cluster.node, &cluster.overlay).await?
        };
    cluster.save()?;
    match cluster.node {
        NodeKind::Vm => start::<vm::Qemu>(&mut cluster, &options.labs).await?,
        NodeKind::Sandbox => start::<sandbox::Sandbox>(&mut cluster, &options.labs).await?,
        NodeKind::Simulated => start::<simulated::Simulator>(&mut cluster, &options.labs).await?,
    }
    Ok(cluster)
}

/// Runs one of the processes that [`up`] starts as `labyard local serve NAME`.
pub async fn serve(paths: &Paths, process: &str) -> Result<()> {
    let filter = tracing_subscriber::EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into());
    tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false).with_writer(std::io::stderr).init();
    let cluster = Cluster::load(paths)?.context("there is no local cluster; run `labyard local up`")?;
    match (process, cluster.node) {
        (webhook::PROCESS, _) => webhook::serve(&cluster).await,
        (node::PROCESS, NodeKind::Vm) => node::run::<vm::Qemu>(cluster).await,
        (node::PROCESS, NodeKind::Sandbox) => node::run::<sandbox::Sandbox>(cluster).await,
        (node::PROCESS, NodeKind::Simulated) => node::run::<simulated::Simulator>(cluster).await,
        _ => bail!("the local cluster has no process {process:?} of its own"),
    }
}

async fn start<B: Backend>(cluster: &mut Cluster, labs: &[Lab]) -> Result<()> {
    for binary in ["labyard-operator", "labyard-agent"] {
        tools::sibling(binary)?;
    }
    let grading = labyard_protocol::PORT;
    std::net::TcpListener::bind((cluster.host_ip(), grading)).with_context(|| {
        format!(
            "guests need port {grading} on loopback addresses; make what has it listen on 127.0.0.1 alone"
        )
    })?;
    let programs = Programs::find(&cluster.paths, cluster.offline).await?;
    let mut config = Config::default();
    let prepared = B::prepare(cluster, &mut config).await?;
    let mut config = overlay::apply(&config, &cluster.overlay)?;
    config.machine.image = cluster.image.clone().or(config.machine.image);
    let preview_port = match cluster.preview_port {
        Some(port) if Process::find(&cluster.paths, "operator").is_some() => port,
        _ => cluster.free_preview_port()?,
    };
    cluster.preview_port = Some(preview_port);
    // A public URL is for browsers on other machines, whose localhost is not this one.
    if cluster.overlay["previews"].is_null() && config.links.public_url.is_none() {
        config.previews.domain = Some(format!("localhost:{preview_port}").parse()?);
    }
    B::fetch(cluster, &config.machine_for(None, None).image).await?;
    let settings = serde_json::to_string(&prepared.settings)?;
    files::write(&cluster.paths.node_settings(), &settings)?;

    let credentials = Credentials::of(cluster)?;
    credentials.write_kubeconfig(&cluster.paths.kubeconfig(), &credentials.admin_token()?, "default")?;
    let etcd = control::etcd(cluster, &programs, &credentials)?;
    let api_server = control::api_server(cluster, &programs, &credentials)?;
    // The controller manager comes after the CRDs, which its garbage collector would otherwise find late.
    let mut rest = vec![control::controller_manager(cluster, &programs), own(cluster, webhook::PROCESS, "")?];
    rest.extend(prepared.daemons);
    rest.push(own(cluster, node::PROCESS, &format!("{} {settings}", cluster.node))?);
    let names = [&etcd, &api_server].into_iter().chain(&rest).map(|daemon| daemon.name.clone());
    cluster.processes = names.chain(["operator".into()]).collect();
    cluster.substitutes = prepared.substitutes;
    cluster.save()?;

    let (cluster, paths) = (&*cluster, &cluster.paths);
    step("Starting etcd and the API server", async {
        supervise(paths, &etcd, async || true).await?;
        let client = control::client(paths).await?;
        let ready = async || {
            let Ok(request) = http::Request::get("/readyz").body(Vec::new()) else { return false };
            client.send(request.map(Into::into)).await.is_ok_and(|response| response.status().is_success())
        };
        supervise(paths, &api_server, ready).await
    })
    .await?;
    step("Installing the manifests and labs", async {
        control::install(cluster, &credentials).await?;
        let mut labs: Vec<_> = labs.iter().map(|lab| json!(lab)).collect();
        labs.iter_mut().for_each(|lab| lab["metadata"]["namespace"] = json!("default"));
        if labs.is_empty() { Ok(()) } else { control::apply(cluster, &labs).await }
    })
    .await?;
    step(&format!("Starting the {} node and the operator", cluster.node), async {
        for daemon in &rest {
            supervise(paths, daemon, async || true).await?;
        }
        let operator = control::operator(cluster, &credentials, &config).await?;
        let url = format!("http://{}:{}/readyz", cluster.operator_ip(), names::HEALTH_PORT);
        let http = tools::http().no_proxy().build()?;
        let ready = async || http.get(&url).send().await.is_ok_and(|response| response.status().is_success());
        supervise(paths, &operator, ready).await
    })
    .await
}

/// A process that is this same binary.
fn own(cluster: &Cluster, name: &str, inputs: &str) -> Result<Daemon> {
    let daemon = Daemon::new(name, std::env::current_exe()?)
        .args(["local", "serve", name])
        .env("LABYARD_HOME", &cluster.paths.home)
        .env("LABYARD_CACHE", &cluster.paths.cache);
    Ok(Daemon { listens: Some(cluster.address(name)?), inputs: inputs.into(), ..daemon })
}
