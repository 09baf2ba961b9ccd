//! Gives each LtiRegistration a signing key, and another whenever its `keyRotations` is raised.
//!
//! The keys are made here, so a registration from Git needs nothing else, and nobody needs the right to write Secrets.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::StreamExt;
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::Patch;
use kube::core::DeserializeGuard;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use labyard_api::{LtiRegistration, names};
use labyard_lti::keys::{Key, ROTATIONS, SECRET_TYPE, ToolKeys};
use serde_json::{Value, json};
use tracing::{debug, warn};

use crate::runtime::api::{call, patch_params, post_params};

/// How often all are looked at, which retries a failure and replaces a deleted Secret.
const SWEEP: Duration = Duration::from_secs(60);

/// Never returns.
pub async fn keep(client: &Client, namespaces: &[String]) {
    let apis: Vec<Api<DeserializeGuard<LtiRegistration>>> = match namespaces {
        [] => vec![Api::all(client.clone())],
        some => some.iter().map(|namespace| Api::namespaced(client.clone(), namespace)).collect(),
    };
    join_all(apis.into_iter().map(|api| follow(client, api))).await;
}

async fn follow(client: &Client, api: Api<DeserializeGuard<LtiRegistration>>) {
    loop {
        let changes = watcher(api.clone(), watcher::Config::default()).default_backoff().applied_objects();
        let mut changes = pin!(changes.take_until(tokio::time::sleep(SWEEP)));
        while let Some(change) = changes.next().await {
            match change {
                Ok(DeserializeGuard(Ok(registration))) => {
                    if let Err(error) = provide(client, &registration).await {
                        let (namespace, name) = (registration.namespace(), registration.name_any());
                        warn!(namespace, name, %error, "cannot give an LtiRegistration its key");
                    }
                }
                Ok(_) => {}
                Err(error) => debug!(%error, "cannot watch LtiRegistrations"),
            }
        }
    }
}

async fn provide(client: &Client, registration: &LtiRegistration) -> Result<()> {
    if names::is_paused(&registration.metadata) || registration.metadata.deletion_timestamp.is_some() {
        return Ok(());
    }
    let api = Api::<Secret>::namespaced(client.clone(), &registration.namespace().unwrap_or_default());
    let name = registration.key_secret();
    let stored = call("read the keys", api.get_opt(&name)).await?;
    ensure!(
        stored.as_ref().is_none_or(|secret| secret.type_.as_deref() == Some(SECRET_TYPE)),
        "the Secret {name} is something else; rename it or the registration"
    );
    let old = stored.clone().unwrap_or_default();
    let done = names::annotation(&old.metadata, ROTATIONS).and_then(|count| count.parse().ok()).unwrap_or(0);
    let (mut keys, wanted) = (ToolKeys::of(&old), registration.spec.key_rotations.unwrap_or(0));
    let owners = Vec::from_iter(registration.owner_ref(&()));
    if keys.is_empty() || done < wanted {
        keys.add(tokio::task::spawn_blocking(Key::generate).await??, Timestamp::now());
    } else if done == wanted && old.owner_references() == owners {
        return Ok(());
    }
    let mut secret = json!({
        "metadata": {
            "name": name, "resourceVersion": old.resource_version(), "ownerReferences": owners,
            "annotations": {ROTATIONS: wanted.to_string()},
        },
        "type": SECRET_TYPE,
        "data": keys.data(),
    });
    if stored.is_none() {
        call("store the key", api.create(&post_params(), &serde_json::from_value(secret)?)).await?;
    } else {
        let kept = keys.data();
        for retired in
            old.data.iter().flatten().map(|(name, _)| name).filter(|name| !kept.contains_key(*name))
        {
            secret["data"][retired] = Value::Null;
        }
        call("store the keys", api.patch(&name, &patch_params(), &Patch::Merge(secret))).await?;
    }
    Ok(())
}
