//! Reads what is fixed while the operator runs: its settings and its address.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Service;
use kube::{Api, Client};
use labyard_api::names;
use labyard_cloud_init::Architecture;
use labyard_machine::Installation;

use crate::runtime::api::call;

pub async fn load(
    client: &Client,
    namespace: &str,
    agents: BTreeMap<Architecture, String>,
) -> anyhow::Result<Installation> {
    let config = labyard_client::read_config(client, namespace).await?;
    let address = match config.advertise_address {
        Some(address) => address,
        None => service_address(client, namespace).await?,
    };
    Ok(Installation { config, namespace: namespace.to_owned(), address, agents })
}

async fn service_address(client: &Client, namespace: &str) -> anyhow::Result<IpAddr> {
    let api = Api::<Service>::namespaced(client.clone(), namespace);
    let service = call("read the operator's Service", api.get_opt(names::OPERATOR)).await?;
    let spec = service.and_then(|service| service.spec).unwrap_or_default();
    let name = format!("the Service {namespace}/{}", names::OPERATOR);
    let address = spec.cluster_ip.and_then(|address| address.parse().ok());
    let address = address
        .with_context(|| format!("guests need {name} to have a ClusterIP; or set advertiseAddress"))?;
    // A guest that cannot reach this port looks as if a policy were stopping it.
    ensure!(
        spec.ports.iter().flatten().any(|port| port.port == i32::from(names::CONTROL_PORT)),
        "the isolation test needs {name} to have the port {}; install this version's chart or manifests",
        names::CONTROL_PORT
    );
    Ok(address)
}
