//! An HTTP proxy between a guest and the offline mirrors.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use labyard_tests::{Cluster, Namespace};
use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::bash;

/// Remembers the first request of each connection.
pub struct Proxy(Arc<Mutex<String>>);

impl Proxy {
    /// Listens beside the cluster's mirrors, and becomes its guests' proxy.
    pub async fn start(cluster: &Cluster) -> Self {
        let gateway: Url = cluster.gateway().await.parse().unwrap();
        let [_, a, b, _] = gateway.host_str().unwrap().parse::<Ipv4Addr>().unwrap().octets();
        let host = Ipv4Addr::new(127, a, b, 1);
        let listener = TcpListener::bind((host, 0)).await.unwrap();
        let config = tempfile::NamedTempFile::new().unwrap();
        let port = listener.local_addr().unwrap().port();
        std::fs::write(&config, format!("proxy: {{url: 'http://10.{a}.{b}.1:{port}'}}")).unwrap();
        cluster.up_command().args(["--config"]).args([config.path()]).await.success();

        let requests = Arc::default();
        let seen = Arc::clone(&requests);
        tokio::spawn(async move {
            while let Ok((guest, _)) = listener.accept().await {
                tokio::spawn(relay(guest, host, Arc::clone(&seen)));
            }
        });
        Self(requests)
    }

    pub async fn carried_every_download_and_is_forgotten(&self, ns: &Namespace) {
        let requests = self.0.lock().unwrap().clone();
        for path in ["/debian/", "/tofu_", "/terraform-provider-local_", "/v2/"] {
            assert!(requests.contains(path), "no {path} in {requests}");
        }
        assert!(!requests.contains("/agent/"), "{requests}");
        let script = "docker info --format '{{.HTTPProxy}}{{.HTTPSProxy}}'; env | grep -i _proxy || true";
        assert_eq!(bash(ns, script).await.success(), "\n");
    }
}

/// Goes only to `host`, whichever the guest names. The mirrors understand a proxy's form of request.
async fn relay(guest: TcpStream, host: Ipv4Addr, seen: Arc<Mutex<String>>) -> Option<()> {
    let (mut guest, mut request) = (BufReader::new(guest), String::new());
    guest.read_line(&mut request).await.ok()?;
    seen.lock().unwrap().push_str(&request);
    let port = request.split(' ').nth(1)?.parse::<Url>().ok()?.port()?;
    let mut mirror = TcpStream::connect((host, port)).await.ok()?;
    mirror.write_all(request.as_bytes()).await.ok()?;
    copy_bidirectional(&mut guest, &mut mirror).await.ok().map(drop)
}
