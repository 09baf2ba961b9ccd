//! What is fixed for one installation: its settings, its address, its agents and its key.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, bail};
use hmac::{Hmac, KeyInit, Mac};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use kube::api::ObjectMeta;
use kube::{Api, Client};
use labyard_api::{Config, names};
use labyard_cloud_init::{Architecture, Download};
use sha2::Sha256;

use crate::runtime::Key;
use crate::runtime::api::{call, post_params};

const KEY_SECRET: &str = "labyard-key";
const KEY_FIELD: &str = "key";

pub struct Site {
    pub config: Config,
    /// The operator's own namespace.
    pub namespace: String,
    /// The operator as guests see it.
    address: IpAddr,
    /// The SHA-256 of the agent for each architecture.
    agents: BTreeMap<Architecture, String>,
    /// Without a key there is no cluster, and tokens are placeholders.
    key: Option<Hmac<Sha256>>,
}

impl Site {
    pub async fn load(
        client: &Client,
        namespace: &str,
        agents: BTreeMap<Architecture, String>,
    ) -> anyhow::Result<Self> {
        let config = read_config(client, namespace).await?;
        let address = match config.advertise_address {
            Some(address) => address,
            None => service_address(client, namespace).await?,
        };
        let key = Hmac::new_from_slice(&read_or_make_key(client, namespace).await?)?;
        Ok(Self { config, namespace: namespace.to_owned(), address, agents, key: Some(key) })
    }

    /// A site to render for without a cluster. Its address is from the range kept for documentation.
    pub fn placeholder(config: Config, namespace: &str) -> Self {
        Self {
            address: config.advertise_address.unwrap_or(Ipv4Addr::new(192, 0, 2, 1).into()),
            config,
            namespace: namespace.to_owned(),
            agents: BTreeMap::from([(Architecture::HOST, "0".repeat(64))]),
            key: None,
        }
    }

    /// Derived, not drawn, so that a deleted Secret is restored with the token that its guest already has.
    pub fn token(&self, vm: &Key) -> String {
        let Some(key) = self.key.clone() else { return "set-by-the-operator".to_owned() };
        hex::encode(key.chain_update(format!("agent {vm}")).finalize().into_bytes())
    }

    /// Derived, so that a link's signature says nothing about any agent's token.
    pub fn link_key(&self) -> anyhow::Result<labyard_gateway::LinkKey> {
        let key = self.key.clone().context("links cannot be signed without a cluster")?;
        Ok(labyard_gateway::LinkKey::new(key.chain_update("links").finalize().into_bytes().into()))
    }

    pub fn canary(&self) -> SocketAddr {
        SocketAddr::new(self.address, names::CANARY_PORT)
    }

    pub fn agent_downloads(&self) -> BTreeMap<Architecture, Download> {
        let host = SocketAddr::new(self.address, names::DOWNLOAD_PORT);
        let download = |sha256: &String| Download {
            url: format!("http://{host}/agent/{sha256}"),
            sha256: sha256.clone(),
        };
        self.agents.iter().map(|(architecture, sha256)| (*architecture, download(sha256))).collect()
    }
}

/// The settings of the operator that is installed in `namespace`, or the defaults if it has none.
pub async fn read_config(client: &Client, namespace: &str) -> anyhow::Result<Config> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let map = call("read the settings", api.get_opt(names::OPERATOR)).await?;
    let Some(text) = map.and_then(|map| map.data?.remove(names::CONFIG_KEY)) else {
        return Ok(Config::default());
    };
    Config::parse(&text).with_context(|| {
        format!("mend {} in the ConfigMap {namespace}/{}", names::CONFIG_KEY, names::OPERATOR)
    })
}

async fn service_address(client: &Client, namespace: &str) -> anyhow::Result<IpAddr> {
    let api = Api::<Service>::namespaced(client.clone(), namespace);
    let service = call("read the operator's Service", api.get_opt(names::OPERATOR)).await?;
    service.and_then(|service| service.spec?.cluster_ip?.parse().ok()).with_context(|| {
        format!(
            "guests need the Service {namespace}/{} to have a ClusterIP; or set advertiseAddress",
            names::OPERATOR
        )
    })
}

async fn read_or_make_key(client: &Client, namespace: &str) -> anyhow::Result<Vec<u8>> {
    let api = Api::<Secret>::namespaced(client.clone(), namespace);
    if call("read the key", api.get_opt(KEY_SECRET)).await?.is_none() {
        let mut key = vec![0; 32];
        getrandom::fill(&mut key).map_err(|error| anyhow::anyhow!("cannot draw a key: {error}"))?;
        let secret = Secret {
            metadata: ObjectMeta { name: Some(KEY_SECRET.into()), ..ObjectMeta::default() },
            data: Some(BTreeMap::from([(KEY_FIELD.into(), ByteString(key))])),
            immutable: Some(true),
            ..Secret::default()
        };
        match call("store the key", api.create(&post_params(), &secret)).await {
            // Another replica was quicker.
            Err(error) if !error.is_conflict() => return Err(error.into()),
            _ => {}
        }
    }
    match call("read the key", api.get(KEY_SECRET)).await?.data.unwrap_or_default().remove(KEY_FIELD) {
        Some(ByteString(key)) if key.len() >= 32 => Ok(key),
        _ => bail!(
            "the Secret {namespace}/{KEY_SECRET} needs 32 bytes under `{KEY_FIELD}`; delete it to get a new one"
        ),
    }
}
