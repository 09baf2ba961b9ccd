//! The rendered user-data, read by cloud-init and bash, and its stages, run on this machine under bubblewrap.
#![cfg(test)]

mod kubernetes;
mod sandbox;
mod stages;
mod user_data;

use std::io::Write;
use std::process::{Command, Stdio};

use labyard_cloud_init::{Architecture, Download, OpenTofu, Provider, UserData};

const TOKEN: &str = "a-token-that-is-never-logged";

fn standard() -> UserData {
    let agent = Download { url: "http://10.96.0.10:7471/agent/0".into(), sha256: "0".repeat(64) };
    UserData {
        token: TOKEN.into(),
        agents: [(Architecture::HOST, agent)].into(),
        data_disk: Some("labyard-data".into()),
        open_tofu: OpenTofu { version: "1.9.0".into(), ..OpenTofu::default() },
        providers: vec![Provider {
            source: "hashicorp/local".into(),
            version: "2.5.3".into(),
            ..Provider::default()
        }],
        images: vec!["alpine:3.20".into(), "nginx:1.27-alpine".into()],
        ..UserData::default()
    }
}

/// Runs a command that must succeed, and gives its stdout.
fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Vec<u8> {
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child =
        spawned.unwrap_or_else(|error| panic!("{command:?}: {error}; `make test` installs what tests need"));
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
