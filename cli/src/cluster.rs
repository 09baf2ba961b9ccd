//! Finds the cluster, and turns its errors into a cause and a fix.

use std::fmt::Debug;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::{DeserializeGuard, NamespaceResourceScope, Status};
use kube::{Api, Client, Config, Resource};
use labyard_client::Sessions;
use labyard_client::decode::{self, Listing};
use serde::de::DeserializeOwned;

use crate::options::{Options, object_name};
use crate::{output, text};

const CALL_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    pub config: Config,
    pub namespace: String,
    /// The flags that a suggested command needs in order to act on the same cluster and namespace.
    pub scope: String,
}

impl Cluster {
    pub async fn connect(options: &Options) -> Result<Self> {
        let mut config = load_config(options).await?;
        // The retries last for minutes, in silence.
        config.default_retry = false;
        if config.cluster_url.host().is_some_and(is_loopback) {
            config.proxy_url = None;
        }
        let client = Client::try_from(config.clone()).context("cannot use the kubeconfig's credentials")?;
        let namespace = options.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        object_name(&namespace).context("bad namespace")?;
        Ok(Self { client, config, namespace, scope: scope(options) })
    }

    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// For starting and editing sessions. [`Self::explain_session`] words its errors.
    pub fn sessions(&self) -> Sessions {
        Sessions::new(self.client.clone(), self.client.clone(), &self.namespace, CALL_TIMEOUT)
    }

    /// One object of the namespace. If it cannot be decoded, the error names it.
    pub async fn find<K>(&self, name: &str) -> Result<Option<K>>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let stored = self.call(self.api::<DeserializeGuard<K>>().get_opt(name)).await?;
        Ok(stored.map(decode::object).transpose()?)
    }

    /// Lists objects, and names on stderr each one that cannot be decoded.
    pub async fn list<K>(&self, api: &Api<DeserializeGuard<K>>, params: &ListParams) -> Result<Listing<K>>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let listing: Listing<K> = self.call(api.list(params)).await?.into_iter().collect();
        listing.undecodable.iter().for_each(output::warn);
        Ok(listing)
    }

    /// Objects of any kind, in one namespace or else in the whole cluster.
    pub fn dynamic(&self, resource: &ApiResource, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        }
    }

    /// Awaits a request, within a deadline, and explains its failure.
    pub async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        match tokio::time::timeout(CALL_TIMEOUT, request).await {
            Ok(outcome) => outcome.map_err(|error| self.explain(error)),
            Err(_) => Err(self.timed_out()),
        }
    }

    /// Like [`Self::call`], but leaves a refusal by the API server to the caller.
    pub async fn attempt<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<Result<T, Box<Status>>> {
        self.call(async {
            match request.await {
                Err(kube::Error::Api(status)) => Ok(Err(status)),
                reply => reply.map(Ok),
            }
        })
        .await
    }

    /// Explains a refusal from [`Self::attempt`] that the caller has no use for.
    pub fn accept<T>(&self, reply: Result<T, Box<Status>>) -> Result<T> {
        reply.map_err(|status| self.explain(kube::Error::Api(status)))
    }

    pub fn explain(&self, error: kube::Error) -> anyhow::Error {
        match error {
            kube::Error::Api(status) => anyhow!(explain_refusal(&status, &self.namespace, &self.scope)),
            kube::Error::Service(_) | kube::Error::HyperError(_) => {
                self.unreachable(&anyhow!(error).root_cause().to_string())
            }
            other => anyhow!("{other}"),
        }
    }

    pub fn explain_session(&self, error: labyard_client::Error) -> anyhow::Error {
        match error {
            labyard_client::Error::Api(error) => self.explain(error),
            labyard_client::Error::Timeout(_) => self.timed_out(),
            other => other.into(),
        }
    }

    fn timed_out(&self) -> anyhow::Error {
        self.unreachable(&format!("no answer in {}s", CALL_TIMEOUT.as_secs()))
    }

    fn unreachable(&self, cause: &str) -> anyhow::Error {
        let url = &self.config.cluster_url;
        let fix = if url.host().is_some_and(is_loopback) {
            "If this is the local cluster, start it with `labyard local up`."
        } else {
            "Check the network, and that --context and KUBECONFIG name the cluster that you mean."
        };
        anyhow!("cannot reach the cluster at {url}: {cause}\n{fix}")
    }
}

fn scope(options: &Options) -> String {
    let kubeconfig = options.kubeconfig.as_ref().map(|path| path.display().to_string());
    let flags = [("--kubeconfig", &kubeconfig), ("--context", &options.context), ("-n", &options.namespace)];
    flags
        .iter()
        .filter_map(|(flag, value)| Some(format!(" {flag} {}", text::shell_word(value.as_ref()?))))
        .collect()
}

/// A kind whose plural is regular.
pub fn resource(api_version: &str, kind: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

async fn load_config(options: &Options) -> Result<Config> {
    let Some(kubeconfig) = find_kubeconfig(options)? else {
        return Config::incluster().map_err(|_| {
            anyhow!(
                "no cluster is configured\nStart one on this machine with `labyard local up` (add `--node sandbox` \
                 to test OpenTofu labs quickly), or point KUBECONFIG at yours."
            )
        });
    };
    let contexts: Vec<_> = kubeconfig.contexts.iter().map(|context| context.name.as_str()).collect();
    match options.context.as_deref().or(kubeconfig.current_context.as_deref()) {
        Some(chosen) if contexts.contains(&chosen) => {}
        _ if contexts.is_empty() => bail!(
            "the kubeconfig names no cluster\nStart one with `labyard local up`, then run \
             `eval \"$(labyard local env)\"`."
        ),
        Some(chosen) if !chosen.is_empty() => {
            bail!("the kubeconfig has no context {chosen:?}; it has: {}", contexts.join(", "))
        }
        _ => bail!(
            "the kubeconfig has no current context; pass --context with one of: {}",
            contexts.join(", ")
        ),
    }
    let choice = KubeConfigOptions { context: options.context.clone(), ..KubeConfigOptions::default() };
    Config::from_custom_kubeconfig(kubeconfig, &choice)
        .await
        .map_err(|error| anyhow!("bad kubeconfig: {error}"))
}

/// kubectl's search, followed by the local cluster's kubeconfig.
fn find_kubeconfig(options: &Options) -> Result<Option<Kubeconfig>> {
    let read = |path: &PathBuf| {
        Kubeconfig::read_from(path).map_err(|error| anyhow!("bad kubeconfig {}: {error}", path.display()))
    };
    if let Some(path) = &options.kubeconfig {
        return read(path).map(Some);
    }
    if let Some(list) = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        let mut present = std::env::split_paths(&list).filter(|path| path.exists()).peekable();
        if present.peek().is_none() {
            bail!(
                "KUBECONFIG names {}, which does not exist\nUnset it, or start a cluster with `labyard local up`.",
                list.display()
            );
        }
        return present.try_fold(Kubeconfig::default(), |all, path| Ok(all.merge(read(&path)?)?)).map(Some);
    }
    let own = std::env::home_dir().map(|home| home.join(".kube/config"));
    for path in own.into_iter().chain(local_kubeconfig()).filter(|path| path.exists()) {
        let kubeconfig = read(&path)?;
        if !kubeconfig.contexts.is_empty() {
            return Ok(Some(kubeconfig));
        }
    }
    Ok(None)
}

fn local_kubeconfig() -> Option<PathBuf> {
    labyard_local::Paths::from_env().ok().map(|paths| paths.kubeconfig())
}

fn explain_refusal(status: &Status, namespace: &str, scope: &str) -> String {
    let message = status.message.trim();
    let subject = status.details.as_ref().filter(|details| !details.name.is_empty());
    match (status.code, subject.map(|details| (details.kind.as_str(), &details.name))) {
        (401, _) => "the cluster refused the kubeconfig's credentials\nLog in to it again.".to_owned(),
        (403, _) if message.contains(" cannot ") => format!(
            "{message}\nAsk an administrator for the role, as in: kubectl -n {namespace} create rolebinding NAME \
             --clusterrole=labyard-instructor --user=USER"
        ),
        (404, None) => {
            "Labyard is not installed in this cluster: it has no labyard.dev resources\nInstall it with \
                        `kubectl apply -k manifests`, or choose another --context."
                .to_owned()
        }
        (404, Some(("labsessions", name))) => {
            format!(
                "there is no session {name:?} in namespace {namespace}\nList them with `labyard list{scope}`."
            )
        }
        (404, Some(("namespaces", name))) => {
            format!("there is no namespace {name:?}\nCreate it with `kubectl create namespace {name}`.")
        }
        _ => message.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggested_command_keeps_the_kubeconfig_context_and_namespace() {
        let options = Options {
            kubeconfig: Some("my files/config".into()),
            context: Some("school".into()),
            namespace: Some("labs".into()),
            ..Options::default()
        };
        assert_eq!(scope(&options), " --kubeconfig 'my files/config' --context school -n labs");
        assert_eq!(scope(&Options::default()), "");
    }
}
