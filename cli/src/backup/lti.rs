//! Learning platforms in a backup: their registrations, and with `--with-key` their signing keys.

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{ObjectMeta, PostParams};
use labyard_api::{LtiRegistration, names};
use labyard_lti::keys::{ROTATIONS, SECRET_TYPE, ToolKeys};

use super::file::{Backup, Draft};
use super::objects;
use crate::cluster::Cluster;
use crate::output;

/// One that is only invited is left out, or a restore would make a used invitation good again.
pub fn registration(stored: LtiRegistration) -> Option<LtiRegistration> {
    let mut kept = LtiRegistration { metadata: objects::metadata(&stored.metadata), spec: stored.spec };
    kept.spec.invitation = None;
    kept.annotations_mut().remove(names::LTI_NONCES);
    kept.spec.platform.is_some().then_some(kept)
}

/// Nothing but a registration's keys, so a backup cannot be used to make any other Secret.
pub fn keys(secret: &Secret) -> Option<Secret> {
    let keys = ToolKeys::of(secret);
    let rotations = names::annotation(&secret.metadata, ROTATIONS).unwrap_or("0");
    (secret.type_.as_deref() == Some(SECRET_TYPE) && !keys.is_empty()).then(|| Secret {
        metadata: ObjectMeta {
            name: secret.metadata.name.clone(),
            annotations: Some([(ROTATIONS.to_owned(), rotations.to_owned())].into()),
            ..ObjectMeta::default()
        },
        type_: secret.type_.clone(),
        data: Some(keys.data()),
        ..Secret::default()
    })
}

pub async fn add_keys(cluster: &Cluster, draft: &mut Draft, registrations: &[LtiRegistration]) -> Result<()> {
    for registration in registrations {
        let stored = cluster.call(cluster.api::<Secret>().get_opt(&registration.key_secret())).await?;
        stored.as_ref().and_then(keys).iter().try_for_each(|keys| draft.add(keys))?;
    }
    Ok(())
}

/// Before the registrations, for which the operator would make new ones. Keys that are in use are left alone.
pub async fn restore_keys(cluster: &Cluster, backup: &mut Backup) -> Result<()> {
    let api = cluster.api::<Secret>();
    for saved in backup.objects::<Secret>()? {
        let Some(saved) = keys(&saved?) else { continue };
        match cluster.attempt(api.create(&PostParams::default(), &saved)).await? {
            Err(status) if status.code == 409 => {
                if cluster.call(api.get(&saved.name_any())).await?.data != saved.data {
                    output::warn(format!(
                        "Secret {} was left as it is: it holds other keys",
                        saved.name_any()
                    ));
                }
            }
            reply => drop(cluster.accept(reply)?),
        }
    }
    Ok(())
}
