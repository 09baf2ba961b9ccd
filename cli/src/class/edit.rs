//! `labyard class import` and `class end`, the two commands that write a LabClass.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams, PostParams};
use labyard_api::{LabClass, LabClassSpec, Member, ObjectName, stored_time};
use serde_json::{Value, json};

use super::early_end;
use super::roster::{self, Hints};
use crate::cluster::Cluster;
use crate::options::{Options, object_name};
use crate::output::{self, Format};
use crate::{session, text};

#[derive(clap::Args)]
pub struct ImportArgs {
    /// A list of names, or a CSV, TSV or xlsx file with a user, username, login or email column; - for stdin
    roster: PathBuf,
    /// The lab that the class takes
    #[arg(long)]
    lab: ObjectName,
    /// The name of the class
    #[arg(long, value_parser = object_name)]
    name: String,
    /// When the machines must be ready: '2030-01-11 09:00' in this computer's zone, or 2030-01-11T09:00+09:00
    #[arg(long, value_name = "TIME", value_parser = time)]
    starts_at: Option<Timestamp>,
    /// When every session ends
    #[arg(long, value_name = "TIME", value_parser = time)]
    ends_at: Option<Timestamp>,
    /// Only print the LabClass. Needs no cluster
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    hints: Hints,
}

fn time(text: &str) -> Result<Timestamp> {
    // A date alone would mean midnight, and end a class on the morning of its last day.
    let local =
        || text.parse::<DateTime>().ok().filter(|_| text.contains(':'))?.to_zoned(TimeZone::system()).ok();
    let parsed = text.parse().ok().or_else(|| Some(local()?.timestamp()));
    parsed.ok_or_else(|| {
        anyhow!("give a date and a time, such as '2030-01-11 09:00' or 2030-01-11T09:00+09:00")
    })
}

pub async fn import(args: ImportArgs, options: &Options) -> Result<()> {
    if args.starts_at.zip(args.ends_at).is_some_and(|(start, end)| end <= start) {
        bail!("--ends-at must be after --starts-at");
    }
    let roster = roster::read(&args.roster, &args.hints)?;
    roster.notes.iter().for_each(output::note);
    let spec = LabClassSpec {
        lab: args.lab,
        members: roster.users.into_iter().map(|user| Member { user }).collect(),
        machine: None,
        starts_at: args.starts_at.map(stored_time),
        ends_at: args.ends_at.map(stored_time),
    };
    let mut class = LabClass::new(&args.name, spec);
    class.metadata.namespace.clone_from(&options.namespace);
    if args.dry_run {
        return options.output.unwrap_or(Format::Yaml).print(&class);
    }
    if let Some(end) = args.ends_at.filter(|&end| end <= Timestamp::now()) {
        bail!("--ends-at is {end}, which has passed\nTo end a class now, use `labyard class end`.");
    }

    let cluster = Cluster::connect(options).await?;
    let (name, lab, scope) = (&args.name, class.spec.lab.as_str(), &cluster.scope);
    session::require_lab(&cluster, lab).await?;
    let api = cluster.api::<LabClass>();
    let stored = match cluster.find::<LabClass>(name).await? {
        Some(old) => update(&cluster, &old, &class, options).await?,
        None => cluster.call(api.create(&PostParams::default(), &class)).await?,
    };
    let members = text::count(stored.spec.members.len(), "member");
    output::note(format!("Class {name} has {members}. Follow it with `labyard class status {name}{scope}`."));
    if has_ended(&stored) {
        output::note("It has ended, so no machine starts. To open it again, import with a later --ends-at.");
    }
    options.output.map_or(Ok(()), |format| format.print(&stored))
}

/// Keeps the machine and the times that the command does not give.
async fn update(cluster: &Cluster, old: &LabClass, new: &LabClass, options: &Options) -> Result<LabClass> {
    let name = old.name_any();
    if old.spec.lab != new.spec.lab {
        bail!("class {name} takes the lab {}, and that cannot change\nChoose another --name.", old.spec.lab);
    }
    let users = |class: &LabClass| {
        class.spec.members.iter().map(|member| member.user.clone()).collect::<HashSet<_>>()
    };
    let (before, after) = (users(old), users(new));
    if let Some(losers) =
        super::losers(&super::sessions(cluster, &name).await?.items, |user| after.contains(user))
    {
        options.confirm(&format!(
            "This roster ends the machine and erases the files of {losers}. Grades stay."
        ))?;
    }
    let mut spec = json!(new.spec);
    if before == after {
        spec["members"] = json!(old.spec.members);
    }
    let stored = patch(cluster, old, json!({"spec": spec})).await?;
    output::note(format!(
        "{} added, {} removed.",
        after.difference(&before).count(),
        before.difference(&after).count()
    ));
    Ok(stored)
}

pub async fn end(name: &str, options: &Options) -> Result<()> {
    let cluster = Cluster::connect(options).await?;
    let Some(mut class) = cluster.find::<LabClass>(name).await? else {
        return Err(super::report::no_such_class(&cluster, name));
    };
    if has_ended(&class) {
        output::note(format!("Class {name} had ended already."));
    } else {
        let sessions = super::sessions(&cluster, name).await?.items;
        options.confirm(&match super::losers(&sessions, |_| false) {
            Some(losers) => {
                format!("Ending class {name} erases the machine and files of {losers}. Grades stay.")
            }
            None => format!("Ending class {name} keeps it from starting any machine."),
        })?;
        let now = stored_time(Timestamp::now());
        // The schema refuses an end that is not after the start.
        let start = class.spec.starts_at.clone().filter(|start| start.0 < now.0);
        let mark = early_end::mark(now.0, class.spec.ends_at.as_ref().map(|planned| planned.0));
        let ending = json!({
            "metadata": {"annotations": {early_end::ANNOTATION: mark}},
            "spec": {"startsAt": start, "endsAt": now},
        });
        class = patch(&cluster, &class, ending).await?;
        output::note(format!(
            "Ended class {name}. Export its grades with `labyard class grades {name}{}`.",
            cluster.scope
        ));
        for session in sessions.iter().filter(|session| session.is_protected() && !session.is_ended()) {
            output::note(format!("Session {} is protected, and keeps running.", session.name_any()));
        }
    }
    options.output.map_or(Ok(()), |format| format.print(&class))
}

fn has_ended(class: &LabClass) -> bool {
    class.spec.ends_at.as_ref().is_some_and(|end| end.0 <= Timestamp::now())
}

/// Writes only if the spec is still the one that the user was asked about. Its status may move meanwhile.
async fn patch(cluster: &Cluster, seen: &LabClass, mut patch: Value) -> Result<LabClass> {
    let (api, name) = (cluster.api::<LabClass>(), seen.name_any());
    for _ in 0..100 {
        let current = cluster.call(api.get(&name)).await?;
        if current.uid() != seen.uid() || current.spec != seen.spec {
            break;
        }
        patch["metadata"]["resourceVersion"] = json!(current.resource_version());
        match cluster.attempt(api.patch(&name, &PatchParams::default(), &Patch::Merge(&patch))).await? {
            Err(status) if status.is_conflict() => {}
            reply => return cluster.accept(reply),
        }
    }
    bail!("class {name} was changed by somebody else meanwhile; nothing was done, so run the command again")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_needs_its_hour_and_keeps_its_offset() {
        assert_eq!(time("2030-01-11T09:00+09:00").unwrap().to_string(), "2030-01-11T00:00:00Z");
        assert!(time("2030-01-11 09:00").is_ok());
        assert!(time("2030-01-11").is_err() && time("01/02/2030 09:00").is_err());
    }
}
