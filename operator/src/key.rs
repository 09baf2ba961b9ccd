//! The installation's key, from which agents' tokens and the signatures of links are derived.
//!
//! Every replica must use the same one, so each follows the Secret. A replica that finds the Secret missing at its
//! start makes a new key. A running one never puts its own back, since deleting the Secret is how a key is revoked.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, anyhow};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kube::{Api, Client};
use labyard_api::names::{self, KEY_REPLACED_AT, KEY_SECRET};
use labyard_gateway::LinkKey;
use labyard_machine::Key;
use parking_lot::RwLock;
use sha2::Sha256;
use tracing::warn;

use crate::runtime::api::{call, post_params};

const FIELD: &str = "key";
const KEY_BYTES: usize = 32;
/// The operator may read its namespace's Secrets by name, but not watch them.
const POLL: Duration = Duration::from_secs(2);

pub struct SigningKey {
    api: Api<Secret>,
    current: RwLock<Hmac<Sha256>>,
    /// Shared with the gateway.
    pub links: LinkKey,
}

impl SigningKey {
    pub async fn read_or_make(client: &Client, namespace: &str) -> anyhow::Result<Self> {
        let api = Api::<Secret>::namespaced(client.clone(), namespace);
        if call("read the key", api.get_opt(KEY_SECRET)).await?.is_none() {
            // The lease shows that an operator has run here before, and so that there was an earlier key.
            let leases = Api::<Lease>::namespaced(client.clone(), namespace);
            let is_replacement = call("read the lease", leases.get_opt(names::OPERATOR)).await?.is_some();
            match call("store the key", api.create(&post_params(), &new_secret(is_replacement)?)).await {
                // In a conflict, another replica was quicker.
                Err(error) if !error.is_conflict() => return Err(error.into()),
                Ok(_) if is_replacement => {
                    warn!("the key was missing; made a new one, so earlier links no longer work")
                }
                _ => {}
            }
        }
        Self::read(api, namespace).await
    }

    /// For a replica that may not make the key.
    pub async fn wait_for(client: &Client, namespace: &str) -> anyhow::Result<Self> {
        let api = Api::<Secret>::namespaced(client.clone(), namespace);
        while call("read the key", api.get_opt(KEY_SECRET)).await?.is_none() {
            warn!("waiting for the operator to make the Secret {namespace}/{KEY_SECRET}");
            tokio::time::sleep(POLL).await;
        }
        Self::read(api, namespace).await
    }

    async fn read(api: Api<Secret>, namespace: &str) -> anyhow::Result<Self> {
        let key = key_in(call("read the key", api.get(KEY_SECRET)).await?).with_context(|| {
            format!("the Secret {namespace}/{KEY_SECRET} needs {KEY_BYTES} bytes under `{FIELD}`; delete it to get a new one")
        })?;
        Ok(Self { api, links: LinkKey::new(link_secret(&key)), current: RwLock::new(key) })
    }

    /// Takes up any other key that is stored, for as long as the future is polled.
    pub async fn follow(&self) {
        loop {
            tokio::time::sleep(POLL).await;
            let stored =
                call("read the key", self.api.get_opt(KEY_SECRET)).await.ok().flatten().and_then(key_in);
            if let Some(key) = stored.filter(|key| link_secret(key) != link_secret(&self.current.read())) {
                warn!(
                    "the key has been replaced; links that were signed with the earlier one no longer work"
                );
                self.links.replace(link_secret(&key));
                *self.current.write() = key;
            }
        }
    }

    /// Derived, not drawn, so that a deleted Secret is restored with the token that its guest already has.
    pub fn token(&self, vm: &Key) -> String {
        hex::encode(self.current.read().clone().chain_update(format!("agent {vm}")).finalize().into_bytes())
    }
}

/// Derived, so that a link's signature says nothing about any agent's token.
fn link_secret(key: &Hmac<Sha256>) -> [u8; 32] {
    key.clone().chain_update("links").finalize().into_bytes().into()
}

fn key_in(secret: Secret) -> Option<Hmac<Sha256>> {
    let ByteString(key) = secret.data?.remove(FIELD).filter(|key| key.0.len() >= KEY_BYTES)?;
    Hmac::new_from_slice(&key).ok()
}

fn new_secret(is_replacement: bool) -> anyhow::Result<Secret> {
    let mut key = vec![0; KEY_BYTES];
    getrandom::fill(&mut key).map_err(|error| anyhow!("cannot draw a key: {error}"))?;
    let replaced_at = BTreeMap::from([(KEY_REPLACED_AT.into(), format!("{:.0}", Timestamp::now()))]);
    Ok(Secret {
        metadata: ObjectMeta {
            name: Some(KEY_SECRET.into()),
            annotations: is_replacement.then_some(replaced_at),
            ..ObjectMeta::default()
        },
        data: Some(BTreeMap::from([(FIELD.into(), ByteString(key))])),
        immutable: Some(true),
        ..Secret::default()
    })
}
