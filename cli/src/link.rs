//! `labyard open`, `labyard review` and `labyard class links`: signed links to the learner's and the instructor's pages.

use std::io::IsTerminal;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use labyard_api::{Duration, MachineName, Phase};
use labyard_client::wire::{Learner, Link, LinkQuery};
use serde_json::json;

use crate::gateway::{Gateway, Subject};
use crate::options::{Options, object_name};
use crate::output;

/// Requests in flight for a class.
const AT_ONCE: usize = 8;
const FOR_OTHERS: &str =
    "For links that last and that others can use, set links.publicUrl in the operator's settings.";

#[derive(clap::Args)]
pub struct OpenArgs {
    /// The session
    #[arg(value_parser = object_name)]
    name: String,
    /// Only print the link, without starting a browser
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    terms: Terms,
    /// Begin at this machine's terminal, if the lab has several. The link opens all of them
    #[arg(long, value_name = "NAME")]
    machine: Option<MachineName>,
}

#[derive(clap::Args)]
pub struct ClassArgs {
    /// The class
    #[arg(value_parser = object_name)]
    name: String,
    #[command(flatten)]
    terms: Terms,
}

#[derive(clap::Args)]
pub struct ReviewArgs {
    /// The ended session
    #[arg(value_parser = object_name)]
    name: String,
    /// Only print the link, without starting a browser
    #[arg(long)]
    print: bool,
}

#[derive(Default, clap::Args)]
struct Terms {
    /// How long a link lasts, such as 8h [default: the operator's links.lifetime, for a class counted from its end]
    #[arg(long, value_name = "DURATION")]
    lifetime: Option<Duration>,
    /// First revoke every earlier link, closing the terminals that they opened
    #[arg(long)]
    revoke: bool,
}

impl Terms {
    fn query(&self) -> LinkQuery {
        LinkQuery { lifetime: self.lifetime.as_ref().map(ToString::to_string) }
    }

    async fn link(&self, gateway: &Gateway, subject: Subject<'_>) -> Result<Link> {
        let query = self.query();
        // Asked for first, so that a request that is refused has revoked nothing.
        let link = gateway.link(subject, &query).await?;
        if !self.revoke {
            return Ok(link);
        }
        gateway.revoke_links(subject).await?;
        gateway.link(subject, &query).await
    }

    /// Only at a terminal does the command stay to forward. Data is let through, as its token works without that.
    fn refuse_dead(&self, gateway: &Gateway, link: &Link, options: &Options) -> Result<()> {
        if gateway.is_forwarded(&link.url) && !std::io::stdout().is_terminal() && options.output.is_none() {
            let revoked = if self.revoke { "the earlier links are revoked, but " } else { "" };
            bail!(
                "{revoked}a new link would lead through this command's port-forward, and stop working at once\n\
                 Run it in a terminal, where it keeps forwarding, or pass --gateway. {FOR_OTHERS}"
            );
        }
        Ok(())
    }
}

pub async fn open(args: OpenArgs, options: &Options) -> Result<ExitCode> {
    let gateway = Gateway::from_options(options).await?;
    if let Some(machine) = &args.machine {
        require_machine(&gateway, &args.name, machine).await?;
    }
    let mut link = args.terms.link(&gateway, Subject::Session(&args.name)).await?;
    if let Some(machine) = &args.machine {
        link.url = link.url.replacen('#', &format!("?machine={machine}#"), 1);
    }
    args.terms.refuse_dead(&gateway, &link, options)?;
    show(&gateway, &link, args.print, options).await
}

/// A session that has yet to learn its machines gets the benefit of the doubt.
async fn require_machine(gateway: &Gateway, session: &str, machine: &MachineName) -> Result<()> {
    let session = gateway.session(session).await?;
    let known: Vec<_> = session.machines.iter().map(|known| known.name.as_str()).collect();
    match &known[..] {
        [] if session.phase == Phase::Pending => Ok(()),
        [] => bail!("there is no machine \"{machine}\"; this lab has one machine, which needs no name"),
        _ if known.contains(&machine.as_str()) => Ok(()),
        _ => bail!("there is no machine \"{machine}\"; the machines are {}", known.join(", ")),
    }
}

pub async fn review(args: ReviewArgs, options: &Options) -> Result<ExitCode> {
    let gateway = Gateway::from_options(options).await?;
    let link = gateway.review(&args.name).await?;
    output::note(
        "The learner's disk boots for an hour, in a session that `labyard list` shows. What you change there stays on it.",
    );
    Terms::default().refuse_dead(&gateway, &link, options)?;
    show(&gateway, &link, args.print, options).await
}

async fn show(gateway: &Gateway, link: &Link, only_print: bool, options: &Options) -> Result<ExitCode> {
    offer(link, only_print, options)?;
    finish(gateway, link).await.map(|()| ExitCode::SUCCESS)
}

/// Prints a link, and opens it in a browser if there is a person to see it.
pub fn offer(link: &Link, only_print: bool, options: &Options) -> Result<()> {
    match options.output {
        Some(format) => format.print(link)?,
        None => output::print(&link.url)?,
    }
    if !only_print && options.output.is_none() && std::io::stdout().is_terminal() {
        start_browser(&link.url);
    }
    Ok(())
}

pub async fn class(args: ClassArgs, options: &Options) -> Result<()> {
    let gateway = Gateway::from_options(options).await?;
    let class = gateway.grades(&args.name).await?;
    let members: Vec<&Learner> = class.learners.iter().filter(|learner| learner.on_roster).collect();
    if args.terms.revoke {
        let count = members.len();
        options.confirm(&format!(
            "The instructor, all {count} members and any former ones will lose the links that they have."
        ))?;
    }
    let instructor = args.terms.link(&gateway, Subject::Class(&args.name)).await?;
    if args.terms.revoke {
        gateway.revoke_member_links(&args.name).await?;
    }
    args.terms.refuse_dead(&gateway, &instructor, options)?;
    let query = args.terms.query();
    let links = stream::iter(&members).map(|member| gateway.member_link(&args.name, &member.user, &query));
    let links: Vec<Link> = links.buffered(AT_ONCE).try_collect().await?;

    let rows = members.iter().zip(&links);
    if let Some(format) = options.output {
        let row = |(member, link): (&&Learner, _)| json!({"user": member.user, "link": link, "name": member.name, "group": member.group});
        format.print(&json!({"instructor": instructor, "members": Vec::from_iter(rows.map(row))}))?;
    } else {
        output::print(output::table(
            &["USER", "LINK"],
            rows.map(|(member, link)| vec![member.user.clone(), link.url.clone()]),
        ))?;
        // Apart from the table, which is likely to be passed on to the class.
        output::note(format!(
            "\nThe instructor's link, which can open their terminals, change their grades, and reset and end them all:\n{}",
            instructor.url
        ));
        output::note(format!("These links last until {}.", instructor.expires_at));
    }
    if query.lifetime.is_none() && class.ends_at.is_some_and(|end| instructor.expires_at < end) {
        output::warn(
            "the links expire before the class ends; ask again later, or raise the setting links.maxLifetime",
        );
    }
    finish(&gateway, &instructor).await
}

/// A link that leads through this command's own port-forward dies with it.
async fn finish(gateway: &Gateway, link: &Link) -> Result<()> {
    if gateway.is_forwarded(&link.url) {
        output::note(format!(
            "The link works only on this machine, while this command runs in a terminal. {FOR_OTHERS}"
        ));
        if std::io::stdout().is_terminal() {
            output::note("Forwarding. Press Ctrl-C to stop.");
            tokio::signal::ctrl_c().await?;
        }
    }
    Ok(())
}

/// The link has been printed, so a machine without a browser loses nothing.
fn start_browser(url: &str) {
    let has_display = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
    let opener = if cfg!(target_os = "macos") { Some("open") } else { has_display.then_some("xdg-open") };
    // An opener would act on any kind of address that a gateway gave.
    if let Some(opener) = opener.filter(|_| url.starts_with("http://") || url.starts_with("https://")) {
        let _ = Command::new(opener)
            .arg(url)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
    }
}
