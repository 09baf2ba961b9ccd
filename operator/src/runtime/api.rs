//! Calls to the API server, each with a deadline and an error that says what was being done.

use std::fmt::{Debug, Display};
use std::time::Duration;

use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Resource};
use labyard_api::names;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The decision was made on an object that has changed since. The cache now has the newer one.
    #[error("the object changed meanwhile")]
    Stale,
    #[error("cannot {action}: {}", cause(source))]
    Call { action: String, source: Box<kube::Error> },
    #[error("cannot {action}: the API server did not answer in time")]
    TimedOut { action: String },
    #[error("the reconcile panicked")]
    Panicked,
}

/// kube prints a server's answer twice, the second time as a struct.
fn cause(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => format!("{} ({})", status.message, status.code),
        other => other.to_string(),
    }
}

impl Error {
    fn status(&self) -> Option<&kube::core::Status> {
        match self {
            Self::Call { source, .. } => match &**source {
                kube::Error::Api(status) => Some(status),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether the API server answered at all, in which case other requests may still succeed.
    pub fn is_answer(&self) -> bool {
        self.status().is_some()
    }

    pub fn is_not_found(&self) -> bool {
        self.status().is_some_and(|status| status.code == 404)
    }

    /// A failed precondition, or a name that exists already.
    pub fn is_conflict(&self) -> bool {
        self.status().is_some_and(|status| status.code == 409)
    }

    /// The API server's words, if it or a broken admission webhook said no. Asking again will not help by itself.
    pub fn refusal(&self) -> Option<&str> {
        self.status()
            .filter(|status| {
                matches!(status.code, 400 | 403 | 413 | 422)
                    || status.message.contains("failed calling webhook")
            })
            .map(|status| &*status.message)
    }
}

pub async fn call<T>(
    action: impl Display,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, Error> {
    match tokio::time::timeout(DEADLINE, request).await {
        Ok(reply) => {
            reply.map_err(|source| Error::Call { action: action.to_string(), source: source.into() })
        }
        Err(_) => Err(Error::TimedOut { action: action.to_string() }),
    }
}

pub fn post_params() -> PostParams {
    PostParams { field_manager: Some(names::MANAGER.into()), ..PostParams::default() }
}

pub fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(names::MANAGER.into()), ..PatchParams::default() }
}

/// Sends the status fields that differ, on condition that the object is still at `version`.
/// Fields that did not change, `steps` among them, are never sent.
pub async fn patch_status<K, S>(
    api: &Api<K>,
    name: &str,
    version: Option<&str>,
    old: &S,
    new: &S,
) -> Result<K, Error>
where
    K: Resource + Clone + Debug + DeserializeOwned,
    S: Serialize,
{
    let patch =
        json!({"metadata": {"resourceVersion": version}, "status": merge_patch(&json!(old), &json!(new))});
    call("write the status", api.patch_status(name, &patch_params(), &Patch::Merge(patch))).await
}

/// The JSON merge patch that turns `old` into `new`.
pub fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Some(old), Some(new)) = (old.as_object(), new.as_object()) else { return new.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    let changed =
        changed.map(|(key, value)| (key.clone(), merge_patch(old.get(key).unwrap_or(&Value::Null), value)));
    Value::Object(removed.chain(changed).collect::<Map<_, _>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_patch_has_only_what_changed() {
        let old = json!({"steps": [{"id": "a"}], "phase": "Ready", "inventory": {"os": "a", "docker": "1"}, "x": 1});
        let new = json!({"steps": [{"id": "a"}], "phase": "Ended", "inventory": {"os": "a"}});
        assert_eq!(
            merge_patch(&old, &new),
            json!({"phase": "Ended", "inventory": {"docker": null}, "x": null})
        );
    }
}
