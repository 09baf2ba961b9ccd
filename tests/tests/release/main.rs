//! What a release is made of: its installers, its generated files, its docs, and its promises to older ones.

// The helpers are test code too.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod compat;
mod doctor;
mod generated;
mod help;
mod install;
mod layout;
mod links;
mod pod;
mod public_items;
mod report;
mod schema;

use labyard_tests::read;
use serde_json::Value;

/// `make manifests` sets this.
fn is_regenerating() -> bool {
    std::env::var_os("LABYARD_REGENERATE").is_some()
}

fn documents(yaml: &str) -> Vec<Value> {
    let parse = |document| k8s_openapi::serde::Deserialize::deserialize(document).unwrap();
    serde_yaml::Deserializer::from_str(yaml).map(parse).filter(Value::is_object).collect()
}

fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
