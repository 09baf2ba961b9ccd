//! The throwaway Lab that is tested, and the session that it is tested on.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Resource, ResourceExt};
use labyard_api::{Blob, Lab, LabSession, LabSessionSpec, LabSpec, Phase, Reason, Tool, names};
use labyard_client::blobs;
use labyard_content::Manifest;
use labyard_protocol::last_lines;
use parking_lot::Mutex;
use serde_json::json;

use crate::cluster::Cluster;
use crate::session::{self, wait};
use crate::{output, text};

/// On what `lab test` makes: the name of the lab under test.
const LABEL: &str = "labyard.dev/lab-test";

pub struct Bench<'a> {
    cluster: &'a Cluster,
    /// The lab under test, with its real name.
    lab: Lab,
    config_maps: Vec<ConfigMap>,
    /// The names of the ConfigMaps that any version of the lab has needed.
    stored: Mutex<BTreeSet<String>>,
    /// Chosen before anything is created, so that cleaning up never depends on a reply.
    pub lab_name: String,
    borrowed: Option<&'a LabSession>,
}

/// What a borrowed session of another lab still needs.
pub(super) struct MissingSetup<'a> {
    pub lab: &'a LabSpec,
    /// The archive of the lab's assets.
    pub assets: Option<Vec<u8>>,
}

/// Whether a session exists only to be tested on.
pub fn is_throwaway(session: &LabSession) -> bool {
    session.labels().contains_key(LABEL)
}

/// The archive of a lab's assets, joined from its parts.
pub fn assets_of(lab: &LabSpec, parts: &[ConfigMap]) -> Option<Vec<u8>> {
    let part = |name: &String| parts.iter().find(|part| part.name_any() == *name).and_then(Blob::content);
    Some(lab.assets.as_ref()?.parts.iter().filter_map(part).collect::<Vec<_>>().concat())
}

impl<'a> Bench<'a> {
    pub fn new(cluster: &'a Cluster, manifest: &Manifest, borrowed: Option<&'a LabSession>) -> Result<Self> {
        let lab: Lab = manifest.document.typed()?;
        borrowed.map_or(Ok(()), |session| require_machines(&lab.spec, session))?;
        let lab_name = names::hashed(&format!("test-{}", lab.name_any()), &[&fastrand::u64(..).to_string()]);
        let config_maps = manifest.config_maps.clone();
        Ok(Self { cluster, lab, config_maps, stored: Mutex::default(), lab_name, borrowed })
    }

    pub fn session_name(&self) -> String {
        self.borrowed.map_or_else(|| self.lab_name.clone(), ResourceExt::name_any)
    }

    /// The session's machines. The first goes by no name, whether or not it has one.
    pub fn machines(&self) -> Vec<Option<&str>> {
        let names: Vec<_> = match self.borrowed {
            Some(session) => session.machines().iter().map(|machine| machine.name.as_str()).collect(),
            None => self.lab.spec.machines.iter().map(|machine| machine.name.as_str()).collect(),
        };
        [None].into_iter().chain(names.into_iter().skip(1).map(Some)).collect()
    }

    /// Nothing if the session has been set up for this lab already.
    pub(super) fn missing_setup(&self) -> Option<MissingSetup<'_>> {
        let (session, name) = (self.borrowed?, self.lab.name_any());
        let has_run = session.spec.lab.as_ref().is_some_and(|own| own.as_str() == name)
            || session.labels().get(LABEL) == Some(&names::label_value(&name));
        let lab = &self.lab.spec;
        (!has_run).then(|| MissingSetup { lab, assets: assets_of(lab, &self.config_maps) })
    }

    pub async fn set_up(&self) -> Result<()> {
        let cluster = self.cluster;
        let mut lab = Lab::new(&self.lab_name, unlimited(self.lab.spec.clone()));
        lab.labels_mut().insert(LABEL.to_owned(), names::label_value(&self.lab.name_any()));
        cluster.call(cluster.api().create(&PostParams::default(), &lab)).await?;
        // After the Lab, so that another test that ends meanwhile sees that they are in use.
        self.store(&self.config_maps).await?;
        if let Some(session) = self.borrowed {
            return self.require_tools(session);
        }

        let spec = LabSessionSpec { lab: Some(self.lab_name.parse()?), ..LabSessionSpec::default() };
        let session = LabSession { metadata: lab.metadata, spec, status: None };
        let session =
            cluster.sessions().start(session).await.map_err(|error| cluster.explain_session(error))?.session;
        // Whoever deletes a session that was kept, or left by a killed command, is then rid of both.
        let owned = Patch::Merge(json!({"metadata": {"ownerReferences": [session.owner_ref(&())]}}));
        cluster.call(cluster.api::<Lab>().patch(&self.lab_name, &PatchParams::default(), &owned)).await?;

        let session = wait::settled(cluster, &session, &format!("start   {}: ", self.lab.name_any())).await?;
        if session.phase() == Phase::Ready {
            return Ok(());
        }
        let ready = session.ready_condition().context("the session gives no reason for failing")?;
        if session::reason(&session) == Some(Reason::MissingTool) {
            bail!("{} ({})", ready.message, ready.reason);
        }
        let of_others = session.machines().iter().skip(1).flat_map(|machine| &machine.stages);
        let stages = session.status.iter().flat_map(|status| &status.stages).chain(of_others);
        let logs = stages.filter_map(|stage| stage.log.as_deref());
        let logs: String = logs.map(|log| format!("\n{}", text::indent(&last_lines(log, 12), 4))).collect();
        bail!("its session is {} ({}): {}{logs}", session.phase(), ready.reason, ready.message)
    }

    /// Makes the throwaway Lab that of an edited folder.
    pub async fn update(&self, manifest: &Manifest) -> Result<()> {
        let edited: Lab = manifest.document.typed()?;
        self.store(&manifest.config_maps).await?;
        let (cluster, labs) = (self.cluster, self.cluster.api::<Lab>());
        let mut lab = cluster.call(labs.get(&self.lab_name)).await?;
        lab.spec = unlimited(edited.spec);
        cluster.call(labs.replace(&self.lab_name, &PostParams::default(), &lab)).await?;
        // Another test that ended meanwhile may have deleted those that no Lab named yet.
        self.store(&manifest.config_maps).await
    }

    async fn store(&self, parts: &[ConfigMap]) -> Result<()> {
        self.stored.lock().extend(parts.iter().map(ResourceExt::name_any));
        let client = self.cluster.api::<ConfigMap>().into_client();
        blobs::write(&client, &self.cluster.namespace, parts).await.map_err(|error| self.explain(error))
    }

    fn require_tools(&self, session: &LabSession) -> Result<()> {
        let inventory =
            session.status.as_ref().and_then(|status| status.inventory.clone()).unwrap_or_default();
        let missing = self.lab.spec.requires.iter().find(|tool| match tool {
            Tool::Docker => inventory.docker.is_none(),
            Tool::OpenTofu => inventory.open_tofu.is_none(),
        });
        match missing {
            None => Ok(()),
            Some(tool) => bail!(
                "the lab needs {tool:?}, which session {} does not have; test it on a real guest (`labyard local up \
                 --node vm`)",
                session.name_any()
            ),
        }
    }

    pub async fn take_down(&self, keep: bool) -> Result<()> {
        let (cluster, name, params) = (self.cluster, &self.lab_name, DeleteParams::default());
        let sessions = cluster.api::<LabSession>();
        if self.borrowed.is_none() {
            if keep && cluster.call(sessions.get_opt(name)).await?.is_some() {
                let scope = &cluster.scope;
                output::note(format!(
                    "Kept the session. Test on it again with `--session {name}`; remove it with `kubectl delete \
                     labsession {name}{scope}`."
                ));
                return Ok(());
            }
            cluster.call(sessions.delete_opt(name, &params)).await?;
        }
        cluster.call(cluster.api::<Lab>().delete_opt(name, &params)).await?;
        let stored = Vec::from_iter(self.stored.lock().clone());
        let client = cluster.api::<ConfigMap>().into_client();
        blobs::prune(&client, &cluster.namespace, &stored)
            .await
            .map(drop)
            .map_err(|error| self.explain(error))
    }

    fn explain(&self, error: impl Into<blobs::Error>) -> anyhow::Error {
        match error.into() {
            blobs::Error::Api(error) => self.cluster.explain(error),
            other => other.into(),
        }
    }
}

/// A machine's place decides its address, so a borrowed session must have the lab's in the same order.
fn require_machines(lab: &LabSpec, session: &LabSession) -> Result<()> {
    let needed: Vec<_> = lab.machines.iter().map(|machine| machine.name.as_str()).collect();
    let found: Vec<_> = session.machines().iter().map(|machine| machine.name.as_str()).collect();
    if found.starts_with(&needed) {
        return Ok(());
    }
    let found = if found.is_empty() { "one with no name".to_owned() } else { found.join(", ") };
    bail!(
        "the lab needs the machines {}, and session {} has {found}; leave out --session",
        needed.join(", "),
        session.name_any()
    )
}

/// A full matrix can take longer than a learner is given.
fn unlimited(spec: LabSpec) -> LabSpec {
    LabSpec { lifetime: None, ..spec }
}
