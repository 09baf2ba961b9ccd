//! `labyard drift`: reports hand edits and strays. It changes nothing, and needs no running operator.

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use labyard_api::OwnedKind;
use labyard_client::audit::{self, Deviation, Edit, Problem};
use labyard_client::decode::Listing;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::options::Options;
use crate::{output, text};

#[derive(clap::Args)]
pub struct Args {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

pub async fn run(args: Args, options: &Options) -> Result<ExitCode> {
    let cluster = Cluster::connect(options).await?;
    let namespace = (!args.all_namespaces).then_some(&*cluster.namespace);
    let Listing { items: found, undecodable } =
        audit::listing(&cluster.client, namespace).await.map_err(explain)?;
    undecodable.iter().for_each(|session| output::note(format!("not checked: {session}")));
    let unchecked: Vec<_> =
        undecodable.iter().map(|it| json!({"namespace": it.namespace, "name": it.name})).collect();
    let is_certain = |deviation: &&Deviation| deviation.problem != Problem::Unknown;
    let (result, verdict, code, named): (_, _, _, Vec<_>) = match found.iter().any(|found| is_certain(&found))
    {
        true => ("Drift", "DRIFT", 2, found.iter().filter(is_certain).collect()),
        false if found.is_empty() => ("Ok", "OK", 0, Vec::new()),
        false => ("Unknown", "UNKNOWN", 1, found.iter().collect()),
    };
    match options.output {
        Some(format) => format.print(&json!({"result": result, "objects": found, "unchecked": unchecked}))?,
        None => {
            let names = named.iter().map(|deviation| name(deviation, args.all_namespaces));
            output::print([verdict.to_owned()].into_iter().chain(names).collect::<Vec<_>>().join(" "))?;
            found.iter().try_for_each(|deviation| output::print(describe(deviation, args.all_namespaces)))?;
        }
    }
    Ok(ExitCode::from(code))
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    let message = match error.chain().find_map(|cause| cause.downcast_ref::<kube::Error>()) {
        Some(kube::Error::Api(status)) if status.code == 404 => {
            "Labyard or KubeVirt is not installed".to_owned()
        }
        Some(kube::Error::Api(status)) => status.message.clone(),
        Some(_) => format!("cannot reach the cluster: {}", error.root_cause()),
        None => format!("{error:#}"),
    };
    let fix = if message.contains("forbidden") {
        "\nIt takes permission to get and list labsessions, virtualmachines, secrets, services, \
         persistentvolumeclaims and networkpolicies, and to get the ConfigMap labyard-system/labyard."
    } else {
        ""
    };
    anyhow!("cannot tell whether anything has drifted: {message}{fix}")
}

fn name(deviation: &Deviation, with_namespace: bool) -> String {
    let name = format!("{:?}/{}", deviation.kind, deviation.name);
    if with_namespace { format!("{}/{name}", deviation.namespace) } else { name }
}

fn describe(deviation: &Deviation, with_namespace: bool) -> String {
    let holds_files = matches!(deviation.kind, OwnedKind::VirtualMachine | OwnedKind::PersistentVolumeClaim);
    let problem = match deviation.problem {
        Problem::Edited => "was edited; repair would change",
        Problem::Deleted if holds_files => "was deleted; repair would make it again, without its files",
        Problem::Deleted => "was deleted; repair would make it again",
        Problem::Unwanted => "opens a network that should be closed; repair would delete it",
        Problem::Foreign => "is somebody else's object under our name; repair leaves it for you to delete",
        Problem::Stray => "is a stray, with our label and no owner; repair never deletes it",
        Problem::Unknown => {
            "was written by another version or under other settings, so this command cannot tell whether it was \
             edited; use the operator's version of labyard, or read the session's InSync condition"
        }
    };
    let session = deviation.session.as_ref().map(|name| format!(" of session {name}")).unwrap_or_default();
    let edits: String =
        deviation.edits.iter().map(|edit| format!("\n    {}", text::line(&undoing(edit)))).collect();
    format!("  {}{session} {problem}{edits}", name(deviation, with_namespace))
}

fn undoing(Edit { path, found, wanted }: &Edit) -> String {
    let shown = |value: &Value| if value.is_null() { "(absent)".to_owned() } else { value.to_string() };
    match path.as_str() {
        "data" => "data: (hidden)".to_owned(),
        _ => format!("{path}: {} -> {}", shown(found), shown(wanted)),
    }
}
