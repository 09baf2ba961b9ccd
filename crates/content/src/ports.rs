//! What can be wrong with a lab's `ports` and its `port:` links.

use labyard_api::{LabPort, LabSpec};

use crate::document::{Document, items};
use crate::folder::Folder;
use crate::source::Fault;
use crate::{markdown, texts};

/// Entries of lab.yaml that serde would refuse in Rust's words.
pub fn outline_faults(outline: &Document) -> Vec<Fault> {
    let translations = items(outline.value.get("translations")).enumerate();
    let lists = translations.map(|(index, text)| (format!("translations[{index}].ports"), text.get("ports")));
    let mut faults = Vec::new();
    for (list, ports) in lists.chain([("ports".to_owned(), outline.value.get("ports"))]) {
        for (index, _) in items(ports).enumerate().filter(|(_, entry)| !entry["port"].is_i64()) {
            let message = "write each port as {port: 8080, title: The site}, with a number and no quotes";
            faults.push(outline.fault(&format!("{list}[{index}].port"), message));
        }
    }
    faults
}

pub fn faults(document: &Document, lab: &LabSpec) -> Vec<Fault> {
    let translations = lab.translations.iter().enumerate();
    let lists = translations.map(|(index, text)| (format!("spec.translations[{index}].ports"), &text.ports));
    let mut faults = Vec::new();
    for (list, ports) in lists.chain([("spec.ports".to_owned(), &lab.ports)]) {
        for (index, LabPort { port, machine, .. }) in ports.iter().enumerate() {
            let is_among = |ports: &[LabPort]| {
                ports.iter().any(|other| (other.port, &other.machine) == (*port, machine))
            };
            let message = if is_among(&ports[..index]) {
                format!("port {port} is listed twice")
            } else if !is_among(&lab.ports) {
                format!("the lab has no port {port}; list it under the lab's own `ports` too")
            } else {
                continue;
            };
            faults.push(document.fault(&format!("{list}[{index}].port"), message));
        }
    }
    faults
}

/// These are warnings, because the first release took such a link for one that leads nowhere.
pub fn link_warnings(folder: &Folder, outline: &Document) -> Vec<Fault> {
    let mut warnings = Vec::new();
    texts::each(folder, outline, |_, text, place| {
        if items(outline.value.get("machines")).next().is_none() {
            warnings.extend(markdown::machines(text).iter().map(|(name, spelling)| {
                place(spelling)
                    .fault(format!("this names the machine `{name}`, and the lab has no `machines`"))
            }));
        }
        warnings.extend(markdown::malformed_port_links(text).iter().map(|url| {
            let fix = "write port:8080 or port:8080/path, with a number from 1 to 65535";
            place(url).fault(format!("the link {url:?} opens nothing; {fix}"))
        }));
    });
    warnings
}
