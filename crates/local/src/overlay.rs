//! The user's `--config`: changes that are laid over the configuration that a node chooses for the operator.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use labyard_api::Config;
use serde_json::{Value, json};

pub fn read(file: &Path) -> Result<Value> {
    let read = || {
        let text = fs::read_to_string(file)?;
        // Parsed as a Config first, for errors that have a line.
        Config::parse(&text)?;
        anyhow::Ok(serde_yaml::from_str(text.trim_start_matches('\u{feff}'))?)
    };
    read().with_context(|| format!("cannot use {} as the operator's configuration", file.display()))
}

pub fn apply(config: &Config, overlay: &Value) -> Result<Config> {
    let mut merged = json!(config);
    if !overlay.is_null() {
        crate::merge(&mut merged, overlay.clone());
    }
    let mut merged: Config = serde_json::from_value(merged)?;
    // The operator is given every setting, and would take the default lifetime for one that the user set too high.
    if merged.links.lifetime.seconds() > merged.links.max_lifetime.seconds() {
        merged.links.lifetime = merged.links.max_lifetime.clone();
    }
    Ok(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overlay(text: &str) -> Result<Value> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        read(file.path())
    }

    #[test]
    fn an_overlay_changes_only_what_it_names() {
        let base: Config = serde_yaml::from_str("{timeScale: 7, machine: {cpu: 3, memory: 1Gi}}").unwrap();
        let changed = apply(&base, &overlay("\u{feff}machine:\r\n  cpu: 1\r\n").unwrap()).unwrap();
        assert_eq!(changed, serde_yaml::from_str("{timeScale: 7, machine: {cpu: 1, memory: 1Gi}}").unwrap());
        assert_eq!(apply(&base, &overlay("").unwrap()).unwrap(), base);
    }

    #[test]
    fn the_operator_accepts_an_overlay_that_only_shortens_the_longest_link() {
        let merged = apply(&Config::default(), &overlay("links: {maxLifetime: 8h}").unwrap()).unwrap();
        assert_eq!(Config::parse(&json!(merged).to_string()).unwrap().links.lifetime.as_str(), "8h");
    }

    #[test]
    fn a_misspelt_setting_is_refused_with_its_line() {
        let error = format!("{:#}", overlay("timeScale: 2\nstartDedline: 1m\n").unwrap_err());
        assert!(error.contains("startDedline") && error.contains("line 2"), "{error}");
    }
}
