//! What can be wrong with a lab's `machines`, and with whatever names one of them.

use std::collections::BTreeSet;

use labyard_api::{LabSpec, MachineName};

use crate::document::{Document, items};
use crate::folder::Folder;
use crate::schema::key_faults;
use crate::source::Fault;
use crate::{markdown, texts};

const KEYS: [&str; 2] = ["name", "machine"];

/// Where lab.yaml disagrees with the folders under `machines/`, and with the names in its texts.
pub fn outline_faults(folder: &Folder, outline: &Document) -> Vec<Fault> {
    let mut faults = Vec::new();
    let mut names = BTreeSet::new();
    for (index, entry) in items(outline.value.get("machines")).enumerate() {
        let field = format!("machines[{index}].");
        faults.extend(key_faults(outline, &field, entry, &KEYS, &["name"]));
        let name = entry["name"].as_str().unwrap_or_default();
        names.insert(name);
        let install = format!("machines/{name}/install.sh");
        if folder.get(&install).is_some() && entry["machine"].get("install").is_some() {
            let message = format!("there is a {install} too; keep one of them");
            faults.push(outline.fault(&format!("{field}machine.install"), message));
        }
    }
    // A lab of one machine may have a folder or a link of this form for reasons of its own, which gets a warning.
    if names.is_empty() {
        return faults;
    }
    let unknown =
        |name: &str| format!("no machine has the name `{name}`; list it under `machines:` in lab.yaml");
    for (path, _) in folder.files() {
        if let ["machines", name, ..] = path.split('/').collect::<Vec<_>>()[..]
            && !names.contains(name)
        {
            faults.push(folder.fault(path, 1, unknown(name)));
        }
    }
    texts::each(folder, outline, |_, text, place| {
        let named = markdown::machines(text).into_iter().filter(|(name, _)| !names.contains(name.as_str()));
        faults.extend(named.map(|(name, spelling)| place(&spelling).fault(unknown(&name))));
    });
    faults
}

/// The rules that the schema holds as CEL.
pub fn faults(document: &Document, lab: &LabSpec) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (index, entry) in lab.machines.iter().enumerate() {
        let at = |field: &str, message| document.fault(&format!("spec.machines[{index}].{field}"), message);
        if let Some(first) = lab.machines[..index].iter().position(|other| other.name == entry.name) {
            faults.push(at("name", format!("`{}` is already the name of machine {}", entry.name, first + 1)));
        } else if entry.name.as_str() == "localhost" {
            faults.push(at("name", "localhost cannot be a machine's name".to_owned()));
        }
        let own = entry.machine.iter().flat_map(|machine| machine.faults());
        faults.extend(own.map(|(field, message)| at(&format!("machine.{field}"), message)));
    }
    let lists: [(&str, Vec<&Option<MachineName>>); 3] = [
        ("steps", lab.steps.iter().map(|step| &step.machine).collect()),
        ("files", lab.files.iter().map(|file| &file.machine).collect()),
        ("ports", lab.ports.iter().map(|port| &port.machine).collect()),
    ];
    for (list, names) in lists {
        for (index, name) in names.into_iter().enumerate() {
            if let Err(unknown) = lab.machine_index(name.as_ref().map(MachineName::as_str)) {
                faults.push(document.fault(&format!("spec.{list}[{index}].machine"), unknown.to_string()));
            }
        }
    }
    faults
}
