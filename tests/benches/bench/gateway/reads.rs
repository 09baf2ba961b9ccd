//! What a learner's reads and streams cost the API server, by its own count.

use std::time::{Duration, Instant};

use futures::future::join_all;
use tokio::time::sleep;

use super::caller::Caller;
use super::setup::{CLASS, Class, Member, api_requests};
use crate::row;

/// Of each kind, by each link. All the kinds together are within a link's burst.
const READS: usize = 20;

pub async fn run(class: &Class) {
    let learners = join_all(class.members.iter().map(|member| class.learner(member))).await;
    let kinds = ["session", "lab text", "membership", "event stream", "terminal"];
    let read = async |kind: &str, learner: &Caller, member: &Member| match kind {
        "session" => drop(learner.get(&member.path("")).await),
        "lab text" => drop(learner.get(&member.path("/lab")).await),
        "membership" => drop(learner.get(&format!("{CLASS}/member")).await),
        "event stream" => drop(learner.follow(&member.path("/events")).await),
        _ => drop(learner.terminal(&member.session).await),
    };
    // The operator reads its key every few seconds whatever learners do, so Secrets are counted apart.
    let is_secret = |line: &str| line.contains(",resource=\"secrets\"");
    let requests = async || api_requests(&class.ns, |line| !is_secret(line)).await;
    let secrets = async || api_requests(&class.ns, is_secret).await;
    let at_first = secrets().await;
    let (count, began) = (READS * learners.len(), Instant::now());
    for kind in kinds {
        let before = requests().await;
        for _ in 0..READS {
            join_all(
                learners.iter().zip(&class.members).map(|(learner, member)| read(kind, learner, member)),
            )
            .await;
        }
        // A watch is counted only once it has closed.
        sleep(Duration::from_millis(500)).await;
        let made = requests().await - before;
        let cells =
            [made.to_string(), format!("{count} reads"), format!("{:.2} each", made as f64 / count as f64)];
        row(&format!("API requests for a learner's {kind}"), cells);
    }

    let (took, after_reads) = (began.elapsed(), secrets().await);
    sleep(took).await;
    let (with, without) = (after_reads - at_first, secrets().await - after_reads);
    let cells = [with.to_string(), format!("{without} in as long with no reads"), "-".into()];
    row(&format!("API requests for Secrets, during all {} reads", count * kinds.len()), cells);
}
