//! The bearer token for the gateway: the caller's own, or else one minted for the instructor's account.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use http::header::AUTHORIZATION;
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::PostParams;
use kube::client::ConfigExt;
use kube::client::middleware::AuthLayer;
use labyard_api::names::INSTRUCTOR;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tokio::sync::Mutex;
use tower::{BoxError, Layer, ServiceExt, service_fn};

use crate::cluster::Cluster;

/// The shortest that Kubernetes allows.
const LIFETIME: Duration = Duration::from_secs(600);

pub struct Tokens {
    cluster: Cluster,
    /// What signs requests to the API server. It reads token files, and runs exec plugins again as their tokens expire.
    own: Option<AuthLayer>,
    is_own_refused: AtomicBool,
    /// With its age by the wall clock, which runs on while a laptop sleeps.
    minted: Mutex<Option<(SecretString, SystemTime)>>,
}

impl Tokens {
    pub fn new(cluster: Cluster) -> Result<Self> {
        // The gateway would see the token's owner, not the user whom the kubeconfig impersonates.
        let own = match cluster.config.auth_info.impersonate {
            None => cluster.config.auth_layer().context("cannot use the kubeconfig's credentials")?,
            Some(_) => None,
        };
        Ok(Self { cluster, own, is_own_refused: AtomicBool::new(false), minted: Mutex::new(None) })
    }

    /// The token that the kubeconfig gives the API server, if it has one that the gateway has not refused.
    pub async fn own(&self) -> Result<Option<String>> {
        let Some(layer) = self.own.as_ref().filter(|_| !self.is_own_refused.load(Ordering::Relaxed)) else {
            return Ok(None);
        };
        // kube keeps its tokens to itself, so this has it sign a request that goes nowhere.
        let echo = service_fn(|request: http::Request<String>| {
            std::future::ready(Ok::<_, BoxError>(http::Response::new(
                request.headers().get(AUTHORIZATION).cloned(),
            )))
        });
        let signed = layer.layer(echo).oneshot(http::Request::new(String::new())).await;
        let header =
            signed.map_err(|error| anyhow!("cannot get the kubeconfig's token: {error}"))?.into_body();
        Ok(header.and_then(|header| Some(header.to_str().ok()?.strip_prefix("Bearer ")?.trim().to_owned())))
    }

    /// A token for a proxy before the API server, as Rancher's is, means nothing to the cluster itself.
    pub fn give_up_own(&self) {
        self.is_own_refused.store(true, Ordering::Relaxed);
    }

    pub async fn minted(&self) -> Result<String> {
        let mut minted = self.minted.lock().await;
        let fresh = minted.take().filter(|(_, since)| since.elapsed().is_ok_and(|age| age < LIFETIME / 2));
        let fresh = match fresh {
            Some(fresh) => fresh,
            None => {
                // A command that runs for hours may find the kubeconfig's token renewed at its next request.
                let retry_own = |_: &_| self.is_own_refused.store(false, Ordering::Relaxed);
                (self.mint().await.inspect_err(retry_own)?, SystemTime::now())
            }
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
        let lack = match self.is_own_refused.load(Ordering::Relaxed) {
            true => "the gateway does not accept your kubeconfig's token",
            false => "your kubeconfig has no token for the gateway",
        };
        let reply = reply.await.with_context(|| format!("{lack}, and none could be minted"))?;
        let Some(reply) = reply else {
            bail!(
                "{lack}, and namespace {namespace} has no account to mint one \
                 for. Create it with:\n  kubectl -n {namespace} create serviceaccount {INSTRUCTOR}\n  kubectl -n \
                 {namespace} create rolebinding {INSTRUCTOR} --clusterrole={INSTRUCTOR} --serviceaccount={namespace}:{INSTRUCTOR}"
            );
        };
        Ok(reply.status.map(|status| status.token).context("the cluster minted no token")?.into())
    }
}
