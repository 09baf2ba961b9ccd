//! The installation's key, which signs links. It is the one thing in a backup that is not of its namespace.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{DeleteParams, ObjectMeta, PostParams, Preconditions};
use labyard_api::names::{KEY_SECRET, SYSTEM_NAMESPACE};
use labyard_lti::keys::ToolKeys;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::Cluster;

const FIELD: &str = "key";
/// With fewer, the operator would not start.
const BYTES: usize = 32;
/// An operator that starts while there is no key makes one.
const TRIES: usize = 5;

/// The key alone, as the operator stores it.
fn bare(secret: &Secret) -> Option<Secret> {
    let key = secret.data.as_ref()?.get(FIELD).filter(|key| key.0.len() >= BYTES)?;
    Some(Secret {
        metadata: ObjectMeta { name: Some(KEY_SECRET.into()), ..ObjectMeta::default() },
        data: Some([(FIELD.to_owned(), key.clone())].into()),
        immutable: Some(true),
        ..Secret::default()
    })
}

/// The decoder's error is dropped, because it could quote the key.
pub fn check(object: &Value) -> Result<()> {
    let is_sound = |secret: &Secret| bare(secret).is_some() || !ToolKeys::of(secret).is_empty();
    Secret::deserialize(object).ok().filter(is_sound).map(drop).context("it is not a key")
}

pub async fn read(cluster: &Cluster) -> Result<Secret> {
    let stored = call(cluster, api(cluster).get_opt(KEY_SECRET)).await.context("cannot read the key")?;
    stored.as_ref().and_then(bare).with_context(|| {
        format!("there is no key in the Secret {SYSTEM_NAMESPACE}/{KEY_SECRET}; leave out --with-key")
    })
}

/// The Secret is immutable, so another key is deleted first.
pub async fn restore(cluster: &Cluster, saved: &Secret) -> Result<()> {
    let (api, wanted) = (api(cluster), bare(saved).context("the backup's key is damaged")?);
    let replace = async || {
        for _ in 0..TRIES {
            let Some(live) = call(cluster, api.get_opt(KEY_SECRET)).await? else {
                call(cluster, unless_raced(api.create(&PostParams::default(), &wanted))).await?;
                continue;
            };
            if bare(&live).as_ref() == Some(&wanted) {
                return Ok(());
            }
            // Whoever may delete it but not create it must not leave the cluster without one.
            let trial = PostParams { dry_run: true, ..PostParams::default() };
            call(cluster, unless_raced(api.create(&trial, &wanted))).await?;
            let only = DeleteParams::default()
                .preconditions(Preconditions { uid: live.metadata.uid, resource_version: None });
            call(cluster, unless_raced(api.delete(KEY_SECRET, &only))).await?;
        }
        bail!("something else keeps replacing it")
    };
    replace().await.context("cannot restore the key, so nothing else was restored")
}

fn api(cluster: &Cluster) -> Api<Secret> {
    Api::namespaced(cluster.client.clone(), SYSTEM_NAMESPACE)
}

async fn unless_raced<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<()> {
    match request.await {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
        reply => reply.map(drop),
    }
}

/// The usual advice on a refusal is the instructor's role, which does not reach the key.
async fn call<T>(cluster: &Cluster, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    match cluster.attempt(request).await? {
        Err(status) if status.is_forbidden() => {
            bail!("{}\nAsk an administrator to run this, or leave out --with-key.", status.message)
        }
        reply => cluster.accept(reply),
    }
}
