//! What earlier versions accepted or promised, in `tests/compat`, still holds.
//!
//! An interface is stored as one promise a line. New promises pass, and `make manifests` adds them to the
//! file. Nothing but an edit by hand removes one.

use std::collections::BTreeSet;

use kube::api::{Patch, PatchParams};
use labyard_api::{Lab, LabClass, LabPool, LabResult, LabSession, LtiRegistration};
use labyard_tests::{Cluster, Command, Namespace, binary, repository, text};
use serde_json::{Value, json};

use crate::help::Help;
use crate::{documents, fields, is_regenerating, items, read, schema};

#[derive(Default)]
struct Promises(BTreeSet<String>);

impl Promises {
    fn make(&mut self, promise: String) {
        self.0.insert(promise);
    }

    /// Whoever sends an input must not be asked for more. Whoever reads an output must not be given less.
    fn of_schema(&mut self, path: &str, schema: &Value, is_input: bool) {
        for kind in schema::types(schema).into_iter().chain(referent(schema)) {
            self.make(format!("{path}: {kind}"));
        }
        for choice in items(&schema["enum"]).filter(|choice| !choice.is_null()) {
            self.make(format!("{path} may be {choice}"));
        }
        let required: BTreeSet<_> = items(&schema["required"]).filter_map(Value::as_str).collect();
        match is_input {
            true if schema["properties"].is_object() => self.make(format!("{path} needs only {required:?}")),
            _ => required.iter().for_each(|name| self.make(format!("{path}.{name} is always there"))),
        }
        for (name, field) in fields(&schema["properties"]) {
            self.of_schema(&format!("{path}.{name}"), field, is_input);
        }
        if schema["items"].is_object() {
            self.of_schema(&format!("{path}[]"), &schema["items"], is_input);
        }
        for variant in ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|key| items(&schema[key])) {
            self.of_schema(path, variant, is_input);
        }
    }

    fn broken<'a>(&self, stored: &'a str) -> Vec<&'a str> {
        let needs = |promise: &'a str| {
            let (path, names) = promise.split_once(" needs only ")?;
            Some((path, names.split('"').skip(1).step_by(2).collect::<BTreeSet<_>>()))
        };
        let (kept, changed): (Vec<_>, Vec<_>) = stored.lines().partition(|promise| self.0.contains(*promise));
        // A stored promise to need less keeps an older one to need more.
        let is_implied = |promise: &'a str| {
            needs(promise).is_some_and(|(path, more)| {
                kept.iter()
                    .filter_map(|kept| needs(kept))
                    .any(|(own, less)| own == path && less.is_subset(&more))
            })
        };
        changed.into_iter().filter(|promise| !is_implied(promise)).collect()
    }

    #[track_caller]
    fn assert_kept(mut self, name: &str) {
        let path = format!("tests/compat/{name}.txt");
        let stored = read(&path);
        let broken = self.broken(&stored);
        assert!(
            broken.is_empty(),
            "users rely on these lines of {path}, which no longer hold:\n{}",
            broken.join("\n")
        );
        if is_regenerating() {
            self.0.extend(stored.lines().map(String::from));
            let lines: String = self.0.into_iter().map(|it| it + "\n").collect();
            std::fs::write(repository().join(path), lines).unwrap();
        } else {
            assert!(!stored.is_empty(), "{path} is empty; run `make manifests`");
        }
    }
}

fn referent(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.rsplit('/').next()
}

#[test]
fn adding_a_field_keeps_the_promises_and_renaming_retyping_or_requiring_one_does_not() {
    let promises = |properties: Value, required: Value| {
        let mut promises = Promises::default();
        promises.of_schema("it", &json!({"properties": properties, "required": required}), true);
        promises
    };
    let string = json!({"type": "string"});
    let stored = Vec::from_iter(promises(json!({"a": string}), json!([])).0).join("\n");
    assert_eq!(promises(json!({"a": string, "b": string}), json!([])).broken(&stored), [""; 0]);
    assert_eq!(promises(json!({"b": string}), json!([])).broken(&stored), ["it.a: string"]);
    assert_eq!(promises(json!({"a": {"type": "integer"}}), json!([])).broken(&stored), ["it.a: string"]);
    assert_eq!(
        promises(json!({"a": string, "b": string}), json!(["b"])).broken(&stored),
        ["it needs only {}"]
    );
}

#[test]
fn no_field_setting_or_reason_is_lost() {
    let mut promises = Promises::default();
    for (kind, schema) in schema::resources() {
        promises.of_schema(&kind, &schema, true);
    }
    promises.of_schema("settings", &schema::settings(), true);
    promises.of_schema("values", &schema::values(), true);
    labyard_api::Reason::ALL.iter().for_each(|reason| promises.make(format!("reason {}", reason.as_str())));
    promises.assert_kept("fields");
}

#[test]
fn no_command_or_flag_is_lost() {
    let mut promises = Promises::default();
    for help in Help::all("labyard").into_iter().chain(Help::all("labyard-operator")) {
        let command = &help.command;
        let needed = help.usage().split(' ').filter(|word| word.starts_with('<')).count();
        promises.make(format!("{command} needs {needed} arguments"));
        for (position, _) in help.section("Arguments:").enumerate() {
            promises.make(format!("{command} takes argument {}", position + 1));
        }
        let common = help.section("Common options:").filter(|_| command == "labyard");
        for option in help.section("Options:").chain(common) {
            let form = option.trim_start().split("  ").next().unwrap();
            let value = if form.contains('<') { " VALUE" } else { "" };
            for flag in form.split([' ', ',']).filter(|word| word.starts_with('-')) {
                promises.make(format!("{command} {flag}{value}"));
            }
        }
    }
    promises.assert_kept("commands");
}

#[tokio::test]
async fn no_route_is_lost() {
    let cluster = Cluster::shared().await;
    let url = format!("{}/openapi.json", cluster.gateway().await);
    let document = Command::new("curl").args(["--silent", "--fail", "--noproxy", "*", &url]).await.json();
    let (mut promises, mut inputs) = (Promises::default(), BTreeSet::new());
    for (path, methods) in fields(&document["paths"]) {
        for (method, operation) in fields(methods) {
            let route = format!("{} {path}", method.to_uppercase());
            promises.make(format!("{route} is {}", text(operation, "/operationId")));
            let required = items(&operation["parameters"]).filter(|parameter| parameter["required"] == true);
            let required: BTreeSet<_> = required.map(|parameter| text(parameter, "/name")).collect();
            promises.make(format!("{route} needs only {required:?}"));
            for parameter in items(&operation["parameters"]).filter(|parameter| parameter["in"] != "path") {
                promises.of_schema(
                    &format!("{route} {}", text(parameter, "/name")),
                    &parameter["schema"],
                    true,
                );
            }
            for (media, body) in fields(&operation["requestBody"]["content"]) {
                let variants = items(&body["schema"]["oneOf"]).chain([&body["schema"]]);
                inputs.extend(variants.filter_map(referent));
                promises.of_schema(&format!("{route} takes {media}"), &body["schema"], true);
            }
            for (code, response) in fields(&operation["responses"]).filter(|(code, _)| *code != "default") {
                promises.make(format!("{route} gives {code}"));
                for (media, body) in fields(&response["content"]) {
                    promises.of_schema(&format!("{route} gives {code} {media}"), &body["schema"], false);
                }
            }
        }
    }
    for (name, schema) in fields(&document["components"]["schemas"]) {
        promises.of_schema(name, schema, inputs.contains(name.as_str()));
    }
    promises.assert_kept("openapi");
}

#[track_caller]
fn assert_holds(now: &Value, stored: &Value, path: &str) {
    match stored {
        Value::Object(_) => {
            for (name, field) in fields(stored) {
                assert_holds(&now[name], field, &format!("{path}.{name}"));
            }
        }
        Value::Array(_) => {
            for (index, item) in items(stored).enumerate() {
                assert_holds(&now[index], item, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(now, stored, "{path}"),
    }
}

#[tokio::test]
async fn stored_resources_are_accepted_and_read_without_loss() {
    let ns = Namespace::shared().await;
    let stored = documents(&read("tests/compat/resources.yaml"));
    assert_eq!(stored.len(), labyard_api::crds().len(), "every kind needs an example");
    for object in stored {
        let (kind, name) = (text(&object, "/kind"), text(&object, "/metadata/name"));
        let typed = match kind {
            "Lab" => json!(serde_json::from_value::<Lab>(object.clone()).unwrap()),
            "LabSession" => json!(serde_json::from_value::<LabSession>(object.clone()).unwrap()),
            "LabPool" => json!(serde_json::from_value::<LabPool>(object.clone()).unwrap()),
            "LabResult" => json!(serde_json::from_value::<LabResult>(object.clone()).unwrap()),
            "LtiRegistration" => json!(serde_json::from_value::<LtiRegistration>(object.clone()).unwrap()),
            _ => json!(serde_json::from_value::<LabClass>(object.clone()).unwrap()),
        };
        assert_holds(&typed, &object, kind);
        assert_holds(&ns.apply(&object).await["spec"], &object["spec"], kind);
        if object["status"].is_object() {
            let params = PatchParams::apply("test").force().validation_strict().dry_run();
            ns.dynamic(kind).patch_status(name, &params, &Patch::Apply(&object)).await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_stored_lab_folder_gives_the_same_lab() {
    let render = Command::new(binary("labyard")).args(["render", "-f", "tests/compat/lab"]);
    let rendered = documents(&render.current_dir(repository()).await.success());
    assert_holds(&rendered[0], &documents(&read("tests/compat/resources.yaml"))[0], "Lab");
}

#[tokio::test]
async fn a_stored_lab_folder_with_assets_gives_the_same_lab_and_its_stored_rendering_is_accepted() {
    let render = Command::new(binary("labyard")).args(["render", "-f", "tests/compat/lab-with-assets"]);
    let rendered = documents(&render.current_dir(repository()).await.success());
    let stored = read("tests/compat/lab-with-assets.yaml");
    let mut lab = documents(&stored).pop().unwrap();
    // Another version of the compressor may pack the same files into other bytes.
    lab["spec"].as_object_mut().unwrap().remove("assets").unwrap();
    assert_holds(rendered.last().unwrap(), &lab, "Lab");
    Namespace::shared().await.labyard(["apply", "--yes", "-f", "-"]).stdin(stored).await.success();
}

#[tokio::test]
async fn a_stored_plan_is_applied() {
    let cluster = Cluster::shared().await;
    cluster.kubectl(["create", "namespace", "compat"]).await.success();
    let server =
        cluster.kubectl(["config", "view", "-o=jsonpath={.clusters[0].cluster.server}"]).await.success();
    let plan = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&plan, read("tests/compat/plan.json").replace("https://cluster.invalid", &server))
        .unwrap();
    cluster.labyard(["apply"]).args([plan.path()]).await.success();
    let user = cluster.kubectl(["-n", "compat", "get", "labsession", "planned", "-o=jsonpath={.spec.user}"]);
    assert_eq!(user.await.success(), "ada");
}
