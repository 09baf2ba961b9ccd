//! The bearer token for the gateway: the kubeconfig's own, or else one minted for the instructor's account.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::PostParams;
use labyard_api::names::INSTRUCTOR;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tokio::sync::Mutex;

use crate::cluster::Cluster;

/// The shortest that Kubernetes allows.
const LIFETIME: Duration = Duration::from_secs(600);

pub struct Tokens {
    cluster: Cluster,
    minted: Mutex<Option<(SecretString, Instant)>>,
}

impl Tokens {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, minted: Mutex::new(None) }
    }

    pub async fn current(&self) -> Result<String> {
        let user = &self.cluster.config.auth_info;
        // The gateway would see the token's owner, not the user whom the kubeconfig impersonates.
        if user.impersonate.is_none() {
            if let Some(token) = &user.token {
                return Ok(token.expose_secret().to_owned());
            }
            if let Some(file) = &user.token_file {
                let token =
                    std::fs::read_to_string(file).with_context(|| format!("cannot read the token {file}"))?;
                return Ok(token.trim().to_owned());
            }
        }
        let mut minted = self.minted.lock().await;
        let fresh = minted.take().filter(|(_, since)| since.elapsed() < LIFETIME / 2);
        let fresh = match fresh {
            Some(fresh) => fresh,
            None => (self.mint().await?, Instant::now()),
        };
        Ok(minted.insert(fresh).0.expose_secret().to_owned())
    }

    async fn mint(&self) -> Result<SecretString> {
        let namespace = &self.cluster.namespace;
        let request: TokenRequest = serde_json::from_value(
            json!({"spec": {"audiences": [], "expirationSeconds": LIFETIME.as_secs()}}),
        )?;
        let accounts = self.cluster.api::<ServiceAccount>();
        let reply = self.cluster.call(async {
            match accounts.create_token_request(INSTRUCTOR, &PostParams::default(), &request).await {
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
                reply => reply.map(Some),
            }
        });
        let reply =
            reply.await.context("your kubeconfig has no token for the gateway, and none could be minted")?;
        let Some(reply) = reply else {
            bail!(
                "your kubeconfig has no token for the gateway, and namespace {namespace} has no account to mint one \
                 for. Create it with:\n  kubectl -n {namespace} create serviceaccount {INSTRUCTOR}\n  kubectl -n \
                 {namespace} create rolebinding {INSTRUCTOR} --clusterrole={INSTRUCTOR} --serviceaccount={namespace}:{INSTRUCTOR}"
            );
        };
        Ok(reply.status.map(|status| status.token).context("the cluster minted no token")?.into())
    }
}
