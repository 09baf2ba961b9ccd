//! A plan as text and as data. Only a change's first line starts at the margin, so no value can pass for one.

use labyard_api::Blob;
use serde_json::{Value, json};

use super::diff::{Field, HIDDEN};
use super::{Action, Change};
use crate::text;

const ACTIONS: [(Action, &str, &str); 4] = [
    (Action::Create, "+", "create"),
    (Action::Update, "~", "update"),
    (Action::Replace, "-/+", "replace"),
    (Action::Destroy, "-", "destroy"),
];

pub fn data(changes: &[Change]) -> Value {
    let change = |Change { action, target, fields, warnings, refusal, .. }: &Change| {
        json!({
            "action": action,
            "apiVersion": target.resource.api_version,
            "kind": target.resource.kind,
            "namespace": target.namespace,
            "name": target.name,
            "fields": fields,
            "warnings": warnings,
            "refusal": refusal,
        })
    };
    json!({"changes": changes.iter().map(change).collect::<Vec<_>>()})
}

/// Objects outside `namespace` are shown with their own.
pub fn text(changes: &[Change], namespace: &str) -> String {
    if changes.is_empty() {
        return "no changes".to_owned();
    }
    let mut lines = Vec::new();
    for change in changes {
        let elsewhere = change.target.namespace.as_ref().filter(|own| *own != namespace);
        let place = elsewhere.map(|own| format!(" in namespace {own}")).unwrap_or_default();
        let heading = ACTIONS.iter().filter(|(action, ..)| *action == change.action);
        lines.extend(heading.map(|(_, sign, verb)| format!("{sign} {verb} {}{place}", change.target)));
        let fields = change.fields.iter().flat_map(field);
        let warnings = change.warnings.iter().map(|warning| format!("warning: {warning}"));
        let refusal = change.refusal.iter().map(|refusal| format!("refused: {refusal}"));
        lines.extend(fields.chain(warnings).chain(refusal).map(|line| format!("    {}", text::line(&line))));
    }
    let count = |wanted: Action| changes.iter().filter(|change| change.action == wanted).count();
    let totals = ACTIONS.map(|(action, _, verb)| format!("{} to {verb}", count(action)));
    format!("{}\n\nPlan: {}.", lines.join("\n"), totals.join(", "))
}

fn field(Field { path, before, after, forces_replacement }: &Field) -> Vec<String> {
    let note = if *forces_replacement { "  (forces replacement)" } else { "" };
    let line = match (before, after) {
        (Value::Null, _) => format!("+ {path}: {}{note}", brief(after)),
        (_, Value::Null) => format!("- {path}: {}{note}", brief(before)),
        (Value::String(old), Value::String(new)) if is_long(old) || is_long(new) => {
            return [format!("~ {path}:{note}")].into_iter().chain(changed_lines(old, new)).collect();
        }
        _ => format!("~ {path}: {} -> {}{note}", brief(before), brief(after)),
    };
    vec![line]
}

fn is_long(text: &str) -> bool {
    text.lines().nth(1).is_some()
}

fn brief(value: &Value) -> String {
    let is_part = |item: &Value| item.as_str().is_some_and(Blob::is_part_name);
    if let Some(parts) = value.as_array().filter(|items| !items.is_empty() && items.iter().all(is_part)) {
        return format!("({})", text::count(parts.len(), "ConfigMap"));
    }
    match value.as_str() {
        Some(HIDDEN) => HIDDEN.to_owned(),
        Some(text) if is_long(text) => format!("({} lines)", text.lines().count()),
        _ => value.to_string(),
    }
}

/// The lines from the first that differs to the last.
fn changed_lines(old: &str, new: &str) -> Vec<String> {
    let [old, new] = [old, new].map(|text| text.split('\n').collect::<Vec<_>>());
    let start = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let end =
        old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(old, new)| old == new).count();
    let marked = |sign: char, lines: &[&str]| -> Vec<String> {
        lines[start..lines.len() - end].iter().map(|line| format!("    {sign}| {line}")).collect()
    };
    [marked('-', &old), marked('+', &new)].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_to_a_script_shows_only_its_changed_lines() {
        assert_eq!(changed_lines("a\nb\nc\n", "a\nB\nc\n"), ["    -| b", "    +| B"]);
        assert_eq!(changed_lines("a\na\n", "a\na\na\n"), ["    +| a"]);
    }
}
