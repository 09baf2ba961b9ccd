//! `labyard list`: the sessions, and with `-w` each change to them.

use std::collections::{BTreeSet, HashMap};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use jiff::Timestamp;
use kube::api::ListParams;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use labyard_api::LabSession;
use labyard_client::decode::{self, Listing, Undecodable};

use super::{distance, wait};
use crate::cluster::Cluster;
use crate::options::Options;
use crate::output::{self, Format};

const HEADER: [&str; 9] = ["NAMESPACE", "NAME", "LAB", "USER", "PHASE", "REASON", "SCORE", "EXPIRES", "AGE"];
/// Room for what a new session will say later, so that a watch's columns stay put.
const ROOM: [&str; 9] = ["", "", "", "", "Provisioning", "StartDeadlineExceeded", "", "", ""];

#[derive(clap::Args)]
pub struct Args {
    /// List the sessions of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// After listing, print a line for each change
    #[arg(short, long)]
    watch: bool,
}

pub async fn run(args: Args, options: &Options) -> Result<ExitCode> {
    let cluster = Cluster::connect(options).await?;
    let api: Api<DeserializeGuard<LabSession>> =
        if args.all_namespaces { Api::all(cluster.client.clone()) } else { cluster.api() };
    let Listing { items: sessions, undecodable } = cluster.list(&api, &ListParams::default()).await?;
    let first = usize::from(!args.all_namespaces);
    match options.output {
        format if args.watch => {
            watch(&cluster, api, &sessions, Lines::new(format, first, &sessions, undecodable)?).await?
        }
        Some(format) => format.print(&output::list(&sessions))?,
        None if sessions.is_empty() && !undecodable.is_empty() => {}
        None if sessions.is_empty() => {
            let place = if args.all_namespaces {
                "any namespace".to_owned()
            } else {
                format!("namespace {}", cluster.namespace)
            };
            output::note(format!("No sessions in {place}. Start one with `labyard start{}`.", cluster.scope));
        }
        None => output::print(output::table(
            &HEADER[first..],
            sessions.iter().map(|session| row(session)[first..].to_vec()),
        ))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn row(session: &LabSession) -> [String; 9] {
    let now = Timestamp::now();
    let status = session.status.as_ref();
    let expiry = status
        .and_then(|status| status.expires_at.as_ref())
        .filter(|time| time.0 > now && !session.is_ended());
    [
        session.namespace(),
        Some(session.name_any()),
        session.spec.lab.as_ref().map(ToString::to_string),
        session.spec.user.clone(),
        Some(session.phase().to_string()),
        session.ready_condition().map(|ready| ready.reason.clone()),
        status.and_then(|status| status.score.clone()),
        expiry.map(|time| distance(time, now)),
        session.metadata.creation_timestamp.as_ref().map(|time| distance(time, now)),
    ]
    .map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
}

async fn watch(
    cluster: &Cluster,
    api: Api<DeserializeGuard<LabSession>>,
    listed: &[LabSession],
    mut lines: Lines,
) -> Result<()> {
    listed.iter().try_for_each(|session| lines.changed(session))?;
    let mut events = std::pin::pin!(watcher::watcher(api, watcher::Config::default()));
    let mut relisted = Vec::new();
    let mut connected = true;
    while let Some(event) = events.next().await {
        let was_connected = std::mem::replace(&mut connected, event.is_ok());
        match event {
            Ok(Event::Init) => {
                connected = was_connected;
                relisted.clear();
            }
            Ok(Event::InitApply(session)) => {
                relisted.push(session.uid());
                lines.stored(session)?;
            }
            Ok(Event::InitDone) => {
                let gone =
                    lines.shown.extract_if(|uid, _| !relisted.contains(uid)).map(|(_, session)| session);
                gone.collect::<Vec<_>>().iter().try_for_each(|session| lines.deleted(session))?;
            }
            Ok(Event::Apply(session)) => lines.stored(session)?,
            Ok(Event::Delete(session)) => {
                let last_shown = lines.shown.remove(&session.uid());
                session.0.ok().or(last_shown).iter().try_for_each(|session| lines.deleted(session))?;
            }
            Err(error) => match wait::explain(cluster, error) {
                (error, true) => return Err(error),
                (_, false) => {
                    if was_connected {
                        output::note("Lost touch with the cluster; trying again.");
                    }
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            },
        }
    }
    Ok(())
}

/// Prints a watch, one row or one document at a time.
struct Lines {
    format: Option<Format>,
    first_column: usize,
    /// The longest cell so far in each column.
    widest: [String; 9],
    shown: HashMap<Option<String>, LabSession>,
    warned: BTreeSet<Undecodable>,
}

impl Lines {
    fn new(
        format: Option<Format>,
        first_column: usize,
        sessions: &[LabSession],
        warned: Vec<Undecodable>,
    ) -> Result<Self> {
        let mut lines = Self {
            format,
            first_column,
            widest: ROOM.map(String::from),
            shown: HashMap::new(),
            warned: warned.into_iter().collect(),
        };
        sessions.iter().for_each(|session| lines.widen(&row(session)));
        if format.is_none() {
            lines.print(HEADER.map(String::from))?;
        }
        Ok(lines)
    }

    fn stored(&mut self, session: DeserializeGuard<LabSession>) -> Result<()> {
        match decode::object(session) {
            Ok(session) => return self.changed(&session),
            Err(undecodable) if self.warned.insert(undecodable.clone()) => output::warn(undecodable),
            Err(_) => {}
        }
        Ok(())
    }

    fn changed(&mut self, session: &LabSession) -> Result<()> {
        let before = self.shown.insert(session.uid(), session.clone());
        match self.format {
            Some(_) if before.as_ref() == Some(session) => Ok(()),
            Some(format) => format.print_document(session),
            None if before.is_some_and(|before| row(&before) == row(session)) => Ok(()),
            None => self.print(row(session)),
        }
    }

    fn deleted(&mut self, session: &LabSession) -> Result<()> {
        let [namespace, name, lab, user, _, _, score, _, age] = row(session);
        match self.format {
            Some(format) => format.print_document(session),
            None => {
                self.print([namespace, name, lab, user, "Deleted".into(), "-".into(), score, "-".into(), age])
            }
        }
    }

    fn widen(&mut self, row: &[String; 9]) {
        for (widest, cell) in
            self.widest.iter_mut().zip(row).filter(|(widest, cell)| cell.len() > widest.len())
        {
            widest.clone_from(cell);
        }
    }

    fn print(&mut self, row: [String; 9]) -> Result<()> {
        self.widen(&row);
        let table = output::table(&[], [&row, &self.widest].map(|row| row[self.first_column..].to_vec()));
        output::print(table.lines().next().unwrap_or_default())
    }
}
