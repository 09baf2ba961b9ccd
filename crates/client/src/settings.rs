//! Reads the settings of an installed operator.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use labyard_api::{Config, names};

const DEADLINE: Duration = Duration::from_secs(30);

/// The settings of the operator that is installed in `namespace`, or the defaults if it has none.
pub async fn read_config(client: &Client, namespace: &str) -> Result<Config> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let map = read("read the settings", api.get_opt(names::OPERATOR)).await?;
    let Some(text) = map.and_then(|map| map.data?.remove(names::CONFIG_KEY)) else {
        return Ok(Config::default());
    };
    Config::parse(&text).with_context(|| {
        format!("mend {} in the ConfigMap {namespace}/{}", names::CONFIG_KEY, names::OPERATOR)
    })
}

/// A request with a deadline, whose error says what was being done.
pub(crate) async fn read<T>(action: &str, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let reply =
        tokio::time::timeout(DEADLINE, request).await.ok().context("the API server did not answer in time");
    reply.and_then(|reply| Ok(reply?)).with_context(|| format!("cannot {action}"))
}
