//! Runs the scripts in `tests/tests/browser`, with the tools that `scripts/web-tools.sh` installs.

use std::path::PathBuf;

use crate::{Command, Namespace, repository};

pub fn tool(path: &str) -> PathBuf {
    let path = repository().join("target/web-tools").join(path);
    assert!(path.exists(), "{} is missing: run `scripts/web-tools.sh test`", path.display());
    path
}

pub fn script(file: &str) -> PathBuf {
    repository().join("tests/tests/browser").join(file)
}

pub fn in_browser(ns: &Namespace, file: &str) -> Command {
    let node = ns.cluster.command("node").args([script(file)]);
    node.env("NODE_PATH", tool("browser/node_modules")).env("NAMESPACE", &ns.name)
}

pub fn in_firefox(ns: &Namespace, file: &str) -> Command {
    in_browser(ns, file).env("LABYARD_BROWSER", "firefox")
}
