//! Turns a lab folder into a Lab. The files that go in are named here, so answers cannot be among them.

use std::collections::HashSet;

use anyhow::{Result, bail};
use labyard_api::{Blob, LabImage, ObjectName, StepId};
use serde_json::{Map, Value, json};

use crate::document::Document;
use crate::folder::Folder;
use crate::manifest::Manifest;
use crate::schema::key_faults;
use crate::source::{self, Fault, Place};
use crate::{assets, images, machines, ports, strays, syntax, translations};

const LAB_KEYS: [&str; 12] = [
    "name",
    "title",
    "description",
    "machine",
    "machines",
    "requires",
    "lifetime",
    "files",
    "ports",
    "steps",
    "language",
    "translations",
];
const STEP_KEYS: [&str; 7] = ["id", "title", "timeout", "points", "optional", "quiz", "machine"];
/// Each field of the Lab that comes from a file of its own.
const LAB_FILES: [(&str, &str); 5] = [
    ("intro", "intro.md"),
    ("finish", "finish.md"),
    ("setup", "setup.sh"),
    ("shell", "shell.sh"),
    ("library", "lib.sh"),
];
const INSTALL: &str = "install.sh";
const STEP_FILES: [(&str, &str); 5] = [
    ("task", "task.md"),
    ("hint", "hint.md"),
    ("check", "check.sh"),
    ("verify", "verify.sh"),
    ("setup", "setup.sh"),
];

/// The Lab that a folder describes, once every script in it is known to parse.
pub fn compile(folder: &Folder) -> Result<Manifest> {
    let manifest = assemble(folder)?;
    source::refuse(syntax::faults(folder)?)?;
    Ok(manifest)
}

/// Like [`compile`], but without the check of shell syntax, which needs bash.
pub fn assemble(folder: &Folder) -> Result<Manifest> {
    let outline = folder.outline()?;
    source::refuse(outline_faults(folder, &outline))?;

    let mut spec = outline.value.as_object().cloned().unwrap_or_default();
    let name = spec.remove("name").unwrap_or_else(|| folder.name.clone().into());
    if name == folder.name && folder.name.parse::<ObjectName>().is_err() {
        bail!(outline.fault(
            "name",
            format!("{name} cannot name a Lab; set `name:` to lower-case letters, digits and '-'")
        ));
    }
    let mut lab = outline.moved(Value::Null, "", "spec");
    lab.set_origin("metadata.name".to_owned(), outline.origin("name"));
    let mut include = |fields: &mut Map<String, Value>, parent: &str, field: &str, file: &str| {
        if let Some(text) = folder.get(file) {
            // Editors disagree on how a file ends, which must not make a different Lab.
            fields.insert(field.to_owned(), format!("{}\n", text.trim_ascii_end()).into());
            lab.set_origin(format!("{parent}.{field}"), Place::new(folder.root.join(file), 1));
        }
    };
    for (field, file) in LAB_FILES {
        include(&mut spec, "spec", field, file);
    }
    include_install(folder, &mut spec, "spec", INSTALL, &mut include);
    let entries = spec.get_mut("machines").and_then(Value::as_array_mut).into_iter().flatten();
    for (index, entry) in entries.filter_map(Value::as_object_mut).enumerate() {
        let within = format!("machines/{}", entry.get("name").and_then(Value::as_str).unwrap_or_default());
        let place = format!("spec.machines[{index}]");
        include(entry, &place, "setup", &format!("{within}/setup.sh"));
        include_install(folder, entry, &place, &format!("{within}/{INSTALL}"), &mut include);
    }
    let steps = spec.get_mut("steps").and_then(Value::as_array_mut).into_iter().flatten();
    for (index, step) in steps.filter_map(Value::as_object_mut).enumerate() {
        let id = step.get("id").and_then(Value::as_str).unwrap_or_default().to_owned();
        for (field, file) in STEP_FILES {
            include(step, &format!("spec.steps[{index}]"), field, &format!("steps/{id}/{file}"));
        }
    }
    translations::include(&mut spec, &mut include);

    let (mut config_maps, mut warnings) = (Vec::new(), strays::warnings(folder, &outline));
    let mut store = |bytes: &[u8]| {
        let (blob, parts) = Blob::split(bytes);
        config_maps.extend(parts);
        blob
    };
    if let Some(archive) = assets::pack(folder, &outline, &mut warnings)? {
        spec.insert("assets".to_owned(), json!(store(&archive)));
    }
    let images = images::gather(folder, &outline, &mut warnings);
    if !images.is_empty() {
        let images = images.into_iter().map(|(path, bytes)| LabImage { path, blob: store(bytes) });
        spec.insert("images".to_owned(), json!(images.collect::<Vec<_>>()));
    }
    let mut seen = HashSet::new();
    config_maps.retain(|part| seen.insert(part.metadata.name.clone()));
    warnings.extend(ports::link_warnings(folder, &outline));
    warnings.sort();
    lab.value =
        json!({"apiVersion": "labyard.dev/v1", "kind": "Lab", "metadata": {"name": name}, "spec": spec});
    Ok(Manifest { config_maps, warnings, ..Manifest::new(lab)? })
}

/// An install script goes in the `machine` of these fields, which is made for it if need be.
fn include_install(
    folder: &Folder,
    fields: &mut Map<String, Value>,
    place: &str,
    file: &str,
    mut include: impl FnMut(&mut Map<String, Value>, &str, &str, &str),
) {
    if folder.get(file).is_some()
        && let Value::Object(machine) = fields.entry("machine").or_insert_with(|| json!({}))
    {
        include(machine, &format!("{place}.machine"), "install", file);
    }
}

/// What is wrong with lab.yaml's keys, and where it disagrees with the files beside it.
fn outline_faults(folder: &Folder, outline: &Document) -> Vec<Fault> {
    let mut faults = key_faults(outline, "", &outline.value, &LAB_KEYS, &["title"]);
    if folder.get(INSTALL).is_some() && outline.value["machine"].get("install").is_some() {
        faults.push(outline.fault("machine.install", format!("there is an {INSTALL} too; keep one of them")));
    }
    let mut unlisted = folder.step_folders();
    for (index, step) in outline.value["steps"].as_array().into_iter().flatten().enumerate() {
        let field = format!("steps[{index}].");
        faults.extend(key_faults(outline, &field, step, &STEP_KEYS, &["id", "title"]));
        let Some(id) = step.get("id") else { continue };
        let id = id.as_str().map_or_else(|| id.to_string(), str::to_owned);
        unlisted.remove(id.as_str());
        let at_id = |message: String| outline.fault(&format!("{field}id"), message);
        if let Err(malformed) = id.parse::<StepId>() {
            faults.push(at_id(malformed.to_string()));
            continue;
        }
        if let Some(first) = (0..index).find(|&earlier| outline.value["steps"][earlier]["id"] == id) {
            faults.push(at_id(format!("duplicate id: `{id}` is already step {}", first + 1)));
            continue;
        }
        for file in ["task.md", "check.sh", "verify.sh"].map(|file| format!("steps/{id}/{file}")) {
            match folder.get(&file) {
                None if file.ends_with(".md") => {
                    faults.push(at_id(format!("step `{id}` is missing its {file}")))
                }
                Some(text) if text.trim().is_empty() => {
                    faults.push(folder.fault(&file, 1, "the file is empty"))
                }
                _ => {}
            }
        }
    }
    let stray =
        |id| outline.fault("steps", format!("no step has the id `{id}`; list it here, or remove steps/{id}"));
    faults.extend(unlisted.into_iter().map(stray));
    faults.extend(machines::outline_faults(folder, outline));
    faults.extend(ports::outline_faults(outline));
    faults.extend(translations::faults(folder, outline));
    faults
}

#[cfg(test)]
mod tests;
