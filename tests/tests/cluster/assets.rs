//! The ConfigMaps of a lab's assets and images, through `render`, `plan`, `apply`, `backup` and `restore`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use labyard_api::{Blob, Lab};
use labyard_client::blobs;
use labyard_tests::{Command, Namespace, text};
use serde_json::json;

/// Enough for two parts, since it does not compress.
const NOISE_BYTES: usize = 200_000;

/// Every such lab has the same assets, and an image of its own.
fn lab(parent: &Path, name: &str, image: &str) -> PathBuf {
    let (root, mut noise) = (parent.join(name), vec![0; NOISE_BYTES]);
    fastrand::Rng::with_seed(1).fill(&mut noise);
    std::fs::create_dir_all(root.join("assets")).unwrap();
    for (file, bytes) in [
        ("lab.yaml", &b"title: Demo\nfiles: [{from: noise, to: /root/noise}]\n"[..]),
        ("intro.md", b"![](a.svg)"),
        ("a.svg", image.as_bytes()),
        ("assets/noise", &noise),
    ] {
        std::fs::write(root.join(file), bytes).unwrap();
    }
    root
}

fn on(ns: &Namespace, line: &str, path: &Path) -> Command {
    ns.labyard(line.split(' ')).args([Path::new("-f"), path])
}

async fn parts(ns: &Namespace) -> BTreeSet<String> {
    let names = ns.list("ConfigMap").await.into_iter().map(|it| text(&it, "/metadata/name").to_owned());
    names.filter(|name| Blob::is_part_name(name)).collect()
}

/// The lab's image, once all of its blobs have been read.
async fn image(ns: &Namespace, lab: &str) -> String {
    let mut last = Vec::new();
    for blob in ns.api::<Lab>().get(lab).await.unwrap().spec.blobs() {
        last = blobs::read(&ns.client, &ns.name, blob).await.unwrap();
    }
    String::from_utf8(last).unwrap()
}

#[tokio::test]
async fn config_maps_come_before_their_lab_and_go_with_the_last_that_names_them() {
    let (ns, folder) = (Namespace::shared().await, tempfile::tempdir().unwrap());
    let (one, two) = (lab(folder.path(), "one", "first"), lab(folder.path(), "two", "second"));
    let saved = folder.path().join("saved.plan");
    let plan = on(&ns, "plan --set a", &one).args([Path::new("--out"), &saved]).await.exits(2);
    let headings: Vec<_> =
        plan.lines().filter_map(|line| line.strip_prefix("+ create ")?.split('/').next()).collect();
    assert_eq!(headings, ["ConfigMap", "ConfigMap", "ConfigMap", "Lab"]);
    assert!(plan.len() < 2000 && plan.contains("spec.assets.parts: (2 ConfigMaps)"), "{plan:.3000}");
    ns.labyard(["apply"]).args([&saved]).await.success();
    assert_eq!(on(&ns, "plan --set a", &one).await.success(), "no changes\n");
    on(&ns, "apply --yes --set b", &two).await.success();
    assert_eq!(parts(&ns).await.len(), 4);

    lab(folder.path(), "one", "edited");
    let plan = on(&ns, "apply --yes --set a", &one).await.success();
    assert!(plan.contains("1 to create, 1 to update, 0 to replace, 1 to destroy"), "{plan}");
    assert_eq!((image(&ns, "one").await, parts(&ns).await.len()), ("edited".into(), 4));

    let nothing = tempfile::tempdir().unwrap();
    on(&ns, "apply --yes --set a", nothing.path()).await.success();
    assert_eq!((image(&ns, "two").await, parts(&ns).await.len()), ("second".into(), 3));
    on(&ns, "apply --yes --set b", nothing.path()).await.success();
    assert_eq!(parts(&ns).await, BTreeSet::new());
}

#[tokio::test]
async fn what_render_prints_can_be_applied_and_a_lost_or_damaged_config_map_is_made_again() {
    let (ns, folder) = (Namespace::shared().await, tempfile::tempdir().unwrap());
    let one = lab(folder.path(), "one", "first");
    lab(folder.path(), "two", "second");
    let rendered = on(&ns, "render", folder.path()).await.success();
    let from_stdin = |line, input: &str| on(&ns, line, Path::new("-")).stdin(input);
    let alone = from_stdin("plan", rendered.rsplit("---\n").next().unwrap()).await.exits(2);
    assert!(
        alone.contains("warning: names 3 ConfigMaps that neither the files nor the cluster have"),
        "{alone}"
    );
    ns.kubectl(["apply", "-f", "-"]).stdin(&*rendered).await.success();
    assert_eq!(on(&ns, "plan", &one).await.success(), "no changes\n");

    let all = parts(&ns).await;
    for name in &all {
        ns.delete("ConfigMap", name).await;
    }
    let mut damaged = json!(Blob::part(b"other"));
    damaged["metadata"]["name"] = json!(all.first());
    ns.apply(&damaged).await;
    from_stdin("render", &damaged.to_string()).await.fails_with("does not hold what its name says");
    let plan = from_stdin("apply --yes", &rendered).await.success();
    assert!(plan.contains("3 to create, 0 to update, 1 to replace"), "{plan}");
    assert_eq!([image(&ns, "one").await, image(&ns, "two").await], ["first", "second"]);
}

#[tokio::test]
async fn a_backup_holds_the_config_maps_of_its_labs_and_names_one_that_is_lost() {
    let (old, new, folder) =
        (Namespace::shared().await, Namespace::shared().await, tempfile::tempdir().unwrap());
    on(&old, "apply --yes", &lab(folder.path(), "one", "first")).await.success();
    let backup = old.labyard(["backup", "-"]).await.success();
    for counts in ["ConfigMap 3 0 0 0", "ConfigMap 0 3 0 0"] {
        let table = new.labyard(["restore", "-"]).stdin(&*backup).await.success();
        assert!(table.split_whitespace().collect::<Vec<_>>().join(" ").ends_with(counts), "{table}");
    }
    assert_eq!(image(&new, "one").await, "first");

    let lost = parts(&old).await.pop_first().unwrap();
    old.delete("ConfigMap", &lost).await;
    old.labyard(["backup", "-"])
        .await
        .fails_with(&format!("left out ConfigMap {lost} of Lab one: it is missing"));
}

#[tokio::test]
async fn a_yaml_lab_whose_check_does_not_parse_is_refused_with_its_line() {
    let ns = Namespace::shared().await;
    let lab = "apiVersion: labyard.dev/v1\nkind: Lab\nmetadata: {name: a}\nspec:\n  steps:\n    - id: one\n      \
               title: One\n      task: Do\n      check: |\n        true\n        if then fi (\n";
    for line in ["render", "plan", "apply --yes"] {
        on(&ns, line, Path::new("-")).stdin(lab).await.fails_with("<stdin>:11: check: syntax error");
    }
}
