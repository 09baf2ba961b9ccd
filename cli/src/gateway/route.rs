//! Finds a way to the gateway from nothing but a kubeconfig.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::api::ListParams;
use kube::client::UpgradeConnectionError::ProtocolSwitch;
use kube::{Api, ResourceExt};
use labyard_api::names::{GATEWAY_PORT, OPERATOR, SYSTEM_NAMESPACE};
use parking_lot::Mutex;
use reqwest::Url;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::{self, Cluster};

/// The Deployment and the ServiceAccount that the chart's `gateway.enabled` makes.
pub const OWN_DEPLOYMENT: &str = "labyard-gateway";
/// Is `gateway` on that Deployment's pods.
const COMPONENT_LABEL: &str = "app.kubernetes.io/component";

pub struct Route {
    pub url: Url,
    tunnel: Option<Tunnel>,
}

/// A loopback port whose connections are forwarded to an operator pod through the API server.
struct Tunnel {
    _listener: AbortOnDropHandle<()>,
    /// The HTTP client sees only a closed connection; this is why.
    failure: Arc<Mutex<Option<anyhow::Error>>>,
}

impl Route {
    pub fn is_tunnel(&self) -> bool {
        self.tunnel.is_some()
    }

    pub async fn find(cluster: &Cluster, given: Option<&str>) -> Result<Self> {
        if let Some(given) = given.filter(|given| !given.is_empty()) {
            let url = Url::parse(given).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            let url =
                url.with_context(|| format!("the gateway {given:?} is not a URL such as https://HOST:PORT"))?;
            return Ok(Self { url, tunnel: None });
        }
        let services = Api::<Service>::namespaced(cluster.client.clone(), SYSTEM_NAMESPACE);
        let service = call(cluster, services.get_opt(OPERATOR)).await.context("cannot find the gateway")?;
        let Some(spec) = service.and_then(|service| service.spec) else {
            bail!(
                "cannot find the gateway: there is no Service {SYSTEM_NAMESPACE}/{OPERATOR}\nInstall the operator with \
                 `kubectl apply -k manifests`, or pass --gateway."
            );
        };
        if let Some(ip) = spec.cluster_ip.filter(|ip| cluster::is_loopback(ip)) {
            return Ok(Self { url: http(SocketAddr::new(ip.parse()?, GATEWAY_PORT))?, tunnel: None });
        }

        let selector: Vec<_> =
            spec.selector.iter().flatten().map(|(key, value)| format!("{key}={value}")).collect();
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot open a local port")?;
        let url = http(listener.local_addr()?)?;
        let failure = Arc::default();
        let task = tokio::spawn(listen(listener, cluster.clone(), selector.join(","), Arc::clone(&failure)));
        Ok(Self { url, tunnel: Some(Tunnel { _listener: AbortOnDropHandle::new(task), failure }) })
    }

    /// Says why a request got no answer.
    pub fn explain(&self, error: reqwest::Error) -> anyhow::Error {
        let cause = anyhow!(error).root_cause().to_string();
        match &self.tunnel {
            Some(tunnel) => {
                let cause = tunnel.failure.lock().take().unwrap_or_else(|| anyhow!(cause));
                cause.context("cannot reach the gateway by port-forward")
            }
            None => anyhow!(
                "cannot reach the gateway at {}: {cause}\nCheck that the operator is running (`labyard local status` \
                 on a local cluster), and that --gateway or LABYARD_GATEWAY is not out of date.",
                self.url
            ),
        }
    }
}

/// Like [`Cluster::call`], for the requests that a Role of their own allows and the instructor's does not.
async fn call<T>(cluster: &Cluster, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let allowed = cluster.call(async {
        match request.await {
            Err(kube::Error::Api(status)) if status.code == 403 => Ok(None),
            Err(kube::Error::UpgradeConnection(ProtocolSwitch(code))) if code == 403 => Ok(None),
            reply => reply.map(Some),
        }
    });
    allowed.await?.with_context(|| {
        format!(
            "you may not port-forward to the operator in {SYSTEM_NAMESPACE}\nPass --gateway URL, or ask an \
             administrator to run: kubectl -n {SYSTEM_NAMESPACE} create rolebinding NAME \
             --role=labyard-port-forward --user=USER"
        )
    })
}

fn http(address: SocketAddr) -> Result<Url> {
    Ok(Url::parse(&format!("http://{address}"))?)
}

async fn listen(
    listener: TcpListener,
    cluster: Cluster,
    selector: String,
    failure: Arc<Mutex<Option<anyhow::Error>>>,
) {
    while let Ok((mut connection, _)) = listener.accept().await {
        let (cluster, selector, failure) = (cluster.clone(), selector.clone(), Arc::clone(&failure));
        tokio::spawn(async move {
            if let Err(error) = forward(&mut connection, &cluster, &selector).await {
                *failure.lock() = Some(error);
            }
        });
    }
}

/// Picks a pod for each connection, so that a terminal can reconnect after the operator has been replaced.
async fn forward(connection: &mut TcpStream, cluster: &Cluster, selector: &str) -> Result<()> {
    let pods = Api::<Pod>::namespaced(cluster.client.clone(), SYSTEM_NAMESPACE);
    let candidates = call(cluster, pods.list(&ListParams::default().labels(selector))).await?;
    let Some(pod) = choose(&candidates.items) else {
        bail!("no operator pod is ready\nSee why with `kubectl -n {SYSTEM_NAMESPACE} describe pods`.");
    };
    let mut forwarder = call(cluster, pods.portforward(&pod.name_any(), &[GATEWAY_PORT])).await?;
    let mut stream = forwarder.take_stream(GATEWAY_PORT).context("the API server opened no stream")?;
    let refusal = forwarder.take_error(GATEWAY_PORT).context("the API server opened no stream")?;
    connection.set_nodelay(true)?;
    let outcome = tokio::select! {
        biased;
        Some(message) = refusal => Err(anyhow!(message)),
        _ = tokio::io::copy_bidirectional(connection, &mut stream) => Ok(()),
    };
    forwarder.abort();
    outcome
}

/// Operator pods serve the gateway too, but where it has pods of its own, those are meant to take the load.
fn choose(pods: &[Pod]) -> Option<&Pod> {
    let is_operator = |pod: &&Pod| pod.labels().get(COMPONENT_LABEL).is_none_or(|value| value != "gateway");
    pods.iter().filter(|pod| is_serving(pod)).min_by_key(is_operator)
}

fn is_serving(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    pod.metadata.deletion_timestamp.is_none()
        && conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_gateway_pod_is_chosen_before_an_operator_pod_if_it_is_ready() {
        let pod = |labels, ready| -> Pod {
            let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
            serde_json::from_value(json!({"metadata": {"labels": labels}, "status": status})).unwrap()
        };
        let gateway = |ready| pod(json!({COMPONENT_LABEL: "gateway"}), ready);
        let pods = [gateway("False"), pod(json!({}), "True"), gateway("True")];
        assert_eq!(choose(&pods), Some(&pods[2]));
        assert_eq!(choose(&pods[..2]), Some(&pods[1]));
    }
}
