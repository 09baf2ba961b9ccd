//! Labs, graders and the commands that work in a guest, on one sandbox cluster with the real agent and OpenTofu.

// The helpers are test code too.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod authoring;
mod commands;
mod guide;
mod library;
mod matrix;
mod release;
mod terminal;

use std::path::{Path, PathBuf};

use labyard_tests::{Cluster, Namespace};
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

    fn path(&self) -> PathBuf {
        self.0.path().join("demo")
    }

    fn write(&self, file: &str, text: &str) {
        write(&self.path().join(file), text);
    }
}

fn write(path: &Path, text: &str) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}

async fn assert_nothing_is_left(ns: &Namespace) {
    assert!(ns.list("LabSession").await.is_empty() && ns.list("Lab").await.is_empty());
}
