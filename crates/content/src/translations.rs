//! A lab folder's translations: titles from lab.yaml, and text from files such as `task.ja.md`.

use serde_json::{Map, Value, json};

use crate::document::{Document, items};
use crate::folder::{Folder, language_of};
use crate::schema::key_faults;
use crate::source::Fault;

const TRANSLATION_KEYS: [&str; 6] = ["language", "note", "title", "description", "steps", "ports"];
const STEP_KEYS: [&str; 3] = ["id", "title", "choices"];

type Fields = Map<String, Value>;

/// Adds the translated files to `spec`. `include` takes the fields, their place, a field and its file.
pub fn include(spec: &mut Fields, mut include: impl FnMut(&mut Fields, &str, &str, &str)) {
    let ids: Vec<Value> = items(spec.get("steps")).map(|step| step["id"].clone()).collect();
    let translations = spec.get_mut("translations").and_then(Value::as_array_mut).into_iter().flatten();
    for (index, translation) in translations.filter_map(Value::as_object_mut).enumerate() {
        let place = format!("spec.translations[{index}]");
        let language = translation.get("language").and_then(Value::as_str).unwrap_or_default().to_owned();
        for field in ["intro", "finish"] {
            include(translation, &place, field, &format!("{field}.{language}.md"));
        }

        let Value::Array(steps) = translation.entry("steps").or_insert(json!([])) else { continue };
        for id in &ids {
            let position = steps.iter().position(|step| step["id"] == *id).unwrap_or(steps.len());
            let mut texts = Fields::new();
            for field in ["task", "hint"] {
                let file = format!("steps/{}/{field}.{language}.md", id.as_str().unwrap_or_default());
                include(&mut texts, &format!("{place}.steps[{position}]"), field, &file);
            }
            if position == steps.len() && !texts.is_empty() {
                steps.push(json!({"id": id}));
            }
            if let Some(Value::Object(step)) = steps.get_mut(position) {
                step.extend(texts);
            }
        }
    }
}

/// Whatever was translated but would never be shown.
pub fn faults(folder: &Folder, outline: &Document) -> Vec<Fault> {
    let mut faults = Vec::new();
    let mut languages = vec![outline.value["language"].as_str().unwrap_or("en")];
    for (index, translation) in items(outline.value.get("translations")).enumerate() {
        let field = format!("translations[{index}].");
        faults.extend(key_faults(outline, &field, translation, &TRANSLATION_KEYS, &["language"]));
        if let Some(language) = translation["language"].as_str() {
            if languages.contains(&language) {
                let message = format!("the lab is already in `{language}`");
                faults.push(outline.fault(&format!("{field}language"), message));
            }
            languages.push(language);
        }
        let mut seen = Vec::new();
        for (index, step) in items(translation.get("steps")).enumerate() {
            let field = format!("{field}steps[{index}].");
            faults.extend(key_faults(outline, &field, step, &STEP_KEYS, &["id"]));
            let Some(id) = step["id"].as_str() else { continue };
            if !items(outline.value.get("steps")).any(|step| step["id"] == id) {
                faults.push(outline.fault(&field, format!("no step has the id `{id}`")));
            } else if seen.contains(&id) {
                faults.push(outline.fault(&field, format!("`{id}` is translated twice")));
            }
            seen.push(id);
        }
    }
    for (path, _) in folder.files() {
        if let Some(language) = language_of(path).filter(|language| !languages[1..].contains(language)) {
            let fix =
                format!("add `- language: {language}` under `translations:` in lab.yaml, or remove this");
            faults.push(folder.fault(path, 1, fix));
        }
    }
    faults
}
