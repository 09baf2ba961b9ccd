//! Installs `manifests/`, and runs the operator as its Deployment says.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Container};
use kube::Api;
use labyard_api::{Config, names};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use super::Credentials;
use crate::kubevirt::{self, webhook};
use crate::node::policy::Pod;
use crate::process::{self, Daemon};
use crate::{Cluster, files, tools};

static CRDS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../manifests/crds");
static INSTALL: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../manifests/install");

/// A hash of the configuration that `local up` last wrote, which tells it from a user's edit.
const WRITTEN: &str = "labyard.dev/local-config";

pub async fn install(cluster: &Cluster, credentials: &Credentials) -> Result<()> {
    let mut objects = objects(&CRDS)?;
    let mut wait = kubectl(cluster);
    wait.args([
        "wait",
        "--for=condition=Established",
        "--timeout=120s",
        "customresourcedefinitions",
        "--all",
    ]);
    match std::env::var_os("LABYARD_KUBEVIRT_CRDS").filter(|folder| !folder.is_empty()).map(PathBuf::from) {
        Some(folder) => {
            ensure!(folder.is_dir(), "LABYARD_KUBEVIRT_CRDS names {}, which is no folder", folder.display());
            apply_path(cluster, &folder).await?;
        }
        None => objects.extend(documents(kubevirt::MINIMAL_CRDS)?),
    }

    let mut install = self::objects(&INSTALL)?;
    install.sort_by_key(|object| object["kind"] != "Namespace");
    for service in
        install.iter_mut().filter(|o| o["kind"] == "Service" && o["metadata"]["name"] == names::OPERATOR)
    {
        service["spec"]["clusterIP"] = json!(cluster.operator_ip());
    }
    objects.extend(install);
    let authority = std::fs::read_to_string(credentials.authority())?;
    objects.push(webhook::registration(cluster.address(webhook::PROCESS)?, &authority));
    apply(cluster, &objects).await?;
    tools::run(&mut wait).await.map(drop)
}

pub async fn apply(cluster: &Cluster, objects: &[Value]) -> Result<()> {
    let file = cluster.paths.home.join("run/manifests.json");
    files::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())?;
    apply_path(cluster, &file).await
}

async fn apply_path(cluster: &Cluster, path: &std::path::Path) -> Result<()> {
    // The server validates strictly either way; kubectl's own check would fetch the OpenAPI document.
    let apply =
        ["apply", "--server-side", "--force-conflicts", "--field-manager=labyard", "--validate=false"];
    tools::run(kubectl(cluster).args(apply).arg("--filename").arg(path)).await.map(drop)
}

fn kubectl(cluster: &Cluster) -> Command {
    let paths = &cluster.paths;
    let mut command = Command::new(paths.bin().join("kubectl"));
    command.env("KUBECONFIG", paths.kubeconfig()).env("KUBECACHEDIR", paths.home.join("run/kubectl"));
    process::mark(paths, "install", command.as_std_mut());
    command
}

/// Gives the operator its ConfigMap and a token, and describes its process.
pub async fn operator(cluster: &Cluster, credentials: &Credentials, config: &Config) -> Result<Daemon> {
    let client = super::client(&cluster.paths).await?;
    let text = labyard_api::yaml::to_string(config)?;
    let hash = names::hash(&[&text]);
    let stored =
        Api::<ConfigMap>::namespaced(client, names::SYSTEM_NAMESPACE).get_opt(names::OPERATOR).await?;
    let stored = json!(stored);
    let text = match stored["data"][names::CONFIG_KEY].as_str() {
        Some(edited) if stored["metadata"]["annotations"][WRITTEN] == hash => edited.into(),
        _ => {
            let metadata = json!({"name": names::OPERATOR, "namespace": names::SYSTEM_NAMESPACE, "annotations": {WRITTEN: hash}});
            let data = json!({names::CONFIG_KEY: text});
            apply(
                cluster,
                &[json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})],
            )
            .await?;
            text
        }
    };

    let mint =
        ["create", "token", names::OPERATOR, "--duration=87600h", "--namespace", names::SYSTEM_NAMESPACE];
    let token = tools::run(kubectl(cluster).args(mint)).await?;
    let kubeconfig = cluster.paths.home.join("run/operator.kubeconfig");
    credentials.write_kubeconfig(&kubeconfig, token.trim(), names::SYSTEM_NAMESPACE)?;

    let (_, container) = deployment()?;
    let env = environment(&container, &cluster.operator_ip().to_string())?;
    let args = container.args.iter().flatten().map(|argument| expand(argument, &env));
    let mut daemon = Daemon::new("operator", tools::sibling("labyard-operator")?).args(args);
    daemon = daemon.args(cluster.preview_port.map(|port| format!("--localhost-port={port}")));
    for (name, value) in &env {
        daemon = daemon.env(name, value);
    }
    // All that it calls is on this machine.
    for proxy in ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"] {
        daemon = daemon.env(proxy, "");
    }
    daemon.inputs = format!("{text}{}", files::stamp(&tools::sibling("labyard-agent")?));
    daemon.listens = Some((cluster.operator_ip(), names::GATEWAY_PORT).into());
    Ok(daemon.env("KUBECONFIG", kubeconfig))
}

pub fn operator_pod() -> Result<Pod> {
    Ok(deployment()?.0)
}

fn deployment() -> Result<(Pod, Container)> {
    let object = objects(&INSTALL)?.into_iter().find(|object| object["kind"] == "Deployment");
    let deployment = Deployment::deserialize(object.context("manifests/install has no Deployment")?)?;
    let template = deployment.spec.unwrap_or_default().template;
    let container = template.spec.unwrap_or_default().containers.into_iter().next().unwrap_or_default();
    let ports = container.ports.iter().flatten();
    let pod = Pod {
        namespace: names::SYSTEM_NAMESPACE.into(),
        labels: template.metadata.unwrap_or_default().labels.unwrap_or_default(),
        named_ports: ports
            .filter_map(|p| Some((p.name.clone()?, p.container_port.try_into().ok()?)))
            .collect(),
    };
    Ok((pod, container))
}

/// The container's variables, with the downward API answered as a kubelet would.
fn environment(container: &Container, pod_ip: &str) -> Result<Vec<(String, String)>> {
    let mut env = Vec::new();
    for variable in container.env.iter().flatten() {
        let field = variable.value_from.as_ref().and_then(|source| source.field_ref.as_ref());
        let value = match (field.map(|field| field.field_path.as_str()), &variable.value) {
            (Some("status.podIP"), _) => pod_ip,
            (Some("metadata.name"), _) => "labyard-local",
            (Some("metadata.namespace"), _) => names::SYSTEM_NAMESPACE,
            (None, Some(value)) => value,
            _ => anyhow::bail!("the local cluster cannot give the operator its variable {}", variable.name),
        };
        env.push((variable.name.clone(), value.into()));
    }
    Ok(env)
}

fn expand(argument: &str, env: &[(String, String)]) -> String {
    env.iter().fold(argument.into(), |argument, (name, value)| argument.replace(&format!("$({name})"), value))
}

fn objects(dir: &Dir<'_>) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    for text in dir.files().filter_map(|file| file.contents_utf8()) {
        all.extend(documents(text)?.into_iter().filter(|object| object["metadata"]["name"].is_string()));
    }
    Ok(all)
}

fn documents(yaml: &str) -> Result<Vec<Value>> {
    Ok(serde_yaml::Deserializer::from_str(yaml).map(Value::deserialize).collect::<Result<_, _>>()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_variable_in_the_deployments_arguments_is_expanded() {
        let (_, container) = deployment().unwrap();
        let env = environment(&container, "127.0.0.9").unwrap();
        let line: String = container.args.unwrap().iter().map(|argument| expand(argument, &env)).collect();
        assert!(line.contains("127.0.0.9") && !line.contains("$("), "{line}");
    }
}
