//! tests/cheats.yaml: the cheats that pass, which the author has looked at and accepts.

use std::collections::BTreeMap;

use anyhow::Result;
use labyard_api::{LabSpec, StepKind, yaml};
use labyard_content::{Document, Folder, source};

pub const FILE: &str = "tests/cheats.yaml";

/// Reasons, by the cheat's name.
pub type Reasons = BTreeMap<String, String>;

/// By step.
#[derive(Debug, Default)]
pub struct Accepted(BTreeMap<String, Reasons>);

impl Accepted {
    pub fn read(folder: &Folder, lab: &LabSpec) -> Result<Self> {
        let (mut accepted, mut faults) = (BTreeMap::<_, Reasons>::new(), Vec::new());
        for document in Document::parse_all(folder.get(FILE).unwrap_or_default(), &folder.root.join(FILE))? {
            let steps: BTreeMap<String, BTreeMap<String, Option<String>>> = document.typed()?;
            for (id, cheats) in steps {
                if !lab.steps.iter().any(|step| step.id.as_str() == id && step.kind() == StepKind::Check) {
                    faults.push(
                        document
                            .fault(&id, format!("the lab has no step {id:?} with a check; remove it here")),
                    );
                }
                for (name, reason) in cheats {
                    let (field, reason) =
                        (format!("{id}.{name}"), reason.unwrap_or_default().trim().to_owned());
                    if !name.starts_with("cheat/") {
                        faults.push(document.fault(
                            &field,
                            format!("{name:?} is not a cheat, whose name starts with cheat/"),
                        ));
                    } else if reason.is_empty() {
                        faults.push(
                            document.fault(&field, format!("{name} has no reason; say why it may pass")),
                        );
                    }
                    accepted.entry(id.clone()).or_default().insert(name, reason);
                }
            }
        }
        source::refuse(faults)?;
        Ok(Self(accepted))
    }

    pub fn of(&self, step: &str) -> Reasons {
        self.0.get(step).cloned().unwrap_or_default()
    }
}

/// The lines that accept a cheat, once a reason is put between the quotes.
pub fn entry(step: &str, name: &str) -> Result<String> {
    Ok(yaml::to_string(&BTreeMap::from([(step, BTreeMap::from([(name, "")]))]))?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Accepted> {
        let steps = json!([{"id": "a", "title": "", "task": "", "check": "true"}, {"id": "page", "title": "", "task": ""}]);
        let folder = Folder::new("lab".into(), "lab", [(FILE.to_owned(), text.to_owned())]);
        Accepted::read(&folder, &serde_json::from_value(json!({"steps": steps}))?)
    }

    #[test]
    fn the_suggested_entry_is_refused_until_it_has_a_reason() {
        let name = "cheat/paste:a b: #c.txt";
        let entry = entry("a", name).unwrap();
        assert!(
            read(&entry)
                .unwrap_err()
                .to_string()
                .contains("cheats.yaml:2: cheat/paste:a b: #c.txt has no reason")
        );
        assert_eq!(read(&entry.replace("\"\"", "It is given.")).unwrap().of("a")[name], "It is given.");
    }

    #[test]
    fn an_entry_that_can_match_nothing_is_refused_with_its_line() {
        let said = read("a:\n  paste:x: y\n  cheat/paste:x:\npage: {}\ngone: {}\n").unwrap_err().to_string();
        for fault in [
            ":2: \"paste:x\" is not a cheat",
            ":3: cheat/paste:x has no reason",
            ":4: the lab has no",
            ":5: the lab has no",
        ] {
            assert!(said.contains(fault), "{said}");
        }
        assert!(read("- a\n").is_err() && read("# None yet.\n").is_ok());
    }
}
