//! `labyard plan` and `labyard apply`.
//!
//! [`compute`] asks the API server, by dry runs, what each write would do. [`intent`] says what to send, [`diff`]
//! what differs, [`harm`] what it costs learners and [`fit`] whether its machines have room; those four are pure.
//! [`execute`] makes the writes. [`parts`] has what is special to the ConfigMaps of labs' assets and images.

mod compute;
mod diff;
mod execute;
mod fit;
mod harm;
mod intent;
mod parts;
mod quota;
mod saved;
mod set;
mod show;

use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use kube::Api;
use kube::api::{ApiResource, DynamicObject};
use labyard_api::Blob;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::diff::Field;
use self::saved::Saved;
use self::set::Set;
use crate::cluster::Cluster;
use crate::manifest::{self, Files, Manifest};
use crate::options::{Options, object_name};
use crate::{output, text};

const LABYARD: &str = "labyard.dev";
/// Requests in flight.
const PARALLEL: usize = 8;

#[derive(clap::Args)]
struct Source {
    #[command(flatten)]
    files: Files,
    /// Keep these objects as a named set, and destroy those of the set that the files no longer have
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    set: Option<String>,
}

#[derive(clap::Args)]
pub struct PlanArgs {
    #[command(flatten)]
    source: Source,
    /// Save the plan, for `labyard apply FILE`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(false)))]
pub struct ApplyArgs {
    /// A plan from `labyard plan --out`. It is applied exactly and without a question, or refused as stale
    #[arg(required_unless_present = "paths", conflicts_with_all = ["paths", "set"])]
    plan: Option<PathBuf>,
    #[command(flatten)]
    source: Source,
}

/// All that a plan is computed from, besides the cluster.
struct Request {
    manifests: Vec<Manifest>,
    /// For objects that name none, and the home of the set.
    namespace: String,
    set: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Action {
    Create,
    Update,
    Replace,
    Destroy,
}

/// One object in the cluster.
#[derive(Clone, Debug)]
struct Target {
    resource: ApiResource,
    namespace: Option<String>,
    name: String,
}

struct Change {
    action: Action,
    target: Target,
    /// Null for a creation.
    live: Value,
    /// Null for a destruction.
    wanted: Value,
    fields: Vec<Field>,
    warnings: Vec<String>,
    /// Why it cannot be done. One refusal stops the whole plan.
    refusal: Option<String>,
}

impl Target {
    fn api(&self, cluster: &Cluster) -> Api<DynamicObject> {
        cluster.dynamic(&self.resource, self.namespace.as_deref())
    }

    /// The same for every version of the object's API.
    fn identity(&self) -> [&str; 4] {
        [&self.resource.group, &self.resource.kind, self.namespace.as_deref().unwrap_or_default(), &self.name]
    }

    fn kind(&self) -> (&str, &str) {
        (&self.resource.group, &self.resource.kind)
    }

    /// Deleting it would delete objects that no plan shows.
    fn holds_others(&self) -> bool {
        matches!(self.kind(), ("", "Namespace") | ("apiextensions.k8s.io", "CustomResourceDefinition"))
    }

    /// It holds some of a lab's assets and images, and belongs to every Lab that names it.
    fn is_blob_part(&self) -> bool {
        self.kind() == ("", "ConfigMap") && Blob::is_part_name(&self.name)
    }

    /// What an object may refer to is made before it, and destroyed after it.
    fn rank(&self) -> u8 {
        match self.kind() {
            _ if self.holds_others() => 0,
            ("", "Pod") => 3,
            ("" | "networking.k8s.io" | "storage.k8s.io" | "scheduling.k8s.io", _)
            | (_, "Role" | "ClusterRole") => 1,
            ("rbac.authorization.k8s.io", _) => 2,
            (LABYARD, "Lab") => 4,
            (LABYARD, "LabPool") => 5,
            // A session whose class is missing is ended.
            (LABYARD, "LabClass") => 6,
            (LABYARD, _) => 7,
            _ => 3,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.resource.kind, self.name)
    }
}

impl Request {
    async fn load(Source { files, set }: Source, options: &Options) -> Result<(Self, Cluster)> {
        let mut manifests = manifest::load(&files.paths, set.is_some())?;
        let cluster = Cluster::connect(options).await?;
        for manifest in &manifests {
            manifest.namespace_within(options.namespace.as_deref(), &cluster.namespace)?;
        }
        manifest::drop_repeated_parts(&mut manifests, Some(&cluster.namespace));
        Ok((Self { manifests, namespace: cluster.namespace.clone(), set }, cluster))
    }

    fn set(&self) -> Option<Set<'_>> {
        self.set.as_deref().map(|name| Set { namespace: &self.namespace, name })
    }
}

pub async fn plan(args: PlanArgs, options: &Options) -> Result<ExitCode> {
    let (request, cluster) = Request::load(args.source, options).await?;
    let changes = compute::plan(&cluster, &request).await?;
    present(&changes, &request, options)?;
    if let Some(path) = &args.out {
        Saved::new(&cluster, &request, &changes).write(path)?;
        let (file, scope) = (text::shell_word(&path.to_string_lossy()), &cluster.scope);
        output::note(format!("Saved. Apply exactly this with `labyard apply {file}{scope}`."));
    }
    Ok(ExitCode::from(if changes.is_empty() { 0 } else { 2 }))
}

pub async fn apply(args: ApplyArgs, options: &Options) -> Result<ExitCode> {
    let saved = args.plan.as_deref().map(Saved::read).transpose()?;
    let (request, cluster) = match &saved {
        Some(saved) => {
            let cluster = Cluster::connect(options).await?;
            (saved.request(&cluster, options)?, cluster)
        }
        None => Request::load(args.source, options).await?,
    };
    let changes = compute::plan(&cluster, &request).await?;
    if let Some(saved) = &saved {
        saved.confirm(&changes)?;
    }
    present(&changes, &request, options)?;
    if changes.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    if saved.is_none() && !options.yes {
        let warnings = changes.iter().map(|change| change.warnings.len()).sum();
        let (count, warnings) = (text::count(changes.len(), "change"), text::count(warnings, "warning"));
        options.confirm(&format!("This makes {count}, with {warnings}."))?;
        // The question may have waited for an hour.
        Saved::new(&cluster, &request, &changes).confirm(&compute::plan(&cluster, &request).await?)?;
    }
    execute::all(&cluster, &changes).await?;
    parts::secure(&cluster, &request).await?;
    Ok(ExitCode::SUCCESS)
}

/// Prints the plan, and fails if any of it is refused.
fn present(changes: &[Change], request: &Request, options: &Options) -> Result<()> {
    match options.output {
        Some(format) => format.print(&show::data(changes))?,
        None => output::print(show::text(changes, &request.namespace))?,
    }
    let refusal = |change: &Change| Some(format!("\n{}: {}", change.target, change.refusal.as_ref()?));
    let refusals: String = changes.iter().filter_map(refusal).collect();
    if !refusals.is_empty() {
        bail!("this plan cannot be applied; nothing was changed{refusals}");
    }
    Ok(())
}
