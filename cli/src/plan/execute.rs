//! Makes the writes. A plan's dry runs are these same calls, so it cannot promise one thing and do another.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Status;
use labyard_api::names::MANAGER;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Action, Change, Target, intent, parts, quota};
use crate::cluster::Cluster;
use crate::output;

/// How often to read again after losing a race with a write to the status.
pub const TRIES: usize = 50;
const DELETION_PATIENCE: Duration = Duration::from_secs(300);
const PAUSE: Duration = Duration::from_millis(200);

/// What the API server said. The outer `Result` is for not having reached it.
type Reply<T> = Result<Result<T, Box<Status>>>;

pub struct Writer<'a> {
    pub cluster: &'a Cluster,
    pub target: &'a Target,
    pub dry_run: bool,
}

pub async fn all(cluster: &Cluster, changes: &[Change]) -> Result<()> {
    let is_unused = |change: &&Change| change.action == Action::Destroy && change.target.is_blob_part();
    let (unused, others): (Vec<_>, Vec<_>) = changes.iter().partition(is_unused);
    for (done, change) in others.into_iter().enumerate() {
        let target = &change.target;
        Writer { cluster, target, dry_run: false }.carry_out(change).await.with_context(|| {
            format!(
                "stopped at {target} after {done} of {} changes; plan again to see what is left",
                changes.len()
            )
        })?;
        let verb = match change.action {
            Action::Create => "Created",
            Action::Update => "Updated",
            Action::Replace => "Replaced",
            Action::Destroy => "Destroyed",
        };
        output::note(format!("{verb} {target}."));
    }
    parts::destroy(cluster, &unused).await
}

impl Writer<'_> {
    fn api(&self) -> Api<DynamicObject> {
        self.target.api(self.cluster)
    }

    /// Null if there is no such object.
    pub async fn read(&self) -> Result<Value> {
        match self.cluster.attempt(self.api().get(&self.target.name)).await? {
            Err(status) if status.code == 404 => Ok(Value::Null),
            reply => Ok(json!(self.cluster.accept(reply)?)),
        }
    }

    pub async fn create(&self, wanted: &Value) -> Reply<()> {
        let sent = intent::sent(self.target, wanted, &Value::Null);
        // A part is never edited, so whoever applies labs needs no right to patch ConfigMaps.
        if self.target.is_blob_part() || self.dry_run && !self.read().await?.is_null() {
            let object = serde_json::from_value(sent)?;
            return Ok(self
                .cluster
                .attempt(self.api().create(&self.post_params(), &object))
                .await?
                .map(drop));
        }
        Ok(self.apply(&sent, self.dry_run).await?.map(drop))
    }

    /// Conflicts unless the object is still `live`.
    pub async fn update(&self, wanted: &Value, live: &Value) -> Reply<Value> {
        let mut sent = intent::sent(self.target, wanted, live);
        for field in ["uid", "resourceVersion"] {
            sent["metadata"][field] = live["metadata"][field].clone();
        }
        let merged = match self.apply(&sent, true).await? {
            Ok(merged) => merged,
            refused => return Ok(refused),
        };
        let exact = intent::exact(self.target, &sent, live, &merged);
        if exact != merged {
            let (api, params, object) = (self.api(), self.post_params(), serde_json::from_value(exact)?);
            return Ok(self
                .cluster
                .attempt(api.replace(&self.target.name, &params, &object))
                .await?
                .map(|stored| json!(stored)));
        }
        if self.dry_run { Ok(Ok(merged)) } else { self.apply(&sent, false).await }
    }

    pub async fn delete(&self, uid: &Value, version: &Value) -> Reply<()> {
        let [uid, resource_version] = [uid, version].map(|value| value.as_str().map(str::to_owned));
        let params = DeleteParams::background().preconditions(Preconditions { uid, resource_version });
        let params = DeleteParams { dry_run: self.dry_run, ..params };
        Ok(self.cluster.attempt(self.api().delete(&self.target.name, &params)).await?.map(drop))
    }

    async fn apply(&self, sent: &Value, dry_run: bool) -> Reply<Value> {
        let params = PatchParams { dry_run, ..PatchParams::apply(MANAGER).force().validation_strict() };
        Ok(self
            .cluster
            .attempt(self.api().patch(&self.target.name, &params, &Patch::Apply(sent)))
            .await?
            .map(|stored| json!(stored)))
    }

    fn post_params(&self) -> PostParams {
        PostParams { dry_run: self.dry_run, field_manager: Some(MANAGER.to_owned()) }
    }

    async fn carry_out(&self, change: &Change) -> Result<()> {
        for tries_left in (0..TRIES).rev() {
            let live = self.read().await?;
            if self.target.is_blob_part() && parts::is_sound(&live) {
                return Ok(());
            }
            if intent::fingerprint(&live) != intent::fingerprint(&change.live) {
                bail!("the plan is stale: somebody else has just changed this object");
            }
            let reply = match change.action {
                Action::Create => self.create(&change.wanted).await?,
                Action::Update => self.update(&change.wanted, &live).await?.map(drop),
                _ => self.delete(&live["metadata"]["uid"], &live["metadata"]["resourceVersion"]).await?,
            };
            match reply {
                Err(status) if tries_left > 0 && status.is_conflict() => {}
                Err(status) if tries_left > 0 && status.is_already_exists() => {}
                // A kind that was defined a moment ago is not served yet.
                Err(status) if tries_left > 0 && status.code == 404 => sleep(PAUSE).await,
                reply => {
                    self.cluster.accept(reply)?;
                    break;
                }
            }
        }
        if change.action == Action::Replace {
            self.wait_until_gone().await?;
            self.create_again(&change.wanted).await?;
        }
        Ok(())
    }

    /// A quota goes on counting a deleted object until its controller has noticed.
    async fn create_again(&self, wanted: &Value) -> Result<()> {
        let deadline = Instant::now() + DELETION_PATIENCE;
        loop {
            match self.create(wanted).await? {
                Err(status) if quota::is_exceeded(&status) && Instant::now() < deadline => sleep(PAUSE).await,
                reply => return self.cluster.accept(reply),
            }
        }
    }

    async fn wait_until_gone(&self) -> Result<()> {
        let deadline = Instant::now() + DELETION_PATIENCE;
        while !self.read().await?.is_null() {
            if Instant::now() > deadline {
                bail!("it was deleted but has not gone; see what its finalizers wait for");
            }
            sleep(PAUSE).await;
        }
        Ok(())
    }
}
