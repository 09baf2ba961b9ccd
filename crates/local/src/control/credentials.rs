//! The cluster's keys, certificates and kubeconfigs. They keep other users of this machine out.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
};
use serde_json::json;

use super::API_SERVER;
use crate::{Cluster, files};

pub struct Credentials {
    dir: PathBuf,
    server: String,
}

impl Credentials {
    /// Makes them on first use.
    pub fn of(cluster: &Cluster) -> Result<Self> {
        let server = format!("https://{}", cluster.address(API_SERVER)?);
        let credentials = Self { dir: cluster.paths.home.join("pki"), server };
        if !credentials.tokens().exists() {
            credentials.generate(cluster)?;
        }
        Ok(credentials)
    }

    pub fn authority(&self) -> PathBuf {
        self.dir.join("ca.crt")
    }

    /// For every server on [`Cluster::host_ip`], and for the API server as etcd's client.
    pub fn certificate(&self) -> PathBuf {
        self.dir.join("server.crt")
    }

    pub fn key(&self) -> PathBuf {
        self.dir.join("server.key")
    }

    pub fn signing_key(&self) -> PathBuf {
        self.dir.join("service-accounts.key")
    }

    pub fn verifying_key(&self) -> PathBuf {
        self.dir.join("service-accounts.pub")
    }

    pub fn tokens(&self) -> PathBuf {
        self.dir.join("tokens.csv")
    }

    pub fn admin_token(&self) -> Result<String> {
        let tokens = fs::read_to_string(self.tokens())?;
        Ok(tokens.split_once(',').context("the token file is damaged")?.0.into())
    }

    pub fn write_kubeconfig(&self, path: &Path, token: &str, namespace: &str) -> Result<()> {
        let name = "labyard-local";
        let authority = BASE64_STANDARD.encode(fs::read(self.authority())?);
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
            "clusters": [{"name": name, "cluster": {"server": self.server, "certificate-authority-data": authority}}],
            "users": [{"name": name, "user": {"token": token}}],
        });
        files::write(path, labyard_api::yaml::to_string(&kubeconfig)?)
    }

    fn generate(&self, cluster: &Cluster) -> Result<()> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
        authority.distinguished_name.push(DnType::CommonName, "labyard-local-ca");
        let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;
        files::write(&self.authority(), authority.pem())?;

        let mut server = CertificateParams::new([cluster.host_ip().to_string()])?;
        server.distinguished_name.push(DnType::CommonName, "labyard-local");
        server.use_authority_key_identifier_extension = true;
        server.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let key = new_key()?;
        files::write(&self.certificate(), server.signed_by(&key, &authority)?.pem())?;
        files::write(&self.key(), key.serialize_pem())?;

        let signer = new_key()?;
        files::write(&self.signing_key(), signer.serialize_pem())?;
        files::write(&self.verifying_key(), signer.public_key_pem())?;

        // Written last: it marks the set as complete.
        let mut token = [0; 24];
        getrandom::fill(&mut token).map_err(|error| anyhow::anyhow!("no randomness: {error}"))?;
        files::write(&self.tokens(), format!("{},admin,admin,system:masters\n", hex::encode(token)))
    }
}

/// On rcgen's default curve, P-384, etcd spends seconds shaking hands with the API server.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}
