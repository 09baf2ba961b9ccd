use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Output;

use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use crate::{labyard, refused, succeeded};

/// A directory with the example lab in `demo`.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(TempDir::new().unwrap());
        succeeded(desk.run(&["lab", "new", "demo"]));
        desk
    }

    fn run(&self, args: &[&str]) -> Output {
        labyard(self.0.path(), args).output().unwrap()
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.0.path().join(file), text).unwrap();
    }

    fn render(&self, args: &[&str]) -> Vec<Value> {
        let stream = succeeded(self.run(&[&["render"], args].concat()));
        serde_yaml::Deserializer::from_str(&stream)
            .map(|document| Value::deserialize(document).unwrap())
            .collect()
    }
}

#[test]
fn a_usage_error_never_looks_like_not_yet() {
    let desk = Desk::new();
    refused(desk.run(&["check"]), "Usage: labyard check");
    refused(desk.run(&["check", "alice", "--nope"]), "--nope");
    refused(desk.run(&["status", "../secrets"]), "is not an object name");
    refused(desk.run(&["render", "-f", "demo", "-n", "My Class"]), "is not an object name");
    refused(desk.run(&["extend", "alice", "soon"]), "such as 45m");
    refused(desk.run(&["plan"]), "--filename");
    refused(desk.run(&["apply"]), "Usage: labyard apply");
    refused(desk.run(&["apply", "saved", "--set", "term"]), "cannot be used with");
    refused(desk.run(&[]), "Usage:");
}

#[test]
fn as_a_kubectl_plugin_it_goes_by_that_name() {
    let help = labyard("/".as_ref(), &["list", "--help"]).arg0("/usr/bin/kubectl-lab").output().unwrap();
    assert!(succeeded(help).contains("Usage: kubectl lab list"));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let desk = Desk::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = labyard(desk.0.path(), &["render", "-f", "demo"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(141), ""));
}

#[test]
fn with_no_cluster_it_says_how_to_start_one() {
    let desk = Desk::new();
    refused(desk.run(&["lab", "test", "demo"]), "labyard local up");
    refused(
        labyard(desk.0.path(), &["list"]).env("KUBECONFIG", "gone").output().unwrap(),
        "KUBECONFIG names gone",
    );
}

#[test]
fn a_lab_saved_on_windows_renders_the_same() {
    let desk = Desk::new();
    let plain = desk.render(&["-f", "demo"]);
    assert_eq!(plain[0]["spec"]["steps"][1]["id"], "script");
    for file in ["lab.yaml", "intro.md", "setup.sh", "steps/script/task.md", "steps/script/check.sh"] {
        let text = fs::read_to_string(desk.0.path().join("demo").join(file)).unwrap();
        desk.write(&format!("demo/{file}"), &format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    assert_eq!(desk.render(&["-f", "demo"]), plain);
}

#[test]
fn shell_errors_and_unexplained_wrong_answers_are_refused_with_file_and_line() {
    let desk = Desk::new();
    desk.write("demo/steps/script/wrong/vague.sh", "true\n");
    refused(desk.run(&["lab", "test", "demo"]), "demo/steps/script/wrong/vague.sh:1: a wrong answer needs");
    desk.write("demo/steps/script/check.sh", "true\n\nif true; fi\n");
    refused(desk.run(&["apply", "-f", "demo"]), "demo/steps/script/check.sh:3: syntax error");
}

#[test]
fn a_session_renders_as_its_objects_on_its_labs_machine() {
    let desk = Desk::new();
    desk.write(
        "s.yaml",
        "apiVersion: labyard.dev/v1\nkind: LabSession\nmetadata: {name: a}\nspec: {lab: demo}\n",
    );
    refused(desk.run(&["render", "-f", "s.yaml"]), "s.yaml:4: the machine depends on the lab demo");

    let outline = fs::read_to_string(desk.0.path().join("demo/lab.yaml")).unwrap();
    desk.write("demo/lab.yaml", &format!("{outline}machine: {{memory: 7Gi}}\n"));
    let objects = desk.render(&["-f", ".", "-n", "class"]);
    let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    assert!(of_kind("VirtualMachine").to_string().contains("\"7Gi\""));
    assert_eq!(of_kind("Service")["metadata"]["namespace"], "class");
}

#[test]
fn lab_new_overwrites_nothing_and_copes_with_any_folder_name() {
    let desk = Desk::new();
    refused(desk.run(&["lab", "new", "demo"]), "is not empty");
    succeeded(desk.run(&["lab", "new", "deep/My Lab"]));
    assert!(desk.render(&["-f", "deep"])[0]["metadata"]["name"].as_str().unwrap().starts_with("my-lab"));
}
