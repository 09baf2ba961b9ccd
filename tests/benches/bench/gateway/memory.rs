//! The memory of a replica that runs only the gateway, as members open their pages.

use std::time::Duration;

use futures::{SinkExt, StreamExt, stream};
use labyard_protocol::Frame;
use labyard_tests::start_replica;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::caller::until_output;
use super::setup::{CLASS, Class, Member};
use crate::row;

/// Pages that are being opened at once.
const IN_FLIGHT: usize = 16;

pub async fn run(class: &Class) {
    let (replica, address) = start_replica(&class.ns.cluster).await;
    let megabytes = async || {
        sleep(Duration::from_secs(2)).await;
        resident_megabytes(replica.id().unwrap())
    };
    // So that its watches have the class's sessions before it counts as idle.
    let first = &class.members[0];
    class.learner(first).await.at(&address).get(&first.path("")).await;
    let idle = megabytes().await;

    let (all, mut pages) = (class.members.len(), JoinSet::new());
    let mut before = None;
    for count in [all / 10, all] {
        let members = stream::iter(&class.members[pages.len()..count]);
        let mut opened = members.map(|member| open_page(class, member, &address)).buffer_unordered(IN_FLIGHT);
        while let Some(page) = opened.next().await {
            pages.spawn(page);
        }
        let used = megabytes().await;
        assert!(pages.try_join_next().is_none(), "the gateway closed a page's stream or terminal");
        // The first pages fit in memory that the watches' lists have freed, so only later ones show what a page costs.
        let comparison = match before.replace((count, used)) {
            None => format!("{:.2}x", used / idle),
            Some((fewer, less)) => {
                let each = 1000.0 * (used - less) / (count - fewer) as f64;
                format!("{:.1}x that with a tenth; {each:.0} kB for each further page", used / less)
            }
        };
        let cells = [format!("{used:.0} MB"), format!("{idle:.0} MB with none"), comparison];
        row(&format!("Gateway memory, {count} open pages with a terminal each"), cells);
    }
}

/// Makes the requests that a member's page makes, and types a line. Gives what holds the page open until the
/// gateway closes it.
async fn open_page(class: &Class, member: &Member, address: &str) -> impl Future<Output = ()> + use<> {
    let learner = class.learner(member).await.at(address);
    learner.get(&format!("{CLASS}/member")).await;
    learner.get(&member.path("/lab")).await;
    let mut events = learner.follow(&member.path("/events")).await;
    let mut terminal = learner.terminal(&member.session).await;
    terminal.send(Frame::Stdin("ls -l\r".into()).into()).await.unwrap();
    until_output(&mut terminal).await;
    async move {
        tokio::select! {
            () = async { while events.next().await.is_some() {} } => {}
            () = async { while let Some(Ok(_)) = terminal.next().await {} } => {}
        }
    }
}

fn resident_megabytes(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    kibibytes.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0 / 1e6
}
