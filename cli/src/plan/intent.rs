//! What is sent for an object in the files, and what of a stored object counts as its content.

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use labyard_api::names;
use labyard_api::names::KUBECTL_APPLIED;
use serde_json::{Map, Value, json};

use super::{LABYARD, Target};
use crate::class::early_end;

/// The keys, without their values, that the files last had. Ownership of a field is lost with any hand edit.
const APPLIED_KEYS: &str = "labyard.dev/applied-keys";
const SERVER_METADATA: [&str; 6] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];

/// An object without what the server and the tools keep for themselves.
pub fn content(object: &Value) -> Value {
    let mut object = object.clone();
    remove(&mut object, &["status"]);
    SERVER_METADATA.iter().for_each(|field| remove(&mut object, &["metadata", field]));
    [APPLIED_KEYS, KUBECTL_APPLIED]
        .iter()
        .for_each(|key| remove(&mut object, &["metadata", "annotations", key]));
    if object["metadata"]["annotations"] == json!({}) {
        remove(&mut object, &["metadata", "annotations"]);
    }
    object
}

/// Changes when the object is edited or made again, and not with its status.
pub fn fingerprint(live: &Value) -> String {
    names::hash(&[&live["metadata"]["uid"].to_string(), &content(live).to_string()])
}

/// The object as the files have it, in the form in which it would be stored.
pub fn wanted(target: &Target, written: &Value) -> Result<Value> {
    let mut object = content(written);
    drop_nulls(&mut object);
    match &target.namespace {
        Some(namespace) => object["metadata"]["namespace"] = json!(namespace),
        None => remove(&mut object, &["metadata", "namespace"]),
    }
    if target.kind() == ("", "Secret") {
        // The server moves these to `data` itself, but then never removes one.
        let texts =
            object.as_object_mut().and_then(|fields| fields.remove("stringData")).unwrap_or(json!({}));
        let (Some(texts), true) = (texts.as_object(), object["data"].is_null() || object["data"].is_object())
        else {
            anyhow::bail!("data and stringData must be maps");
        };
        for (key, text) in texts {
            let Some(text) = text.as_str() else {
                anyhow::bail!("stringData.{key} must be text; put it in quotes")
            };
            object["data"][key] = json!(ByteString(text.into()));
        }
        // The server would quote the value in its refusal.
        if let Some((key, _)) =
            object["data"].as_object().into_iter().flatten().find(|(_, value)| !value.is_string())
        {
            anyhow::bail!("data.{key} must be base64 text");
        }
    }
    Ok(object)
}

/// What to apply. It keeps the resets, restarts and ends that Labyard's own commands gave `live`.
pub fn sent(target: &Target, wanted: &Value, live: &Value) -> Value {
    let mut sent = wanted.clone();
    let spec = &live["spec"];
    match target.kind() {
        (LABYARD, "LabSession") => {
            for count in ["resets", "restarts"] {
                if spec[count].as_i64() > wanted["spec"][count].as_i64() {
                    sent["spec"][count] = spec[count].clone();
                }
            }
            for (machine, count) in spec["machineRestarts"].as_object().into_iter().flatten() {
                // The server refuses anything but a map, and says where.
                let asked = &wanted["spec"]["machineRestarts"];
                if (asked.is_null() || asked.is_object()) && count.as_i64() > asked[machine].as_i64() {
                    sent["spec"]["machineRestarts"][machine] = count.clone();
                }
            }
            // Any other state would force a replacement, and so delete the grades.
            if spec["state"] == "Ended" {
                sent["spec"]["state"] = spec["state"].clone();
            }
        }
        (LABYARD, "LabClass") => {
            if let Some(ended) = early_end::standing(live, time(&wanted["spec"]["endsAt"])) {
                sent["spec"]["endsAt"] = spec["endsAt"].clone();
                // The schema refuses a start that is not before the end.
                if time(&wanted["spec"]["startsAt"]) >= Some(ended) {
                    sent["spec"]["startsAt"] = spec["startsAt"].clone();
                    drop_nulls(&mut sent);
                }
            }
        }
        (LABYARD, _) => {}
        _ if target.is_blob_part() => {}
        _ => sent["metadata"]["annotations"][APPLIED_KEYS] = json!(keys(wanted).to_string()),
    }
    sent
}

/// `merged`, the result of a server-side apply, without the fields that such an apply leaves behind.
pub fn exact(target: &Target, sent: &Value, live: &Value, merged: &Value) -> Value {
    let mut exact = merged.clone();
    let annotations = &live["metadata"]["annotations"];
    let recorded = [APPLIED_KEYS, KUBECTL_APPLIED].iter().find_map(|key| annotations[key].as_str());
    if let Some(earlier) = recorded.and_then(|text| serde_json::from_str::<Value>(text).ok()) {
        remove_abandoned(&mut exact, &content(&earlier), sent);
        if let Some(texts) = earlier.get("stringData") {
            remove_abandoned(&mut exact, &json!({"data": texts}), sent);
        }
    }
    if target.resource.group == LABYARD {
        // No platform fills in our specs, so the file is all of it, but for a stop or an end by command.
        exact["spec"] = sent["spec"].clone();
        for field in ["state", "endsAt"] {
            if sent["spec"][field].is_null() && !merged["spec"][field].is_null() {
                exact["spec"][field] = merged["spec"][field].clone();
            }
        }
    }
    exact
}

pub fn time(field: &Value) -> Option<Timestamp> {
    field.as_str()?.parse().ok()
}

fn remove_abandoned(object: &mut Value, earlier: &Value, now: &Value) {
    let Some(fields) = object.as_object_mut() else { return };
    for (key, earlier) in earlier.as_object().into_iter().flatten() {
        let Some(field) = fields.get_mut(key) else { continue };
        remove_abandoned(field, earlier, &now[key]);
        // Others may have put keys of their own in the same map.
        if now[key].is_null() && field.as_object().is_none_or(Map::is_empty) {
            fields.remove(key);
        }
    }
}

fn keys(value: &Value) -> Value {
    value
        .as_object()
        .map_or(json!(0), |fields| fields.iter().map(|(key, value)| (key.clone(), keys(value))).collect())
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn remove(object: &mut Value, path: &[&str]) {
    if let Some((last, parents)) = path.split_last()
        && let Some(Value::Object(parent)) =
            parents.iter().try_fold(object, |parent, field| parent.get_mut(field))
    {
        parent.remove(*last);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_that_the_files_once_had_are_removed() {
        let mut object = json!({"labels": {"ours": "edited", "theirs": "1"}, "limits": {"cpu": 1}, "kept": 1, "filled": 1});
        let earlier = keys(&json!({"labels": {"ours": "1"}, "limits": {"cpu": 1}, "kept": 1}));
        remove_abandoned(&mut object, &earlier, &json!({"kept": 2}));
        assert_eq!(object, json!({"labels": {"theirs": "1"}, "kept": 1, "filled": 1}));
    }

    #[test]
    fn a_fingerprint_follows_the_content_and_not_the_status() {
        let object = |uid, version, spec| json!({"metadata": {"uid": uid, "resourceVersion": version}, "spec": spec, "status": version});
        assert_eq!(fingerprint(&object(1, 1, 1)), fingerprint(&object(1, 2, 1)));
        assert_ne!(fingerprint(&object(1, 1, 1)), fingerprint(&object(1, 1, 2)));
        assert_ne!(fingerprint(&object(1, 1, 1)), fingerprint(&object(2, 1, 1)));
    }

    fn sent_spec(kind: &str, wanted: &Value, live: &Value) -> Value {
        let resource = crate::cluster::resource("labyard.dev/v1", kind);
        let target = Target { resource, namespace: None, name: "a".into() };
        sent(&target, &json!({"spec": wanted}), live)["spec"].clone()
    }

    #[test]
    fn an_ended_session_stays_ended_whatever_state_its_file_has() {
        let ended = json!({"spec": {"state": "Ended"}});
        for wanted in [json!({}), json!({"state": "Running"}), json!({"state": "Stopped"})] {
            assert_eq!(sent_spec("LabSession", &wanted, &ended), ended["spec"]);
        }
    }

    #[test]
    fn only_a_new_end_opens_a_class_that_a_command_ended() {
        let [ended, start, planned, new] = [1, 2, 3, 4].map(|day| format!("2030-01-0{day}T00:00:00Z"));
        let mark = labyard_client::classes::early_end_mark(ended.parse().unwrap(), planned.parse().ok());
        let live = |end| json!({"metadata": {"annotations": {labyard_api::names::ENDED_EARLY: mark}}, "spec": {"endsAt": end}});
        for unchanged in [
            json!({"startsAt": start}),
            json!({"startsAt": start, "endsAt": planned}),
            json!({"endsAt": "2030-01-03T09:00:00.7+09:00"}),
        ] {
            assert_eq!(sent_spec("LabClass", &unchanged, &live(&ended)), json!({"endsAt": ended}));
            assert_eq!(sent_spec("LabClass", &unchanged, &live(&new)), unchanged, "it has been opened since");
        }
        let again = json!({"startsAt": start, "endsAt": new});
        assert_eq!(sent_spec("LabClass", &again, &live(&ended)), again);
    }
}
