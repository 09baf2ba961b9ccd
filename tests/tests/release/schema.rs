//! The JSON schemas of the resources, the settings and the chart's values.

use labyard_api::Config;
use serde_json::{Value, json};

use crate::{items, read};

/// Each kind with its schema.
pub fn resources() -> Vec<(String, Value)> {
    let schema = |crd: Value| crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
    labyard_api::crds().into_iter().map(|crd| (crd.spec.names.kind.clone(), schema(json!(crd)))).collect()
}

pub fn settings() -> Value {
    let generator = schemars::generate::SchemaSettings::draft07().with(|it| it.inline_subschemas = true);
    let mut schema = generator.into_generator().into_root_schema_for::<Config>().to_value();
    schema.as_object_mut().unwrap().retain(|key, _| !matches!(key.as_str(), "$schema" | "title"));
    for_helm(&mut schema);
    schema
}

/// Helm knows no CEL, and must refuse a misspelt field, which would otherwise pass or stop the operator.
fn for_helm(schema: &mut Value) {
    let Some(object) = schema.as_object_mut() else { return };
    let rules = object.remove("x-kubernetes-validations").unwrap_or_default();
    let pattern = |rule: &Value| {
        Some(json!(rule["rule"].as_str()?.strip_prefix("self.matches(r'")?.strip_suffix("')")?))
    };
    object.extend(items(&rules).find_map(pattern).map(|pattern| ("pattern".into(), pattern)));
    if let Some(Value::Object(properties)) = object.get_mut("properties") {
        properties.values_mut().for_each(for_helm);
        object.insert("additionalProperties".into(), json!(false));
    }
    object.get_mut("items").into_iter().for_each(for_helm);
}

/// From `values.yaml`: a key with a comment is a value, typed as its default, and one without is a group.
pub fn values() -> Value {
    let text = read("charts/labyard/values.yaml");
    let defaults: Value = serde_yaml::from_str(&text).unwrap();
    let group = || json!({"type": "object", "additionalProperties": false, "properties": {}});
    let (mut root, mut parent, mut comment) = (group(), "", None);
    for line in text.lines().skip(1) {
        if let Some(text) = line.trim_start().strip_prefix("# ") {
            comment = Some(text);
            continue;
        }
        let key = line.trim_start().split_once(':').unwrap().0;
        let Some(description) = comment.take() else {
            (root["properties"][key], parent) = (group(), key);
            continue;
        };
        let (owner, default) = match line.starts_with(' ') {
            true => (&mut root["properties"][parent], &defaults[parent][key]),
            false => (&mut root, &defaults[key]),
        };
        let kind = match default {
            Value::Bool(_) => "boolean",
            Value::Number(_) => "integer",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
            _ => "string",
        };
        owner["properties"][key] = json!({"type": kind, "description": description, "default": default});
    }
    let values = &mut root["properties"];
    values["replicas"]["minimum"] = json!(1);
    values["gateway"]["properties"]["replicas"]["minimum"] = json!(1);
    values["logFormat"]["enum"] = json!(["text", "json"]);
    values["image"]["properties"]["repository"]["pattern"] = json!("^([^/@]+/)*[^/:@]+$");
    for way_in in ["ingress", "httpRoute"] {
        values[way_in]["properties"]["host"]["pattern"] = json!("^[a-z0-9.-]*$");
    }
    values["previews"]["properties"]["domain"]["pattern"] = json!("^[a-z0-9.-]*$");
    values["ingress"]["properties"]["tlsSecret"]["minLength"] = json!(1);
    root
}

/// A schema's types, without `null`.
pub fn types(schema: &Value) -> Vec<&str> {
    let names = items(&schema["type"]).chain([&schema["type"]]).filter_map(Value::as_str);
    names.filter(|name| *name != "null").collect()
}
