//! A session's objects, built as the operator builds them but with no cluster.

use labyard_api::{Config, Lab, LabSession, MachineName, State, names};
use serde_json::{Value, json};

use crate::objects::{Builder, Desired, Egress, Holder, Part, Place};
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
    let machines = resolve::resolve_all(config, lab, session.spec.machine.as_ref())?;
    let names: Vec<_> = machines.iter().filter_map(|(name, _)| name.clone()).collect();
    let vm_name = |name: Option<&MachineName>| holder.cold_name(name, session.spec.resets.unwrap_or(0));
    let installation = &Installation::placeholder(config.clone());
    let running = session.spec.state.unwrap_or_default() == State::Running;

    let mut objects = Vec::new();
    for (index, (name, machine)) in machines.into_iter().enumerate() {
        let key =
            Key::new(session.metadata.namespace.as_deref().unwrap_or("default"), &vm_name(name.as_ref()));
        let place = name.map(|_| Place { index, names: names.clone() });
        let private_policy = (index == 0 && place.is_some()).then(|| Part::PrivatePolicy {
            vms: names.iter().map(|name| vm_name(Some(name))).collect(),
            guests: vec![UNKNOWN_UID.into(); names.len()],
        });
        let desired = &Desired { key, machine, holder: Holder { place, ..holder.clone() } };
        let builder = Builder { installation, desired, vm_uid: UNKNOWN_UID, token: UNKNOWN_TOKEN };
        for part in Part::all(running, Egress::Closed).into_iter().chain(private_policy) {
            match part {
                Part::NamespacePolicy if index > 0 => {}
                Part::Secret => objects.push(readable_secret(&builder)?),
                part => objects.extend(builder.build(&part)?.map(|object| object.to_json())),
            }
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
