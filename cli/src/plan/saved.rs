//! Saved plans. One holds the objects that were asked for and a fingerprint of each live object that it changes.
//!
//! Applying it computes the plan again from those objects. If anything comes out differently, it is stale.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use labyard_api::yaml::Budget;
use labyard_content::Document;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Action, Change, Request, intent};
use crate::cluster::Cluster;
use crate::manifest::{self, Manifest};
use crate::options::{Options, object_name};

const FORMAT: &str = "labyard-plan/1";
/// Room for all that `plan` can be given, with its indents and its list of changes.
const MAX_BYTES: usize = 2 * manifest::MAX_TEXT_BYTES;
const MAX_VALUES: usize = 2 * manifest::MAX_VALUES;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Saved {
    format: String,
    server: String,
    namespace: String,
    set: Option<String>,
    objects: Vec<Value>,
    changes: Vec<Step>,
    #[serde(skip)]
    path: PathBuf,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Step {
    action: Action,
    object: String,
    namespace: Option<String>,
    fingerprint: String,
}

impl From<&Change> for Step {
    fn from(Change { action, target, live, .. }: &Change) -> Self {
        let namespace = target.namespace.clone();
        Self {
            action: *action,
            object: target.to_string(),
            namespace,
            fingerprint: intent::fingerprint(live),
        }
    }
}

impl Saved {
    pub(super) fn new(cluster: &Cluster, request: &Request, changes: &[Change]) -> Self {
        Self {
            format: FORMAT.to_owned(),
            server: cluster.config.cluster_url.to_string(),
            namespace: request.namespace.clone(),
            set: request.set.clone(),
            objects: request.manifests.iter().map(|manifest| manifest.document.value.clone()).collect(),
            changes: changes.iter().map(Step::from).collect(),
            path: PathBuf::new(),
        }
    }

    /// Whole or not at all, and for its owner's eyes only, since it holds the values of any Secret.
    pub fn write(&self, path: &Path) -> Result<()> {
        let write = || -> Result<()> {
            if path
                .metadata()
                .is_ok_and(|found| !found.is_file() || found.len() > 0 && Self::read(path).is_err())
            {
                bail!("it exists and is not a plan; choose another name");
            }
            let mut file =
                tempfile::NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
            file.write_all(&serde_json::to_vec_pretty(self)?)?;
            Ok(file.persist(path).map(drop)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn read(path: &Path) -> Result<Self> {
        let shown = path.display();
        let not_a_plan =
            || anyhow!("{shown} is not a saved plan\nFor files and folders, use `labyard apply -f {shown}`.");
        if path.is_dir() {
            return Err(not_a_plan());
        }
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {shown}"))?;
        if bytes.len() > MAX_BYTES {
            bail!("{shown} is over the limit of {} MiB for a saved plan", MAX_BYTES >> 20);
        }
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let mut budget = Budget::new(MAX_VALUES, MAX_BYTES);
        budget.spend(&mut serde_json::Deserializer::from_str(&text)).map_err(|_| {
            match budget.exceeded() {
                Some(limit) => anyhow!("{shown} is {limit} for a saved plan"),
                None => not_a_plan(),
            }
        })?;
        let value: Value = serde_json::from_str(&text).unwrap_or_default();
        match value["format"].as_str() {
            Some(FORMAT) => {}
            Some(other) => {
                bail!("{shown} has the format {other}, and this labyard reads {FORMAT}; plan again")
            }
            None => return Err(not_a_plan()),
        }
        let saved =
            serde_json::from_value(value).with_context(|| format!("{shown} is damaged; plan again"))?;
        Ok(Self { path: path.to_owned(), ..saved })
    }

    pub(super) fn request(&self, cluster: &Cluster, options: &Options) -> Result<Request> {
        if self.server != cluster.config.cluster_url.to_string() {
            bail!(
                "the plan is for the cluster at {}, not {}; choose that --context",
                self.server,
                cluster.config.cluster_url
            );
        }
        if let Some(flag) = options.namespace.as_ref().filter(|flag| **flag != self.namespace) {
            bail!("the plan is for the namespace {}, but -n says {flag}", self.namespace);
        }
        let manifest = |object: &Value| Manifest::new(Document::without_lines(object.clone(), &self.path));
        let manifests = self.objects.iter().map(manifest).collect::<Result<_>>()?;
        Ok(Request { manifests, namespace: object_name(&self.namespace)?, set: self.set.clone() })
    }

    /// Fails unless `changes` are still those that were saved.
    pub(super) fn confirm(&self, changes: &[Change]) -> Result<()> {
        let now: Vec<Step> = changes.iter().map(Step::from).collect();
        let mut moved = self
            .changes
            .iter()
            .filter(|step| !now.contains(step))
            .chain(now.iter().filter(|step| !self.changes.contains(step)));
        match moved.next() {
            Some(step) => bail!(
                "the plan is stale: {} has changed since it was made\nNothing was applied. Plan again.",
                step.object
            ),
            None => Ok(()),
        }
    }
}
