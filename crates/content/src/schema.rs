//! Checks a document against its CRD, so that unknown keys and broken limits are found without a cluster.
//!
//! Types are left to serde, and CEL rules to the API server.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use serde_json::{Map, Value};

use crate::document::{Document, child, last_key};
use crate::source::Fault;

pub fn faults(document: &Document, crd: &CustomResourceDefinition) -> Vec<Fault> {
    let root =
        crd.spec.versions.iter().find_map(|version| version.schema.as_ref()?.open_api_v3_schema.as_ref());
    let mut faults = Vec::new();
    if let Some(spec) = root.and_then(|root| root.properties.as_ref()?.get("spec")) {
        visit("spec", &document.value["spec"], spec, &mut |field, message| {
            faults.push(document.fault(field, message))
        });
    }
    faults
}

/// The keys of the mapping at `prefix` that are not `known`, and the `needed` ones that it lacks.
pub fn key_faults(
    document: &Document,
    prefix: &str,
    value: &Value,
    known: &[&str],
    needed: &[&str],
) -> Vec<Fault> {
    let keys = value.as_object().into_iter().flat_map(Map::keys);
    let unknown = keys.filter(|key| !known.contains(&key.as_str()));
    let unknown =
        unknown.map(|key| document.fault(&format!("{prefix}{key}"), unknown_key(key, known.iter().copied())));
    let missing = needed.iter().filter(|key| value.get(key).is_none());
    unknown.chain(missing.map(|key| document.fault(prefix, format!("`{key}` is missing")))).collect()
}

pub fn unknown_key<'a>(key: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    format!("unknown key `{key}`; the keys here are {}", known.into_iter().collect::<Vec<_>>().join(", "))
}

fn visit(field: &str, value: &Value, schema: &JSONSchemaProps, report: &mut impl FnMut(&str, String)) {
    if let Some(message) = broken_limit(value, schema) {
        report(field, format!("{} {message}", last_key(field)));
    }
    match (value, &schema.properties, &schema.items) {
        (Value::Object(map), Some(properties), _) => {
            for (key, value) in map {
                match properties.get(key) {
                    Some(schema) => visit(&child(field, key), value, schema, report),
                    None => {
                        report(&child(field, key), unknown_key(key, properties.keys().map(String::as_str)))
                    }
                }
            }
        }
        (Value::Array(items), _, Some(JSONSchemaPropsOrArray::Schema(schema))) => {
            for (index, item) in items.iter().enumerate() {
                visit(&format!("{field}[{index}]"), item, schema, report);
            }
        }
        _ => {}
    }
}

fn broken_limit(value: &Value, schema: &JSONSchemaProps) -> Option<String> {
    let over = |size: usize, limit: Option<i64>, unit: &str| {
        limit
            .filter(|&limit| size as i64 > limit)
            .map(|limit| format!("has {size} {unit}; the limit is {limit}"))
    };
    match value {
        Value::String(text) if text.is_empty() && schema.min_length > Some(0) => Some("is empty".to_owned()),
        Value::String(text) => over(text.chars().count(), schema.max_length, "characters"),
        Value::Array(items) if schema.min_items > Some(items.len() as i64) => {
            schema.min_items.map(|least| format!("has {} entries; it needs at least {least}", items.len()))
        }
        Value::Array(items) => over(items.len(), schema.max_items, "entries"),
        Value::Object(map) => over(map.len(), schema.max_properties, "entries"),
        Value::Number(number) => {
            let number = number.as_f64()?;
            let low = schema
                .minimum
                .filter(|&least| number < least)
                .map(|least| format!("must be at least {least}"));
            low.or(schema.maximum.filter(|&most| number > most).map(|most| format!("must be at most {most}")))
        }
        _ => None,
    }
}
