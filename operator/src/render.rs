//! A session's objects, from the operator's own builders and with no cluster.

use labyard_api::{Config, Lab, LabSession, State, names};
use serde_json::{Value, json};

use crate::build::{self, Blueprint, Holder};
use crate::runtime::Key;
use crate::site::Site;

/// Stands where only an API server can supply a UID.
const UNKNOWN_UID: &str = "00000000-0000-0000-0000-000000000000";

/// The session's machine cannot be provisioned.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct RenderError(#[from] labyard_cloud_init::Error);

/// The objects of `session` once it is ready. UIDs, the token and the agent's download are placeholders.
pub fn render(session: &LabSession, lab: Option<&Lab>, config: &Config) -> Result<Vec<Value>, RenderError> {
    let site = Site::placeholder(config.clone(), names::SYSTEM_NAMESPACE);
    let machine = config.machine_for(lab, session.spec.machine.as_ref());
    let holder = Holder {
        uid: session.metadata.uid.clone().unwrap_or(UNKNOWN_UID.into()),
        ..Holder::session(session)
    };
    let name = names::vm(&holder.name, &holder.uid, session.spec.resets.unwrap_or(0).unsigned_abs().into());
    let key = Key::new(session.metadata.namespace.as_deref().unwrap_or("default"), &name);

    let token = site.token(&key);
    let user_data = build::user_data(&site, &machine, &token)?;
    let mut secret = build::secret(&key, UNKNOWN_UID, "", "");
    // The same Secret, in the form that people can read.
    secret.as_object_mut().and_then(|fields| fields.remove("data"));
    secret["stringData"] = json!({names::USER_DATA_KEY: user_data, names::TOKEN_KEY: token});

    let running = session.spec.state.unwrap_or_default() == State::Running;
    let objects = [
        Some(build::virtual_machine(&Blueprint { key: key.clone(), machine: &machine, holder }, running)),
        Some(secret),
        Some(build::service(&key, UNKNOWN_UID)),
        build::volume_claim(&key, UNKNOWN_UID, &machine),
        Some(build::namespace_policy(&site, &key.namespace)),
        build::egress_policy(&site, &key, UNKNOWN_UID, &machine, None),
    ];
    Ok(objects.into_iter().flatten().collect())
}
