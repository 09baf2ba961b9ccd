//! A stock guest's download of its agent, which is the one real request that a simulated guest makes.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use labyard_api::names;
use labyard_cloud_init::Architecture;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::tools;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentSource {
    sha256: String,
    url: String,
}

impl AgentSource {
    /// Finds the line of the guest's settings file that `get-agent.sh` reads.
    pub fn from_user_data(user_data: &[u8]) -> Result<Self> {
        let (text, key) = (String::from_utf8_lossy(user_data), Architecture::HOST.name());
        let entry = text.split_once(&format!("downloads[agent/{key}]='"));
        let fields = entry.and_then(|(_, rest)| rest.split_once('\'')?.0.split_once(' '));
        let (sha256, url) = fields.with_context(|| format!("the user-data names no agent for {key}"))?;
        Ok(Self { sha256: sha256.into(), url: url.into() })
    }
}

#[derive(Clone)]
pub struct Downloader {
    http: reqwest::Client,
    operator: Ipv4Addr,
}

impl Downloader {
    pub fn new(operator: Ipv4Addr) -> Result<Self> {
        let http = tools::http().no_proxy().redirect(reqwest::redirect::Policy::none()).build()?;
        Ok(Self { http, operator })
    }

    /// Downloads the agent once, verifies it and throws it away.
    pub async fn fetch(&self, AgentSource { sha256, url }: &AgentSource) -> Result<()> {
        // The request leaves from this machine, so user-data must not be able to send it anywhere else.
        let operator = format!("http://{}:{}/", self.operator, names::DOWNLOAD_PORT);
        ensure!(url.starts_with(&operator), "a simulated guest reaches only {operator}, and not {url}");
        let mut response = self.http.get(url).send().await?.error_for_status()?;
        let mut hasher = Sha256::new();
        while let Some(chunk) = response.chunk().await? {
            hasher.update(chunk);
        }
        ensure!(hex::encode(hasher.finalize()) == *sha256, "wrong checksum for {url}");
        Ok(())
    }
}
