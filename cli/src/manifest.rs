//! Loads what `-f` names: YAML files, stdin, lab folders and folders of those. No cluster is involved.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use labyard_api::Lab;
use labyard_api::yaml::Budget;
pub use labyard_content::Manifest;
use labyard_content::{Document, Folder, compile, source};
use serde_json::json;

use crate::output;

/// In all the files of one command together. A key counts as a value.
pub const MAX_VALUES: usize = 1_000_000;
pub const MAX_TEXT_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
pub struct Files {
    /// A YAML file, a lab folder, a folder of either, or - for stdin. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR", required = true, num_args = 1..)]
    pub paths: Vec<PathBuf>,
}

/// A set loses what its files lack. So for one, an empty folder means "nothing", and any empty file is taken for
/// a generator that failed.
///
/// The ConfigMaps of lab folders come first, then the Labs, and then the rest.
pub fn load(paths: &[PathBuf], is_set: bool) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    let mut budget = Budget::new(MAX_VALUES, MAX_TEXT_BYTES);
    for path in paths {
        let found = load_path(path, is_set, &mut budget)?;
        if found.is_empty() && !(is_set && path.is_dir() && source::entries(path)?.is_empty()) {
            let depth = if path.is_dir() { "; other subfolders are not searched" } else { "" };
            bail!("{} holds no lab folder and no YAML resource{depth}", path.display());
        }
        manifests.extend(found);
    }
    manifests.iter().flat_map(|manifest| &manifest.warnings).for_each(output::warn);
    drop_repeated_parts(&mut manifests, None);
    refuse_repeats(manifests.iter().map(|manifest| (manifest, manifest.namespace.as_deref())))?;
    manifests.sort_by_key(|manifest| (!manifest.is_blob_part(), !manifest.is::<Lab>()));
    Ok(manifests)
}

fn load_path(path: &Path, is_set: bool, budget: &mut Budget) -> Result<Vec<Manifest>> {
    let mut counted = |found: Vec<Manifest>| {
        found.iter().try_for_each(|manifest| budget.spend(&manifest.document.value)).map_err(|limit| {
            anyhow!("with {}, the files are {limit}; give fewer at a time", path.display())
        })?;
        Ok(found)
    };
    if path == "-" {
        let stdin = Path::new("<stdin>");
        return counted(load_yaml(&source::read_resources(std::io::stdin(), stdin)?, stdin)?);
    }
    if Folder::is_lab(path) {
        return counted(with_config_maps(compile(&Folder::read(path)?)?, path)?);
    }
    if !path.is_dir() {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let found = load_yaml(&source::read_resources(file, path)?, path)?;
        if is_set && found.is_empty() {
            bail!(
                "{} holds no YAML resource\nTo destroy what it had, remove the file; an empty folder destroys the \
                 whole set.",
                path.display()
            );
        }
        return counted(found);
    }
    let is_yaml =
        |path: &Path| path.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json");
    let wanted = source::entries(path)?.into_iter().filter(|path| Folder::is_lab(path) || is_yaml(path));
    let found = wanted.map(|path| load_path(&path, is_set, budget)).collect::<Result<Vec<_>>>()?;
    Ok(found.into_iter().flatten().collect())
}

fn with_config_maps(mut lab: Manifest, folder: &Path) -> Result<Vec<Manifest>> {
    let outline = folder.join("lab.yaml");
    let parts = std::mem::take(&mut lab.config_maps).into_iter();
    parts.map(|part| Manifest::new(Document::without_lines(json!(part), &outline))).chain([Ok(lab)]).collect()
}

/// Labs with the same file have the same ConfigMap. `namespace` is for those that name none.
pub fn drop_repeated_parts(manifests: &mut Vec<Manifest>, namespace: Option<&str>) {
    let mut seen = BTreeSet::new();
    manifests.retain(|manifest| {
        let namespace = manifest.namespace.as_deref().or(namespace).map(str::to_owned);
        !manifest.is_blob_part() || seen.insert((namespace, manifest.name.clone()))
    });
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
    manifests.iter().try_for_each(Manifest::check_syntax)?;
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

#[cfg(test)]
mod tests {
    use super::*;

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
