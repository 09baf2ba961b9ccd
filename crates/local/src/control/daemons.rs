//! The control plane's command lines, and how any [`Daemon`] is brought to run.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use sha2::{Digest, Sha256};

use super::{Credentials, Programs};
use crate::process::{self, Daemon, Process};
use crate::{Cluster, Paths, files, tools};

pub const ETCD: &str = "etcd";
pub const API_SERVER: &str = "kube-apiserver";

const START_DEADLINE: Duration = Duration::from_secs(180);

pub fn etcd(cluster: &Cluster, programs: &Programs, credentials: &Credentials) -> Result<Daemon> {
    let (clients, peers) = (cluster.address(ETCD)?, cluster.address("etcd-peers")?);
    let mut daemon = Daemon::new(ETCD, &programs.etcd).env("ETCD_UNSUPPORTED_ARCH", tools::ARCH).args([
        flag("data-dir", &cluster.paths.home.join("etcd")),
        format!("--listen-client-urls=https://{clients}"),
        format!("--advertise-client-urls=https://{clients}"),
        format!("--listen-peer-urls=https://{peers}"),
        format!("--initial-advertise-peer-urls=https://{peers}"),
        format!("--initial-cluster=default=https://{peers}"),
        format!("--quota-backend-bytes={}", 8_u64 << 30),
        "--logger=zap".into(),
        "--log-level=warn".into(),
    ]);
    for side in ["", "peer-"] {
        daemon = daemon.args([
            format!("--{side}client-cert-auth"),
            flag(&format!("{side}trusted-ca-file"), &credentials.authority()),
            flag(&format!("{side}cert-file"), &credentials.certificate()),
            flag(&format!("{side}key-file"), &credentials.key()),
        ]);
    }
    Ok(Daemon { listens: Some(clients), ..daemon })
}

pub fn api_server(cluster: &Cluster, programs: &Programs, credentials: &Credentials) -> Result<Daemon> {
    let address = cluster.address(API_SERVER)?;
    let daemon = Daemon::new(API_SERVER, &programs.api_server)
        .args([
            format!("--bind-address={}", address.ip()),
            format!("--advertise-address={}", address.ip()),
            format!("--secure-port={}", address.port()),
            format!("--etcd-servers=https://{}", cluster.address(ETCD)?),
            format!("--service-cluster-ip-range={}", cluster.services),
            flag("etcd-cafile", &credentials.authority()),
            flag("etcd-certfile", &credentials.certificate()),
            flag("etcd-keyfile", &credentials.key()),
            flag("tls-cert-file", &credentials.certificate()),
            flag("tls-private-key-file", &credentials.key()),
            flag("token-auth-file", &credentials.tokens()),
            flag("service-account-key-file", &credentials.verifying_key()),
            flag("service-account-signing-key-file", &credentials.signing_key()),
        ])
        .args([
            "--service-account-issuer=https://kubernetes.default.svc",
            "--authorization-mode=RBAC",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            // No pod ever runs, so none needs a token.
            "--disable-admission-plugins=ServiceAccount",
            // Endpoints may not hold a loopback address.
            "--endpoint-reconciler-type=none",
            "--profiling=false",
        ]);
    Ok(Daemon { listens: Some(address), ..daemon })
}

pub fn controller_manager(cluster: &Cluster, programs: &Programs) -> Daemon {
    Daemon::new("kube-controller-manager", &programs.controller_manager)
        .args([flag("kubeconfig", &cluster.paths.kubeconfig())])
        .args([
            "--controllers=garbagecollector,namespace,serviceaccount,resourcequota,clusterrole-aggregation",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        ])
}

fn flag(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}

/// Leaves a daemon alone if it runs as described, and otherwise starts it anew.
/// Returns once it listens and `healthy` agrees.
pub async fn supervise(paths: &Paths, daemon: &Daemon, healthy: impl AsyncFn() -> bool) -> Result<()> {
    let Daemon { name, program, args, env, inputs, listens } = daemon;
    let description = format!("{:?}", (files::stamp(program), args, env, inputs));
    let fingerprint = hex::encode(Sha256::digest(description));
    let (record, log) = (paths.home.join("run").join(name), paths.log(name));
    let unchanged = std::fs::read_to_string(&record).is_ok_and(|recorded| recorded == fingerprint);
    let process = match Process::find(paths, name).filter(|_| unchanged) {
        Some(process) => process,
        None => {
            process::stop(paths, Duration::from_secs(3), |process| process == name).await?;
            files::write(&record, fingerprint)?;
            let mut command = Command::new(program);
            command.args(args).envs(env.iter().cloned()).current_dir(&paths.home);
            Process::spawn(paths, name, &mut command, &log)?
        }
    };

    let started = Instant::now();
    let answers = async || match listens {
        Some(address) if tokio::net::TcpStream::connect(address).await.is_err() => false,
        _ => healthy().await,
    };
    while tokio::time::timeout(Duration::from_secs(10), answers()).await != Ok(true) {
        let problem = match () {
            () if !process.is_alive() => "has ended",
            () if started.elapsed() > START_DEADLINE => "does not become ready",
            () => {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        bail!("{name} {problem}. The end of {}:\n{}", log.display(), files::tail(&log, 15));
    }
    Ok(())
}
