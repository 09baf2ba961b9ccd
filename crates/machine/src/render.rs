//! A session's objects, built as the operator builds them but with no cluster.

use labyard_api::{Config, Lab, LabSession, State, names};
use serde_json::{Value, json};

use crate::objects::{Builder, Desired, Egress, Holder, Part};
use crate::{Installation, Key, resolve};

/// Stands where only an API server can supply a UID.
const UNKNOWN_UID: &str = "00000000-0000-0000-0000-000000000000";
const UNKNOWN_TOKEN: &str = "set-by-the-operator";

/// The session's machine cannot be provisioned.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct RenderError(#[from] labyard_cloud_init::Error);

/// The objects of `session` once it is ready. UIDs, the token and the agent's download are placeholders.
pub fn render(session: &LabSession, lab: Option<&Lab>, config: &Config) -> Result<Vec<Value>, RenderError> {
    let holder = Holder {
        uid: session.metadata.uid.clone().unwrap_or(UNKNOWN_UID.into()),
        ..Holder::session(session)
    };
    let name = names::vm(&holder.name, &holder.uid, session.spec.resets.unwrap_or(0).unsigned_abs().into());
    let key = Key::new(session.metadata.namespace.as_deref().unwrap_or("default"), &name);
    let desired =
        &Desired { key, machine: resolve::resolve(config, lab, session.spec.machine.as_ref())?, holder };
    let installation = &Installation::placeholder(config.clone());
    let builder = Builder { installation, desired, vm_uid: UNKNOWN_UID, token: UNKNOWN_TOKEN };

    let mut objects = Vec::new();
    for part in Part::all(session.spec.state.unwrap_or_default() == State::Running, Egress::Closed) {
        match part {
            Part::Secret => objects.push(readable_secret(&builder)?),
            part => objects.extend(builder.build(&part)?.map(|object| object.to_json())),
        }
    }
    Ok(objects)
}

/// The Secret with `stringData` in place of base64, and so with no real hash.
fn readable_secret(builder: &Builder<'_>) -> Result<Value, RenderError> {
    let user_data = resolve::user_data(builder.installation, &builder.desired.machine, builder.token)?;
    let mut secret = Builder { token: "", ..*builder }.secret("").to_json();
    secret.as_object_mut().and_then(|fields| fields.remove("data"));
    secret["stringData"] = json!({names::USER_DATA_KEY: user_data, names::TOKEN_KEY: builder.token});
    Ok(secret)
}
