//! A registry on loopback, and the installed Deployment's pod, run from its image as a kubelet would run it.

use std::fs;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use labyard_api::names::{HEALTH_PORT, SYSTEM_NAMESPACE};
use labyard_tests::{Cluster, Command, eventually, text};
use serde_json::{Value, json};
use tokio::process::Child;

use crate::items;

const ACCOUNT: &str = "var/run/secrets/kubernetes.io/serviceaccount";

pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

async fn until_listening(address: &str, wanted: bool) {
    eventually(address, async || (TcpStream::connect(address).is_ok() == wanted).then_some(())).await;
}

/// A registry that ends when the child is dropped, and its address.
pub async fn registry(folder: &Path) -> (Child, String) {
    let (address, config) = (free_address(), folder.join("registry.yaml"));
    let storage = json!({"filesystem": {"rootdirectory": folder.join("registry")}});
    fs::write(&config, json!({"version": "0.1", "storage": storage, "http": {"addr": address}}).to_string())
        .unwrap();
    let mut serve = Command::new("docker-registry").args(["serve"]).args([config]).into_inner();
    let child = serve.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("install docker-registry");
    until_listening(&address, true).await;
    (child, address)
}

pub struct Image {
    reference: String,
    pub root: PathBuf,
    config: Value,
}

impl Image {
    pub async fn pull(reference: &str, folder: &Path) -> Self {
        let run = |program, args: &[&str]| Command::new(program).args(args).current_dir(folder);
        run("skopeo", &["copy", "--src-tls-verify=false", &format!("docker://{reference}"), "oci:pulled:it"])
            .await
            .success();
        run("umoci", &["raw", "unpack", "--rootless", "--image", "pulled:it", "root"]).await.success();
        let config = run("skopeo", &["inspect", "--config", "oci:pulled:it"]).await.json()["config"].clone();
        let root = folder.join("root");
        for mount_point in ["proc", ACCOUNT] {
            fs::create_dir_all(root.join(mount_point)).unwrap();
        }
        Self { reference: reference.into(), root, config }
    }
}

pub struct Pod {
    process: Child,
    health: String,
    pub ip: String,
    pub template: Value,
}

impl Pod {
    /// The operator's, at the address of its Service.
    pub async fn start(cluster: &Cluster, image: &Image) -> Self {
        Self::of("labyard", 0, cluster, image).await
    }

    /// That of the gateway's own Deployment, at the next address.
    pub async fn start_gateway(cluster: &Cluster, image: &Image) -> Self {
        Self::of("labyard-gateway", 1, cluster, image).await
    }

    /// Starts it with a read-only root, the image's user and nothing but its ServiceAccount's token.
    async fn of(deployment: &str, offset: u32, cluster: &Cluster, image: &Image) -> Self {
        let kubectl = |args: &[&str]| cluster.kubectl(["-n", SYSTEM_NAMESPACE]).args(args);
        let installed =
            kubectl(&["get", &format!("deployment/{deployment}"), "service/labyard", "-ojson"]).await.json();
        let template = installed["items"][0]["spec"]["template"].clone();
        let service: Ipv4Addr = text(&installed, "/items/1/spec/clusterIP").parse().unwrap();
        let ip = Ipv4Addr::from_bits(service.to_bits() + offset).to_string();
        let container = &template["spec"]["containers"][0];
        assert_eq!(container["image"], image.reference);
        // The namespace enforces the restricted level, on pods alone.
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "it"}, "spec": template["spec"]});
        kubectl(&["create", "--dry-run=server", "--validate=false", "-f-"])
            .stdin(pod.to_string())
            .await
            .success();

        let token =
            kubectl(&["create", "token", text(&template, "/spec/serviceAccountName")]).await.success();
        let account = image.root.with_file_name(format!("account-{deployment}"));
        fs::create_dir_all(&account).unwrap();
        fs::write(account.join("token"), token.trim()).unwrap();
        fs::write(account.join("namespace"), SYSTEM_NAMESPACE).unwrap();
        fs::copy(cluster.home().join("pki/ca.crt"), account.join("ca.crt")).unwrap();
        let server =
            kubectl(&["config", "view", "-o=jsonpath={.clusters[0].cluster.server}"]).await.success();
        let (host, port) = server.trim_start_matches("https://").split_once(':').unwrap();
        let mut env = vec![("KUBERNETES_SERVICE_HOST", host), ("KUBERNETES_SERVICE_PORT", port)];
        for variable in items(&container["env"]) {
            let value = match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
                Some("status.podIP") => &ip,
                // Always the local operator's name, so that no pod waits for another's lease to lapse.
                Some("metadata.name") => "labyard-local",
                _ => text(variable, "/value"),
            };
            env.push((text(variable, "/name"), value));
        }
        let expand = |argument: &Value| {
            let argument = text(argument, "").to_owned();
            env.iter()
                .fold(argument, |argument, (name, value)| argument.replace(&format!("$({name})"), value))
        };

        let (user, group) = text(&image.config, "/User").split_once(':').unwrap();
        assert!(
            user.parse::<u32>().unwrap() > 0,
            "under runAsNonRoot, a kubelet needs a number that is not 0"
        );
        let mut command = Command::new("bwrap")
            .args(["--die-with-parent", "--clearenv", "--unshare-user", "--uid", user, "--gid", group])
            .args(["--ro-bind", image.root.to_str().unwrap(), "/", "--ro-bind", "/proc", "/proc"])
            .args(["--ro-bind", account.to_str().unwrap(), &format!("/{ACCOUNT}")])
            .args(env.iter().flat_map(|(name, value)| ["--setenv", name, value]))
            .args(items(&image.config["Entrypoint"]).chain(items(&container["args"])).map(expand))
            .into_inner();
        let log = fs::File::options().append(true).open(cluster.home().join("logs/operator.log")).unwrap();
        let mut process = command.stderr(log).spawn().expect("install bubblewrap");
        let health = format!("{ip}:{HEALTH_PORT}");
        tokio::select! {
            () = until_listening(&health, true) => {}
            ended = process.wait() => panic!("the pod ended with {ended:?}:\n{}", cluster.log("operator")),
        }
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            let url = format!("http://{health}{}", text(&container[probe], "/httpGet/path"));
            Command::new("curl").args(["--fail", "--noproxy", "*", &url]).await.success();
        }
        Self { process, health, ip, template }
    }

    /// Gives the template that it was started from.
    pub async fn stop(mut self) -> Value {
        self.process.kill().await.unwrap();
        until_listening(&self.health, false).await;
        self.template
    }
}
