//! Finds a registry's credentials where `docker login` leaves them. No error quotes what it has read.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use oci_client::secrets::RegistryAuth;
use serde::Deserialize;
use tokio::io::AsyncWriteExt;

/// What Docker Hub's credentials are kept under.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

pub struct DockerConfig {
    /// Holds `config.json`.
    pub folder: Option<PathBuf>,
    /// Where credential helpers are looked for.
    pub path: std::ffi::OsString,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct File {
    auths: BTreeMap<String, Entry>,
    creds_store: String,
    cred_helpers: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    #[serde(alias = "Username")]
    username: String,
    #[serde(alias = "Secret")]
    password: String,
}

impl DockerConfig {
    pub fn from_env() -> Self {
        let var = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let folder = var("DOCKER_CONFIG").or_else(|| Some(var("HOME")?.join(".docker")));
        Self { folder, path: std::env::var_os("PATH").unwrap_or_default() }
    }

    /// Asks the registry's own helper or else the general one, and then looks in the file itself.
    pub async fn credentials(&self, registry: &str) -> Result<RegistryAuth> {
        let Some(folder) = &self.folder else { return Ok(RegistryAuth::Anonymous) };
        let path = folder.join("config.json");
        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(RegistryAuth::Anonymous),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let file: File = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            anyhow!("{} is not Docker's configuration; look at line {}", path.display(), error.line())
        })?;
        let server = if registry == "docker.io" { DOCKER_HUB } else { registry };
        let helper = file.cred_helpers.get(server).unwrap_or(&file.creds_store);
        let from_helper = if helper.is_empty() { None } else { self.ask(helper, server).await? };
        let from_file = file.auths.into_iter().find(|(key, _)| host(key) == host(server));
        let Some(entry) = from_helper.or(from_file.map(|(_, entry)| entry)) else {
            return Ok(RegistryAuth::Anonymous);
        };
        entry.decode().with_context(|| {
            format!("the auth of {registry} in {} is not USER:PASSWORD in base64", path.display())
        })
    }

    async fn ask(&self, helper: &str, server: &str) -> Result<Option<Entry>> {
        let program = format!("docker-credential-{helper}");
        let mut child = tokio::process::Command::new(&program)
            .arg("get")
            .env("PATH", &self.path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start {program}, which Docker's configuration names"))?;
        if let Some(mut stdin) = child.stdin.take() {
            // One that does not listen is judged by its answer.
            let _ = stdin.write_all(server.as_bytes()).await;
        }
        let output = child.wait_with_output().await?;
        if output.stdout.starts_with(b"credentials not found") {
            return Ok(None);
        }
        ensure!(output.status.success(), "{program} failed ({}); try `docker login {server}`", output.status);
        serde_json::from_slice(&output.stdout)
            .map_err(|_| anyhow!("{program} did not answer with credentials"))
    }
}

impl Entry {
    fn decode(self) -> Option<RegistryAuth> {
        if !self.auth.is_empty() {
            let text = String::from_utf8(BASE64_STANDARD.decode(self.auth).ok()?).ok()?;
            let (user, password) = text.split_once(':')?;
            Some(RegistryAuth::Basic(user.into(), password.into()))
        } else if self.password.is_empty() {
            Some(RegistryAuth::Anonymous)
        } else {
            Some(RegistryAuth::Basic(self.username, self.password))
        }
    }
}

/// Older versions of Docker kept credentials under a URL.
fn host(key: &str) -> &str {
    let rest = key.split_once("://").map_or(key, |(_, rest)| rest);
    rest.split_once('/').map_or(rest, |(host, _)| host)
}
