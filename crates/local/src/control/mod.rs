//! The real parts of the cluster: etcd, kube-apiserver, kube-controller-manager and the operator.

mod credentials;
mod daemons;
mod manifests;
mod programs;
mod tls;

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};

pub use credentials::Credentials;
pub use daemons::{API_SERVER, ETCD, api_server, controller_manager, etcd, supervise};
pub use manifests::{apply, install, operator, operator_pod};
pub use programs::Programs;
pub use tls::TlsListener;

use crate::Paths;

/// An administrator's client.
pub async fn client(paths: &Paths) -> Result<kube::Client> {
    let kubeconfig = Kubeconfig::read_from(paths.kubeconfig()).context("cannot read the local kubeconfig")?;
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    Ok(config.try_into()?)
}
