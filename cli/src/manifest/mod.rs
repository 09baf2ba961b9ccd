//! Loads what `-f` names: YAML files, stdin, lab folders and folders of those. No cluster is involved.

mod document;
mod schema;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{CustomResourceExt, Resource};
use labyard_api::{Lab, LabClass, LabPool, LabSession, MachineSpec, ObjectName, Step, limits};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use self::document::Document;
pub use self::schema::unknown_key;
use crate::lab::{self, Folder};
use crate::source::{self, Fault};

#[derive(clap::Args)]
pub struct Files {
    /// A YAML file, a lab folder, a folder of either, or - for stdin. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR", required = true, num_args = 1..)]
    pub paths: Vec<PathBuf>,
}

/// An object as the user wrote it. If it is one of Labyard's, it is known to fit its type.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub resource: ApiResource,
    pub name: String,
    pub namespace: Option<String>,
    pub document: Document,
}

/// A set loses what its files lack. So for one, an empty folder means "nothing", and any empty file is taken for
/// a generator that failed.
pub fn load(paths: &[PathBuf], is_set: bool) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for path in paths {
        let found = load_path(path, is_set)?;
        if found.is_empty() && !(is_set && path.is_dir() && source::entries(path)?.is_empty()) {
            let depth = if path.is_dir() { "; other subfolders are not searched" } else { "" };
            bail!("{} holds no lab folder and no YAML resource{depth}", path.display());
        }
        manifests.extend(found);
    }
    refuse_repeats(manifests.iter().map(|manifest| (manifest, manifest.namespace.as_deref())))?;
    manifests.sort_by_key(|manifest| !manifest.is::<Lab>());
    Ok(manifests)
}

fn load_path(path: &Path, is_set: bool) -> Result<Vec<Manifest>> {
    if path == "-" {
        let stdin = Path::new("<stdin>");
        return load_yaml(&source::read_text_from(std::io::stdin(), stdin)?, stdin);
    }
    if Folder::is_lab(path) {
        return Ok(vec![lab::compile(&Folder::read(path)?)?]);
    }
    if !path.is_dir() {
        let found = load_yaml(&source::read_text(path)?, path)?;
        if is_set && found.is_empty() {
            bail!(
                "{} holds no YAML resource\nTo destroy what it had, remove the file; an empty folder destroys the \
                 whole set.",
                path.display()
            );
        }
        return Ok(found);
    }
    let is_yaml =
        |path: &Path| path.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json");
    let wanted = source::entries(path)?.into_iter().filter(|path| Folder::is_lab(path) || is_yaml(path));
    Ok(wanted.map(|path| load_path(&path, is_set)).collect::<Result<Vec<_>>>()?.concat())
}

fn load_yaml(text: &str, file: &Path) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for document in Document::parse_all(text, file)? {
        match document.value["items"].as_array().filter(|_| document.value["kind"] == "List") {
            None => manifests.push(Manifest::new(document)?),
            Some(items) => {
                for (index, item) in items.iter().enumerate() {
                    manifests.push(Manifest::new(document.moved(
                        item.clone(),
                        &format!("items[{index}]"),
                        "",
                    ))?);
                }
            }
        }
    }
    Ok(manifests)
}

/// Fails if two of these, each with the namespace that it is bound for, are the same object.
pub fn refuse_repeats<'a>(placed: impl Iterator<Item = (&'a Manifest, Option<&'a str>)>) -> Result<()> {
    let mut seen = BTreeMap::new();
    let repeats = placed.filter_map(|(Manifest { resource, name, document, .. }, namespace)| {
        let here = document.origin("metadata.name");
        let first = seen.insert((&resource.group, &resource.kind, namespace, name), here.clone())?;
        Some(here.fault(format!("{}/{name} is also at {first}", resource.kind)))
    });
    source::refuse(repeats.collect())
}

impl Manifest {
    pub fn new(document: Document) -> Result<Self> {
        match document.value["kind"].as_str() {
            Some("Lab") => {
                let (manifest, lab) = Self::of_kind::<Lab>(document)?;
                source::refuse(lab_faults(&manifest.document, &lab))?;
                Ok(manifest)
            }
            Some("LabSession") => Ok(Self::of_kind::<LabSession>(document)?.0),
            Some("LabPool") => Ok(Self::of_kind::<LabPool>(document)?.0),
            Some("LabClass") => Ok(Self::of_kind::<LabClass>(document)?.0),
            Some(kind)
                if document.value["apiVersion"]
                    .as_str()
                    .is_some_and(|api| api.starts_with("labyard.dev")) =>
            {
                bail!(document.fault("kind", format!("{kind} is not Lab, LabSession, LabPool or LabClass")))
            }
            Some(_) => Self::foreign(document),
            None if document.value["format"]
                .as_str()
                .is_some_and(|format| format.starts_with("labyard-plan/")) =>
            {
                bail!(document.fault("", "this is a saved plan; give it to `labyard apply` without -f, and keep it out of the folder"))
            }
            None => bail!(
                document.fault("", "this is not a resource: it has no `kind`. For a lab, name its folder")
            ),
        }
    }

    /// Any other kind is left to the API server to validate, and to say its plural.
    fn foreign(document: Document) -> Result<Self> {
        let object: DynamicObject = document.typed()?;
        // These become parts of URLs.
        let is_safe = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c))
        };
        let types = object.types.filter(|types| types.api_version.splitn(2, '/').all(is_safe));
        let Some(kind) = types.and_then(|types| GroupVersionKind::try_from(types).ok()) else {
            bail!(document.fault("apiVersion", "apiVersion must be a version such as v1 or kubevirt.io/v1"))
        };
        let Some(name) = object.metadata.name.filter(|name| is_safe(name)) else {
            bail!(document.fault("metadata.name", "metadata.name is missing, or is not an object's name"))
        };
        let namespace = object.metadata.namespace;
        if let Some(Err(error)) = namespace.as_deref().map(str::parse::<ObjectName>) {
            bail!(document.fault("metadata.namespace", error.to_string()))
        }
        Ok(Self { resource: ApiResource::from_gvk(&kind), name, namespace, document })
    }

    fn of_kind<K>(document: Document) -> Result<(Self, K)>
    where
        K: Resource<DynamicType = ()> + CustomResourceExt + DeserializeOwned,
    {
        let resource = K::api_resource();
        let mut faults = schema::faults(&document, &K::crd());
        if document.value["apiVersion"] != resource.api_version {
            faults.push(document.fault("apiVersion", format!("apiVersion must be {}", resource.api_version)));
        }
        let known = ["apiVersion", "kind", "metadata", "spec", "status"];
        let keys = document.value.as_object().into_iter().flat_map(|map| map.keys());
        faults.extend(
            keys.filter(|key| !known.contains(&key.as_str()))
                .map(|key| document.fault(key, unknown_key(key, known))),
        );
        source::refuse(faults)?;

        let object: K = document.typed()?;
        source::refuse(machine_faults(&document))?;
        let checked = |field: &str, name: &str| {
            name.parse::<ObjectName>()
                .map(|name| name.to_string())
                .map_err(|error| document.fault(field, error.to_string()))
        };
        let Some(name) = &object.meta().name else {
            bail!(document.fault("metadata", "metadata.name is missing"))
        };
        let name = checked("metadata.name", name)?;
        let namespace =
            object.meta().namespace.as_deref().map(|name| checked("metadata.namespace", name)).transpose()?;
        Ok((Self { resource, name, namespace, document }, object))
    }

    pub fn is<K: Resource<DynamicType = ()>>(&self) -> bool {
        self.resource.kind == K::kind(&())
    }

    /// The namespace that this belongs in. As in kubectl, `-n` may not contradict the file.
    pub fn namespace_within<'a>(&'a self, flag: Option<&str>, default: &'a str) -> Result<&'a str, Fault> {
        match (self.namespace.as_deref(), flag) {
            (Some(own), Some(flag)) if own != flag => Err(self
                .document
                .fault("metadata.namespace", format!("the namespace is {own}, but -n says {flag}"))),
            (own, _) => Ok(own.unwrap_or(default)),
        }
    }
}

/// The limits on `spec.machine`, in whichever kind has one, that the schema holds as CEL.
fn machine_faults(document: &Document) -> Vec<Fault> {
    let faults = MachineSpec::deserialize(&document.value["spec"]["machine"]).unwrap_or_default().faults();
    faults
        .into_iter()
        .map(|(field, message)| document.fault(&format!("spec.machine.{field}"), message))
        .collect()
}

/// The limits on a Lab that its schema holds as CEL, or cannot hold at all.
fn lab_faults(document: &Document, lab: &Lab) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (index, step) in lab.spec.steps.iter().enumerate() {
        if let Some(first) = lab.spec.steps[..index].iter().position(|other| other.id == step.id) {
            let message = format!("the id `{}` is already that of step {}", step.id, first + 1);
            faults.push(document.fault(&format!("spec.steps[{index}].id"), message));
        }
        if !(1..=Step::MAX_TIMEOUT_SECONDS).contains(&step.timeout_seconds()) {
            let message = format!("timeout must be between 1s and {}m", Step::MAX_TIMEOUT_SECONDS / 60);
            faults.push(document.fault(&format!("spec.steps[{index}].timeout"), message));
        }
    }
    let lifetime = lab.spec.lifetime.clone().unwrap_or_default();
    if lifetime.ttl.zip(lifetime.max_ttl).is_some_and(|(ttl, cap)| ttl.seconds() > cap.seconds()) {
        faults.push(document.fault("spec.lifetime.ttl", "ttl must not be longer than maxTtl"));
    }
    let bytes = document.value.to_string().len();
    if bytes > limits::LAB_BYTES {
        faults.push(document.fault(
            "",
            format!("the lab is {bytes} bytes in all; the limit is {} (1 MiB)", limits::LAB_BYTES),
        ));
    }
    faults
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(spec: &str) -> String {
        let text =
            format!("apiVersion: labyard.dev/v1\nkind: LabSession\nmetadata: {{name: a}}\nspec:\n{spec}");
        load_yaml(&text, Path::new("s.yaml")).unwrap_err().to_string()
    }

    #[test]
    fn a_bad_field_is_refused_with_its_line() {
        assert!(refusal("  user: a\n  machine:\n    cpus: 2").starts_with("s.yaml:7: unknown key `cpus`"));
        assert_eq!(refusal("  machine:\n    cpu: 0"), "s.yaml:6: cpu must be at least 1");
        assert!(refusal("  user: a\n  ttl: 1 day").starts_with("s.yaml:6: ttl: \"1 day\" is not a duration"));
        assert!(refusal("  user: 12").ends_with("put it in quotes"));
    }

    #[test]
    fn a_machine_is_held_to_the_api_servers_bounds() {
        for (machine, message) in [
            ("cpu: 65", "cpu must be at most 64"),
            ("memory: 255Mi", "memory must be between 256Mi and 1Ti"),
            ("disk: {size: 17Ti}", "disk.size must be between 1G and 16Ti"),
            ("disk: {type: Ephemeral, storageClass: fast}", "only a Persistent disk has a storage class"),
        ] {
            assert_eq!(refusal(&format!("  machine:\n    {machine}")), format!("s.yaml:6: {message}"));
        }
        let edge = "{apiVersion: labyard.dev/v1, kind: LabSession, metadata: {name: a}, \
                    spec: {machine: {memory: 256Mi, disk: {size: 16Ti}}}}";
        load_yaml(edge, Path::new("s.yaml")).unwrap();
    }

    #[test]
    fn the_items_of_a_list_are_loaded_and_may_not_repeat() {
        let item = "- {apiVersion: labyard.dev/v1, kind: LabSession, metadata: {name: a}, spec: {}}\n";
        let error = repeats(&format!("kind: List\nitems:\n{item}{item}")).unwrap_err();
        assert_eq!(error.to_string(), "f:4: LabSession/a is also at f:3");
    }

    fn repeats(text: &str) -> Result<()> {
        refuse_repeats(load_yaml(text, Path::new("f")).unwrap().iter().map(|manifest| (manifest, None)))
    }

    #[test]
    fn a_kind_is_told_apart_by_its_group_and_not_by_its_version() {
        let service = |api| format!("---\n{{apiVersion: {api}, kind: Service, metadata: {{name: a}}}}\n");
        assert!(repeats(&(service("v1") + &service("serving.knative.dev/v1"))).is_ok());
        assert!(repeats(&(service("a.dev/v1") + &service("a.dev/v2"))).is_err());
    }

    #[test]
    fn only_a_truly_empty_folder_empties_a_set() {
        let object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";
        let load_set = |files: &[(&str, &str)], path: &str| {
            let folder = tempfile::tempdir().unwrap();
            for (name, text) in files {
                let file = folder.path().join(name);
                std::fs::create_dir_all(file.parent().unwrap()).unwrap();
                std::fs::write(file, text).unwrap();
            }
            load(&[folder.path().join(path)], true).map(|found| found.len()).ok()
        };
        assert_eq!(load_set(&[(".gitkeep", "")], "."), Some(0));
        assert_eq!(load_set(&[("a.yaml", object), ("README.md", "")], "."), Some(1));
        assert_eq!(load_set(&[("all.yaml", "")], "all.yaml"), None);
        assert_eq!(load_set(&[("a.yaml", object), ("generated.yaml", "# nothing\n")], "."), None);
        assert_eq!(load_set(&[("deep/a.yaml", object)], "."), None);
    }
}
