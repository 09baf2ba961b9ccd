//! A resource as its author wrote it, checked as far as is possible without an API server.

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{CustomResourceExt, Resource};
use labyard_api::{Blob, Lab, LabClass, LabPool, LabSession, LtiRegistration, MachineSpec, ObjectName};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::document::Document;
use crate::schema::{self, unknown_key};
use crate::source::{self, Fault};
use crate::{lab_rules, syntax};

/// An object as the user wrote it. If it is one of Labyard's, it is known to fit its type.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub resource: ApiResource,
    pub name: String,
    pub namespace: Option<String>,
    pub document: Document,
    /// For a Lab that was compiled from a folder: the ConfigMaps that hold its assets and images.
    pub config_maps: Vec<ConfigMap>,
    /// What its author should know, though it does no harm.
    pub warnings: Vec<Fault>,
}

impl Manifest {
    pub fn new(document: Document) -> Result<Self> {
        match document.value["kind"].as_str() {
            Some("Lab") => {
                let (manifest, lab) = Self::of_kind::<Lab>(document)?;
                source::refuse(lab_rules::faults(&manifest.document, &lab))?;
                Ok(manifest)
            }
            Some("LabSession") => Ok(Self::of_kind::<LabSession>(document)?.0),
            Some("LabPool") => Ok(Self::of_kind::<LabPool>(document)?.0),
            Some("LabClass") => Ok(Self::of_kind::<LabClass>(document)?.0),
            Some("LtiRegistration") => Ok(Self::of_kind::<LtiRegistration>(document)?.0),
            Some(kind)
                if document.value["apiVersion"]
                    .as_str()
                    .is_some_and(|api| api.starts_with("labyard.dev")) =>
            {
                bail!(document.fault(
                    "kind",
                    format!("{kind} is not Lab, LabSession, LabPool, LabClass or LtiRegistration")
                ))
            }
            Some(_) => Self::foreign(document)?.unless_damaged(),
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
        Ok(Self {
            resource: ApiResource::from_gvk(&kind),
            name,
            namespace,
            document,
            config_maps: Vec::new(),
            warnings: Vec::new(),
        })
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
        Ok((
            Self { resource, name, namespace, document, config_maps: Vec::new(), warnings: Vec::new() },
            object,
        ))
    }

    fn unless_damaged(self) -> Result<Self> {
        if self.is_blob_part() && Blob::content(&self.document.typed()?).is_none() {
            let message = format!("{} does not hold what its name says; render the lab again", self.name);
            bail!(self.document.fault("binaryData", message));
        }
        Ok(self)
    }

    /// Whether this is one of the ConfigMaps that hold labs' assets and images.
    pub fn is_blob_part(&self) -> bool {
        self.resource.group.is_empty() && self.is::<ConfigMap>() && Blob::is_part_name(&self.name)
    }

    /// Refuses a Lab with a script that does not parse. It needs bash, and [`crate::compile`] has done it already.
    pub fn check_syntax(&self) -> Result<()> {
        if self.is::<Lab>() { source::refuse(syntax::faults_in_yaml(&self.document)?) } else { Ok(()) }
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

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn parse(text: &str) -> Result<Manifest> {
        Manifest::new(Document::parse_all(text, Path::new("s.yaml"))?.remove(0))
    }

    fn refusal(spec: &str) -> String {
        let text =
            format!("apiVersion: labyard.dev/v1\nkind: LabSession\nmetadata: {{name: a}}\nspec:\n{spec}");
        parse(&text).unwrap_err().to_string()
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
        parse(edge).unwrap();
    }
}
