//! The tools that a machine can have. Each is a folder of scripts, and this knows only their catalog.

use std::borrow::Cow;
use std::fmt;

use kube::core::Rule;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

const CATALOG: &str = include_str!("../../../cloud-init/guest/tools/catalog");

/// Each tool, and the tools that it needs.
fn catalog() -> impl Iterator<Item = (&'static str, Vec<&'static str>)> {
    CATALOG.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let mut words = line.split_whitespace();
        Some((words.next()?, words.collect()))
    })
}

/// Each tool with one that it needs.
fn needs() -> impl Iterator<Item = (&'static str, &'static str)> {
    catalog().flat_map(|(tool, needs)| needs.into_iter().map(move |need| (tool, need)))
}

/// The name of a tool in the catalog.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ToolName(String);

impl ToolName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ToolName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

impl TryFrom<String> for ToolName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let known: Vec<_> = catalog().map(|(tool, _)| tool).collect();
        match known.contains(&&*name) {
            true => Ok(Self(name)),
            false => Err(format!(
                "there is no tool {:?}; the tools are {}",
                format!("{name:.40}"),
                known.join(", ")
            )),
        }
    }
}

impl JsonSchema for ToolName {
    fn schema_name() -> Cow<'static, str> {
        "ToolName".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "maxLength": 32, "enum": catalog().map(|(tool, _)| tool).collect::<Vec<_>>()})
    }
}

pub(crate) fn has(tools: &[ToolName], name: &str) -> bool {
    tools.iter().any(|tool| tool.0 == name)
}

/// A sentence for each tool that is listed without one that it needs.
pub(crate) fn unmet_needs(tools: &[ToolName]) -> impl Iterator<Item = String> {
    needs().filter(|(tool, need)| has(tools, tool) && !has(tools, need)).map(describe)
}

/// The same, for the API server.
pub(crate) fn needs_rule() -> Rule {
    let rules: Vec<_> =
        needs().map(|(tool, need)| format!("(!('{tool}' in self) || '{need}' in self)")).collect();
    Rule::new(rules.join(" && ")).message(needs().map(describe).collect::<Vec<_>>().join("; ").as_str())
}

fn describe((tool, need): (&str, &str)) -> String {
    format!("the tool {tool} needs the tool {need}")
}
