//! `labyard report`: a support bundle. It never reads a Secret, and all that it holds passes through [`redact`].

mod redact;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::LogParams;
use labyard_api::names::{self, SYSTEM_NAMESPACE};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::doctor::facts::{self, Facts, Seen, Unseen};
use crate::options::Options;
use crate::{doctor, output, text};

const LOG_LINES: i64 = 5000;
/// From the chosen namespace: an API version, a kind and a label selector.
const KINDS: [(&str, &str, &str); 12] = [
    ("labyard.dev/v1", "Lab", ""),
    ("labyard.dev/v1", "LabSession", ""),
    ("labyard.dev/v1", "LabPool", ""),
    ("labyard.dev/v1", "LabClass", ""),
    ("kubevirt.io/v1", "VirtualMachine", names::MANAGED),
    ("kubevirt.io/v1", "VirtualMachineInstance", names::MANAGED),
    ("v1", "Pod", names::MANAGED),
    ("v1", "Service", names::MANAGED),
    ("v1", "PersistentVolumeClaim", names::MANAGED),
    ("networking.k8s.io/v1", "NetworkPolicy", ""),
    ("v1", "ResourceQuota", ""),
    ("v1", "Event", ""),
];

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the bundle, which must not exist yet [default: labyard-report-TIME.tar.gz]
    file: Option<PathBuf>,
}

pub async fn run(args: Args, options: &Options) -> Result<ExitCode> {
    let cluster = Cluster::connect(options).await?;
    let facts = Facts::gather(&cluster, options).await?;
    let mut bundle = Bundle::default();
    let summary = json!({
        "labyard": env!("CARGO_PKG_VERSION"), "time": facts.now, "namespace": facts.namespace,
        "checks": doctor::judge(&facts),
    });
    bundle.add_data("doctor", Ok(summary))?;
    let settings =
        facts.settings().and_then(|settings| settings.map_err(|error| Unseen::Failed(error.to_string())));
    bundle.add_data("operator/settings", settings.map(|config| json!(config)))?;
    bundle.add_data("operator/Deployment", facts.deployment)?;
    if !matches!(facts.gateway_deployment, Ok(Value::Null)) {
        bundle.add_data("gateway/Deployment", facts.gateway_deployment)?;
    }
    bundle.add_data("operator/Lease", facts.lease)?;
    bundle.add_data("KubeVirt", facts.kubevirt)?;
    for (version, kind, labels) in KINDS {
        let objects = facts::list(&cluster, version, kind, Some(&cluster.namespace), labels).await;
        bundle.add_data(&format!("namespace/{kind}"), objects.map(Value::from))?;
    }
    add_operator_pods(&mut bundle, &cluster).await?;

    let default = || format!("labyard-report-{}.tar.gz", facts.now.strftime("%Y%m%d-%H%M%S")).into();
    let file = args.file.unwrap_or_else(default);
    bundle.write(&file, facts.now).with_context(|| format!("cannot write {}", file.display()))?;
    if !bundle.unread.is_empty() {
        output::note(format!(
            "{} could not be read; see unread.txt.",
            text::count(bundle.unread.len(), "part")
        ));
    }
    output::note(
        "The bundle holds no Secrets, but it has learners' names and grades. Read it before you send it.",
    );
    match options.output {
        Some(format) => format.print(&json!({"file": file}))?,
        None => output::print(file.display().to_string())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The gateway's own pods, if it has any, have the operator's label and are among these.
async fn add_operator_pods(bundle: &mut Bundle, cluster: &Cluster) -> Result<()> {
    let selector = format!("{}={}", names::APP_LABEL, names::OPERATOR);
    let pods = facts::list(cluster, "v1", "Pod", Some(SYSTEM_NAMESPACE), &selector).await;
    let api = Api::<Pod>::namespaced(cluster.client.clone(), SYSTEM_NAMESPACE);
    for pod in pods.iter().flatten() {
        let name = pod["metadata"]["name"].as_str().unwrap_or_default();
        let has_restarted = pod["status"]["containerStatuses"][0]["restartCount"].as_u64() > Some(0);
        for previous in [false, true].into_iter().filter(|previous| has_restarted || !previous) {
            let params = LogParams { previous, tail_lines: Some(LOG_LINES), ..LogParams::default() };
            let log = facts::read(cluster, api.logs(name, &params)).await;
            let path = format!("operator/{name}{}.log", if previous { ".previous" } else { "" });
            bundle.add(path, log.map(|log| redact::text(&text::block(log))));
        }
    }
    bundle.add_data("operator/Pod", pods.map(Value::from))
}

#[derive(Default)]
struct Bundle {
    files: Vec<(String, String)>,
    unread: Vec<String>,
}

impl Bundle {
    fn add(&mut self, path: String, redacted: Seen<String>) {
        match redacted {
            Ok(content) => self.files.push((path, content)),
            Err(why) => {
                self.unread.push(format!("{path}: {}\n", redact::text(&text::line(&why.to_string()))))
            }
        }
    }

    fn add_data(&mut self, stem: &str, mut data: Seen<Value>) -> Result<()> {
        data.iter_mut().for_each(redact::value);
        let yaml = match data {
            Ok(data) => Ok(labyard_api::yaml::to_string(&data)?),
            Err(why) => Err(why),
        };
        self.add(format!("{stem}.yaml"), yaml);
        Ok(())
    }

    /// The file appears whole, readable by its owner alone, and never in place of another.
    fn write(&self, file: &Path, now: Timestamp) -> Result<()> {
        let file = std::path::absolute(file)?;
        let draft = tempfile::NamedTempFile::new_in(file.parent().context("it names no file")?)?;
        let mut archive = tar::Builder::new(GzEncoder::new(draft, Compression::default()));
        let unread = ("unread.txt".to_owned(), self.unread.concat());
        for (path, content) in self.files.iter().chain([&unread]) {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o600);
            header.set_mtime(now.as_second().unsigned_abs());
            archive.append_data(&mut header, format!("labyard-report/{path}"), content.as_bytes())?;
        }
        archive.into_inner()?.finish()?.persist_noclobber(file).map_err(|failure| failure.error)?;
        Ok(())
    }
}
