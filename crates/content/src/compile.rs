//! Turns a lab folder into a Lab. The files that go in are named here, so answers cannot be among them.

use anyhow::{Result, bail};
use labyard_api::{ObjectName, StepId};
use serde_json::{Map, Value, json};

use crate::document::Document;
use crate::folder::Folder;
use crate::manifest::Manifest;
use crate::schema::key_faults;
use crate::source::{self, Fault, Place};
use crate::{syntax, translations};

const LAB_KEYS: [&str; 8] =
    ["name", "title", "machine", "requires", "lifetime", "steps", "language", "translations"];
const STEP_KEYS: [&str; 3] = ["id", "title", "timeout"];
/// Each field of the Lab that comes from a file of its own.
const LAB_FILES: [(&str, &str); 3] = [("intro", "intro.md"), ("setup", "setup.sh"), ("library", "lib.sh")];
const INSTALL: &str = "install.sh";
const STEP_FILES: [(&str, &str); 3] = [("task", "task.md"), ("hint", "hint.md"), ("check", "check.sh")];

/// The Lab that a folder describes, once every script in it is known to parse.
pub fn compile(folder: &Folder) -> Result<Manifest> {
    let manifest = assemble(folder)?;
    source::refuse(syntax::faults(folder)?)?;
    Ok(manifest)
}

/// Like [`compile`], but without the check of shell syntax, which needs bash.
pub fn assemble(folder: &Folder) -> Result<Manifest> {
    let outline = outline(folder)?;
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
    if folder.get(INSTALL).is_some() {
        let machine = spec.entry("machine").or_insert_with(|| json!({}));
        machine
            .as_object_mut()
            .into_iter()
            .for_each(|machine| include(machine, "spec.machine", "install", INSTALL));
    }
    let steps = spec.get_mut("steps").and_then(Value::as_array_mut).into_iter().flatten();
    for (index, step) in steps.filter_map(Value::as_object_mut).enumerate() {
        let id = step.get("id").and_then(Value::as_str).unwrap_or_default().to_owned();
        for (field, file) in STEP_FILES {
            include(step, &format!("spec.steps[{index}]"), field, &format!("steps/{id}/{file}"));
        }
    }
    translations::include(&mut spec, &mut include);
    lab.value =
        json!({"apiVersion": "labyard.dev/v1", "kind": "Lab", "metadata": {"name": name}, "spec": spec});
    Manifest::new(lab)
}

fn outline(folder: &Folder) -> Result<Document, Fault> {
    let text = folder.get("lab.yaml").unwrap_or_default();
    match <[Document; 1]>::try_from(Document::parse_all(text, &folder.root.join("lab.yaml"))?) {
        Ok([outline]) if outline.value.is_object() => Ok(outline),
        _ => Err(folder.fault("lab.yaml", 1, "this must be one YAML mapping, with a `title` and `steps`")),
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
        for file in ["task.md", "check.sh"].map(|file| format!("steps/{id}/{file}")) {
            match folder.get(&file) {
                None => faults.push(at_id(format!("step `{id}` is missing its {file}"))),
                Some(text) if text.trim().is_empty() => {
                    faults.push(folder.fault(&file, 1, "the file is empty"))
                }
                Some(_) => {}
            }
        }
    }
    let stray =
        |id| outline.fault("steps", format!("no step has the id `{id}`; list it here, or remove steps/{id}"));
    faults.extend(unlisted.into_iter().map(stray));
    faults.extend(translations::faults(folder, outline));
    faults
}

#[cfg(test)]
mod tests {
    use labyard_api::{Lab, limits};

    use super::*;

    const OUTLINE: &str = "title: Demo\nsteps:\n  - id: one\n    title: First\n";

    fn compile(changes: &[(&str, &str)]) -> Result<Lab> {
        let base = [("lab.yaml", OUTLINE), ("steps/one/task.md", "TASK"), ("steps/one/check.sh", "CHECK")];
        let files = base.iter().chain(changes).map(|(path, text)| (path.to_string(), text.to_string()));
        Ok(assemble(&Folder::new("demo".into(), "demo", files))?.document.typed()?)
    }

    fn refusal(changes: &[(&str, &str)]) -> String {
        compile(changes).unwrap_err().to_string()
    }

    #[test]
    fn each_file_becomes_its_field_and_no_answer_does() {
        let lab = compile(&[
            ("intro.md", "INTRO\n \n"),
            ("install.sh", "INSTALL"),
            ("setup.sh", "SETUP"),
            ("lib.sh", "LIBRARY"),
            ("steps/one/hint.md", "HINT"),
            ("steps/one/right/a.sh", "ANSWER"),
            ("tests/lib.sh", "ANSWER"),
        ]);
        let step =
            json!({"id": "one", "title": "First", "task": "TASK\n", "hint": "HINT\n", "check": "CHECK\n"});
        let spec = json!({"title": "Demo", "intro": "INTRO\n", "machine": {"install": "INSTALL\n"}, "setup": "SETUP\n", "library": "LIBRARY\n", "steps": [step]});
        assert_eq!(json!(lab.unwrap().spec), spec);
    }

    #[test]
    fn a_bad_outline_is_refused_with_its_line() {
        for (more, message) in [
            (
                "  - id: two\n    title: Second\n",
                "demo/lab.yaml:5: step `two` is missing its steps/two/check.sh",
            ),
            ("  - title: Again\n    id: one\n", "demo/lab.yaml:6: duplicate id: `one` is already step 1"),
            ("  - {id: ../x, title: Up}\n", "demo/lab.yaml:5: \"../x\" is not a step id"),
            ("  - id: two\n", "demo/lab.yaml:5: `title` is missing"),
            (
                "    check: 'true'\n",
                "demo/lab.yaml:5: unknown key `check`; the keys here are id, title, timeout",
            ),
            ("    timeout: 1h\n", "demo/lab.yaml:5: timeout must be between 1s and 10m"),
            ("machine:\n  disk:\n    sise: 1Gi\n", "demo/lab.yaml:7: unknown key `sise`"),
            (
                "machine:\n  images:\n    - a\n    - B b\n",
                "demo/lab.yaml:8: images[1]: \"B b\" is not an image",
            ),
            ("requires: [Podman]\n", "demo/lab.yaml:5: requires[0]: unknown variant `Podman`"),
            ("name: My Lab\n", "demo/lab.yaml:5: \"My Lab\" is not an object name"),
        ] {
            let refusal = refusal(&[("lab.yaml", &format!("{OUTLINE}{more}"))]);
            assert!(refusal.contains(message), "{refusal}");
        }
    }

    #[test]
    fn a_translation_gathers_its_titles_and_files() {
        let outline = format!("{OUTLINE}translations:\n  - {{language: ja, title: 題}}\n  - language: de\n");
        let lab = compile(&[("lab.yaml", &outline), ("intro.ja.md", "序"), ("steps/one/task.ja.md", "課題")]);
        let japanese = json!({"language": "ja", "title": "題", "intro": "序\n", "steps": [{"id": "one", "task": "課題\n"}]});
        assert_eq!(json!(lab.unwrap().spec.translations), json!([japanese, {"language": "de"}]));
    }

    #[test]
    fn a_translation_that_would_never_be_shown_is_refused() {
        for (translations, message) in [
            ("[]", "demo/steps/one/hint.ja.md:1: add `- language: ja` under `translations:`"),
            ("[{language: ja, steps: [{id: two}]}]", "demo/lab.yaml:5: no step has the id `two`"),
            ("[{language: ja, steps: [{id: one}, {id: one}]}]", "`one` is translated twice"),
            ("[{language: ja}, {language: ja}]", "the lab is already in `ja`"),
            ("[{language: ja}, {language: en}]", "the lab is already in `en`"),
            ("[{language: ja}, {language: Japanese}]", "\"Japanese\" is not a language tag"),
            ("[{language: ja, intro: text}]", "unknown key `intro`"),
        ] {
            let outline = format!("{OUTLINE}translations: {translations}\n");
            let refusal = refusal(&[("lab.yaml", &outline), ("steps/one/hint.ja.md", "ヒント")]);
            assert!(refusal.contains(message), "{refusal}");
        }
    }

    #[test]
    fn a_step_folder_that_is_not_listed_is_refused() {
        assert!(
            refusal(&[("steps/lost/check.sh", "true")])
                .starts_with("demo/lab.yaml:2: no step has the id `lost`")
        );
    }

    #[test]
    fn a_large_setup_is_accepted_up_to_the_limit() {
        compile(&[("setup.sh", &"#".repeat(limits::SCRIPT - 1))]).unwrap();
        let refusal = refusal(&[("setup.sh", &"#".repeat(1 << 20))]);
        assert_eq!(refusal, "demo/setup.sh:1: setup has 1048577 characters; the limit is 262144");
    }

    #[test]
    fn a_lab_too_large_for_the_cluster_is_refused() {
        let wide = "語".repeat(limits::SCRIPT - 1);
        assert!(refusal(&[("setup.sh", &wide), ("lib.sh", &wide)]).contains("the limit is 1048576 (1 MiB)"));
    }
}
