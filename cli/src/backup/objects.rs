//! What a backup keeps of an object: its name, labels, annotations and spec, and nothing that ties it to one cluster.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use labyard_api::{Blob, Lab, LabClass, LabPool, LabResult, LabSession, LtiRegistration, State, names};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::key;
use crate::options::object_name;

/// Enough of a decoder's error, which quotes a bad value of any length.
const CAUSE_CHARACTERS: usize = 300;

pub fn metadata(stored: &ObjectMeta) -> ObjectMeta {
    let (name, labels, annotations) =
        (stored.name.clone(), stored.labels.clone(), stored.annotations.clone());
    ObjectMeta { name, labels, annotations, ..ObjectMeta::default() }
}

fn with_identity(mut metadata: ObjectMeta, of: &ObjectMeta) -> ObjectMeta {
    metadata.annotations.get_or_insert_default().insert(names::IDENTITY.into(), names::identity(of).into());
    metadata
}

pub fn lab(stored: Lab) -> Lab {
    Lab { metadata: metadata(&stored.metadata), ..Lab::new("", stored.spec) }
}

/// Only its content is kept, so a backup cannot be used to make any other ConfigMap.
pub fn part(stored: &ConfigMap) -> Result<ConfigMap> {
    Blob::content(stored).map(Blob::part).context("it is not a ConfigMap of a lab's assets and images")
}

pub fn pool(stored: LabPool) -> LabPool {
    LabPool { metadata: metadata(&stored.metadata), status: None, ..stored }
}

pub fn class(stored: LabClass) -> LabClass {
    LabClass { metadata: with_identity(metadata(&stored.metadata), &stored.metadata), status: None, ..stored }
}

/// One that has expired says so only in its status, and would start again without that.
pub fn session(stored: &LabSession) -> LabSession {
    let mut spec = stored.spec.clone();
    spec.state = stored.is_ended().then_some(State::Ended).or(spec.state);
    LabSession { metadata: with_identity(metadata(&stored.metadata), &stored.metadata), spec, status: None }
}

/// All that is known of the session's grades and its end, if anything. It has the session's identity, by which a
/// restore that was cut off knows it for its own work.
pub fn result(session: &LabSession, stored: Option<LabResult>) -> Option<LabResult> {
    let result = LabResult::of(session, stored);
    let metadata = with_identity(metadata(&result.metadata), &session.metadata);
    (result.spec.revision > 0).then_some(LabResult { metadata, ..result })
}

/// Refuses a field that this version does not know, as decoding would drop it in silence.
pub fn decode<K: Resource<DynamicType = ()> + Serialize + DeserializeOwned>(stored: &Value) -> Result<K> {
    let cause =
        |error: serde_json::Error| error.to_string().chars().take(CAUSE_CHARACTERS).collect::<String>();
    let object = K::deserialize(stored).map_err(cause).map_err(anyhow::Error::msg)?;
    object_name(&object.name_any()).context("its name is not valid")?;
    match unknown_field(&stored["spec"], &json!(object)["spec"]) {
        Some(path) => bail!("it has the field spec{path}, which needs a newer labyard"),
        None => Ok(object),
    }
}

/// The path of something in `stored` that `known` lacks. An empty value is not written back, and so does not count.
fn unknown_field(stored: &Value, known: &Value) -> Option<String> {
    match stored {
        Value::Null | Value::Bool(false) => None,
        Value::Object(fields) => fields
            .iter()
            .find_map(|(name, field)| Some(format!(".{name}{}", unknown_field(field, &known[name])?))),
        Value::Array(items) => (items.iter().enumerate())
            .find_map(|(index, item)| Some(format!("[{index}]{}", unknown_field(item, &known[index])?))),
        _ => (known.is_null() && *stored != "" && *stored != 0).then(String::new),
    }
}

/// Fails unless this is an object that a restore can write.
pub fn check(object: &Value) -> Result<()> {
    match object["kind"].as_str().unwrap_or_default() {
        "Lab" => decode::<Lab>(object).map(drop),
        "LabPool" => decode::<LabPool>(object).map(drop),
        "LabClass" => decode::<LabClass>(object).map(drop),
        "LabResult" => decode::<LabResult>(object).map(drop),
        "LabSession" => decode::<LabSession>(object).map(drop),
        "LtiRegistration" => decode::<LtiRegistration>(object).map(drop),
        "ConfigMap" => part(&decode(object)?).map(drop),
        "Secret" => key::check(object),
        other => bail!(
            "it is of the kind {:?}, which needs a newer labyard",
            other.chars().take(63).collect::<String>()
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(metadata: &str, status: &str) -> LabSession {
        let session =
            format!("{{metadata: {{name: ada, {metadata}}}, spec: {{lab: intro}}, status: {{{status}}}}}");
        serde_yaml::from_str(&session).unwrap()
    }

    #[test]
    fn a_session_that_expired_before_there_were_results_is_kept_as_ended_with_its_grades() {
        let status = "phase: Ended, endedAt: '2030-01-11T09:00:00Z', score: 1/2, steps: [{id: one, passed: true, attempts: 3}]";
        let expired = stored("uid: first, namespace: labs, resourceVersion: '7', labels: {a: b}", status);
        let kept = json!(session(&expired));
        let annotations = json!({names::IDENTITY: "first"});
        assert_eq!(
            kept["metadata"],
            json!({"name": "ada", "labels": {"a": "b"}, "annotations": annotations})
        );
        assert_eq!((&kept["spec"]["state"], &kept["status"]), (&json!("Ended"), &Value::Null));

        let result = result(&expired, None).unwrap();
        assert_eq!(json!(result.metadata), json!({"name": "ada", "annotations": annotations}));
        assert_eq!(
            (result.spec.earlier[0].attempts, result.spec.end.unwrap().score.unwrap()),
            (3, "1/2".into())
        );
    }

    #[test]
    fn a_restored_session_keeps_its_first_identity_and_a_blank_one_has_no_result() {
        let restored = stored("uid: second, annotations: {labyard.dev/identity: first}", "phase: Ready");
        assert_eq!(names::identity(&session(&restored).metadata), "first");
        assert_eq!(result(&restored, None), None);
    }

    #[test]
    fn empty_values_are_no_unknown_fields_and_a_name_must_be_one() {
        let session = |name, spec| json!({"kind": "LabSession", "metadata": {"name": name}, "spec": spec});
        assert!(check(&session("ada", json!({"drift": {"ignore": []}, "user": null}))).is_ok());
        assert!(check(&session("../ada", json!({}))).is_err());
    }
}
