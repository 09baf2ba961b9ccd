//! The committed CRDs are what the types generate. `make manifests` writes them again.

use std::path::Path;

use serde_json::Value;

/// Deleting a CRD deletes every session and grade, so Argo CD and Flux must leave it when the application goes.
const KEEP: [(&str, &str); 2] = [
    ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
];

#[test]
fn the_committed_crds_are_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../manifests/crds");
    for mut crd in labyard_api::crds() {
        crd.metadata.annotations = Some(KEEP.map(|(name, value)| (name.into(), value.into())).into());
        let path = folder.join(format!("{}.yaml", crd.spec.names.plural));
        let yaml = labyard_api::yaml::to_string(&crd).unwrap();
        let generated = format!("# Generated from the types in crates/api by `make manifests`.\n{yaml}");
        if std::env::var_os("LABYARD_REGENERATE").is_some() {
            std::fs::write(&path, &generated).unwrap();
        }
        let committed = std::fs::read_to_string(&path).unwrap_or_default();
        assert!(committed == generated, "{} is stale; run `make manifests`", path.display());
    }
}

#[test]
fn kubectl_explain_can_describe_every_field() {
    fn undescribed(schema: &Value, path: &str) -> Vec<String> {
        let schema = schema.get("items").unwrap_or(schema);
        let fields = schema["properties"].as_object().into_iter().flatten();
        fields
            .flat_map(|(name, field)| {
                let path = format!("{path}.{name}");
                let own = field.get("description").is_none().then(|| path.clone());
                own.into_iter().chain(undescribed(field, &path))
            })
            .collect()
    }
    for crd in labyard_api::crds() {
        let schema = &serde_json::json!(crd)["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        for part in ["spec", "status"] {
            assert_eq!(undescribed(&schema["properties"][part], part), [""; 0], "{}", crd.spec.names.kind);
        }
    }
}
