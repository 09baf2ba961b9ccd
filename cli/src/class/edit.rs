//! `labyard class import` and `class end`, the two commands that write a LabClass.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::{Result, bail};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams, PostParams};
use labyard_api::{LabClass, LabClassSpec, LabSession, ObjectName, stored_time};
use labyard_client::classes;
use serde_json::{Value, json};

use super::roster::{self, Hints};
use super::time;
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
    /// When the machines must be ready: '2030-01-11 09:00' in this computer's zone, 2030-01-11T09:00+09:00 or '2030-01-11T09:00[Asia/Tokyo]'
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    starts_at: Option<Timestamp>,
    /// When every session ends
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    ends_at: Option<Timestamp>,
    /// Only print the LabClass. Needs no cluster
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    hints: Hints,
}

pub async fn import(args: ImportArgs, options: &Options) -> Result<()> {
    if args.starts_at.zip(args.ends_at).is_some_and(|(start, end)| end <= start) {
        bail!("--ends-at must be after --starts-at");
    }
    let roster = roster::read(&args.roster, &args.hints)?;
    roster.notes.iter().for_each(output::note);
    let spec = LabClassSpec {
        lab: args.lab,
        members: roster.members,
        machine: None,
        starts_at: args.starts_at.map(stored_time),
        ends_at: args.ends_at.map(stored_time),
        lti: None,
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
    let (name, scope) = (&args.name, &cluster.scope);
    session::require_lab(&cluster, class.spec.lab.as_str()).await?;
    let api = cluster.api::<LabClass>();
    let (old, sessions) =
        (cluster.find::<LabClass>(name).await?, super::sessions(&cluster, name).await?.items);
    if !args.hints.keeps_case() {
        for (given, known) in classes::keep_spellings(&mut class.spec.members, old.as_ref(), &sessions) {
            output::note(format!("{} is taken to be the member {}.", text::line(&given), text::line(&known)));
        }
    }
    let stored = match old {
        Some(old) => update(&cluster, &old, &class, &sessions, options).await?,
        None => cluster.call(api.create(&PostParams::default(), &class)).await?,
    };
    let members = text::count(stored.spec.members.len(), "member");
    output::note(format!("Class {name} has {members}. Follow it with `labyard class status {name}{scope}`."));
    if stored.has_ended(Timestamp::now()) {
        output::note("It has ended, so no machine starts. To open it again, import with a later --ends-at.");
    }
    options.output.map_or(Ok(()), |format| format.print(&stored))
}

/// Keeps the machine, times, names and groups that the command does not give.
async fn update(
    cluster: &Cluster,
    old: &LabClass,
    new: &LabClass,
    sessions: &[LabSession],
    options: &Options,
) -> Result<LabClass> {
    let name = old.name_any();
    if old.spec.lab != new.spec.lab {
        bail!("class {name} takes the lab {}, and that cannot change\nChoose another --name.", old.spec.lab);
    }
    let users = |class: &LabClass| {
        class.spec.members.iter().map(|member| member.user.clone()).collect::<HashSet<_>>()
    };
    let (before, after) = (users(old), users(new));
    if let Some(loss) = super::loss(sessions, |user| after.contains(user)) {
        options.confirm(&format!("This roster {loss}. Grades stay."))?;
    }
    let mut spec = new.spec.clone();
    let place: HashMap<_, _> =
        old.spec.members.iter().enumerate().map(|(index, member)| (&member.user, (index, member))).collect();
    for member in &mut spec.members {
        if let Some((_, known)) = place.get(&member.user) {
            member.name = member.name.take().or(known.name.clone());
            member.group = member.group.take().or(known.group.clone());
        }
    }
    // The same members in another order are no change.
    if before == after {
        spec.members.sort_by_key(|member| place.get(&member.user).map(|(index, _)| *index));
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
    if class.has_ended(Timestamp::now()) {
        output::note(format!("Class {name} had ended already."));
    } else {
        let sessions = super::sessions(&cluster, name).await?.items;
        options.confirm(&match super::loss(&sessions, |_| false) {
            Some(loss) => format!("Ending class {name} {loss}. Grades stay."),
            None => format!("Ending class {name} keeps it from starting any machine."),
        })?;
        if let Some(ending) = classes::ending(&class, Timestamp::now()) {
            class = patch(&cluster, &class, ending).await?;
        }
        output::note(format!(
            "Ended class {name}. Export its grades with `labyard class grades {name}{0}`, or undo this with \
             `labyard class readmit {name} --all{0}`.",
            cluster.scope
        ));
        for session in sessions.iter().filter(|session| session.is_protected() && !session.is_ended()) {
            output::note(format!("Session {} is protected, and keeps running.", session.name_any()));
        }
    }
    options.output.map_or(Ok(()), |format| format.print(&class))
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
