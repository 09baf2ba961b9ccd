//! Stands in for virt-api. It is a process of its own, so VMs can be written while the node is down.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Json;
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::admission;
use crate::Cluster;
use crate::control::Credentials;

pub const PROCESS: &str = "kubevirt-webhook";

/// The object that makes the API server call [`serve`].
pub fn registration(address: SocketAddr, authority: &str) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "labyard-local"},
        "webhooks": [{
            "name": "virtualmachines.kubevirt.io",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "clientConfig": {"url": format!("https://{address}/"), "caBundle": BASE64_STANDARD.encode(authority)},
            "rules": [{
                "apiGroups": ["kubevirt.io"],
                "apiVersions": ["*"],
                "resources": ["virtualmachines"],
                "operations": ["CREATE", "UPDATE"],
            }],
            "matchConditions": [
                {"name": "spec-changes", "expression": "oldObject == null || object.?spec != oldObject.?spec"},
            ],
        }],
    })
}

pub async fn serve(cluster: &Cluster) -> Result<()> {
    let credentials = Credentials::of(cluster)?;
    let provider = rustls::crypto::CryptoProvider::get_default().context("no TLS provider is installed")?;
    let builder = rustls::ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?;
    let config = builder.with_no_client_auth().with_single_cert(
        vec![CertificateDer::from_pem_file(credentials.certificate())?],
        PrivateKeyDer::from_pem_file(credentials.key())?,
    )?;
    let listener = TlsListener {
        tcp: TcpListener::bind(cluster.address(PROCESS)?).await?,
        acceptor: Arc::new(config).into(),
        handshakes: JoinSet::new(),
    };
    let answer = axum::routing::post(async |Json(body): Json<Value>| Json(review(&body["request"])));
    Ok(axum::serve(listener, axum::Router::new().route("/", answer)).await?)
}

fn review(request: &Value) -> Value {
    let mut spec = request["object"]["spec"].clone();
    let created = request["uid"].as_str().filter(|_| request["operation"] == "CREATE");
    admission::apply_defaults(&mut spec, request["name"].as_str().unwrap_or_default(), created);
    let mut response = match admission::check_vm(&spec) {
        Ok(()) => {
            let patch = json!([{"op": "replace", "path": "/spec", "value": spec}]).to_string();
            json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch)})
        }
        Err(error) => {
            json!({"allowed": false, "status": {"code": 422, "reason": "Invalid", "message": format!("{error:#}")}})
        }
    };
    response["uid"] = request["uid"].clone();
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

struct TlsListener {
    tcp: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<std::io::Result<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl axum::serve::Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            tokio::select! {
                (stream, peer) = axum::serve::Listener::accept(&mut self.tcp) => {
                    let _ = stream.set_nodelay(true);
                    let handshake = self.acceptor.accept(stream);
                    self.handshakes.spawn(async move { Ok((handshake.await?, peer)) });
                }
                Some(finished) = self.handshakes.join_next() => {
                    if let Ok(Ok(connection)) = finished {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<Self::Addr> {
        self.tcp.local_addr()
    }
}
