//! Labs, graders and the commands that work in a guest, on one sandbox cluster with the real agent and OpenTofu.

// The helpers are test code too.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod authoring;
mod cheats;
mod commands;
mod guide;
mod isolation;
mod library;
mod machines;
mod matrix;
mod private_network;
mod reasons;
mod release;
mod serve;
mod terminal;
mod walkthrough;

use std::path::{Path, PathBuf};

use labyard_tests::{Cluster, Namespace};
use serde_json::Value;
use tempfile::TempDir;

/// A fresh namespace on the sandbox cluster.
async fn sandbox() -> Namespace {
    Cluster::sandbox().await.namespace().await
}

/// The lab that `labyard lab new` makes, named `demo`.
struct Example(TempDir);

impl Example {
    async fn new(ns: &Namespace) -> Self {
        let example = Self(TempDir::new().unwrap());
        ns.labyard(["lab", "new"]).args([example.path()]).await.success();
        example
    }

    /// Another lab under that name. A step that has no task gets one.
    fn of(outline: &str, files: &[(&str, &str)]) -> Self {
        let lab = Self(TempDir::new().unwrap());
        lab.write("lab.yaml", &format!("title: Demo\n{outline}"));
        let outline: Value = serde_yaml::from_str(outline).unwrap();
        for step in outline["steps"].as_array().unwrap() {
            lab.write(&format!("steps/{}/task.md", step["id"].as_str().unwrap()), "Do it.");
        }
        files.iter().for_each(|(file, text)| lab.write(file, text));
        lab
    }

    /// The lab's part of the report of a `lab test` that exits with `code`.
    async fn test(&self, ns: &Namespace, args: &[&str], code: i32) -> Value {
        let report =
            ns.labyard(["lab", "test", "-o", "json"]).args(args).args([self.path()]).await.exits(code);
        serde_json::from_str::<Value>(&report).unwrap()["labs"][0].take()
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("demo")
    }

    fn write(&self, file: &str, text: &str) {
        write(&self.path().join(file), text);
    }
}

/// `STEP CASE` for each case of a report, with its problem or nothing.
fn cases(report: &Value) -> Vec<(String, &str)> {
    let text = |case: &Value, key| case[key].as_str().unwrap().to_owned();
    let cases = report["cases"].as_array().unwrap().iter();
    cases
        .map(|case| {
            (text(case, "step") + " " + &text(case, "name"), case["problem"].as_str().unwrap_or_default())
        })
        .collect()
}

/// Requires that just these cases failed, each with that text in its problem.
#[track_caller]
fn assert_failures(report: &Value, expected: &[(&str, &str)]) {
    let failed: Vec<_> = cases(report).into_iter().filter(|(_, problem)| !problem.is_empty()).collect();
    let fits = |((name, problem), (wanted, text)): (&(String, &str), &(&str, &str))| {
        name == wanted && problem.contains(text)
    };
    assert!(failed.len() == expected.len() && failed.iter().zip(expected).all(fits), "{report:#}");
}

fn write(path: &Path, text: &str) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}

async fn assert_nothing_is_left(ns: &Namespace) {
    assert!(ns.list("LabSession").await.is_empty() && ns.list("Lab").await.is_empty());
}
