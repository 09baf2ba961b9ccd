//! How a pass reaches the instructor of a large class: as an event, against fetching all the grades again.

use std::time::{Duration, Instant};

use labyard_tests::{repository, text};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::caller::{Events, succeed};
use super::setup::{CLASS, Class, Member};
use crate::{percentile, ratio, row};

/// How many members pass a step. Their rows are all on the page's first screen or just below it.
pub const MEMBERS: usize = 10;
const PAUSE: Duration = Duration::from_millis(300);

pub async fn run(class: &Class) {
    let link = class.instructor_link().await;
    let instructor = class.staff.holding(&link);
    let mut events = instructor.follow(&format!("{CLASS}/events")).await;
    let [mut passes, mut fetches] = [const { Vec::new() }; 2];
    let (mut event_bytes, mut grades_bytes) = (0, 0);
    for member in &class.members[..MEMBERS] {
        let learner = class.learner(member).await;
        sleep(PAUSE).await;
        // From the press of Check, since the event can overtake the check's own reply.
        let (check, began) = (member.path("/steps/s1/check"), Instant::now());
        let seen = async { (until_pass(&mut events, &member.user).await, began.elapsed()) };
        let seen = timeout(Duration::from_secs(60), seen);
        let (_, seen) = tokio::join!(learner.post(&check, json!({})), seen);
        let (bytes, took) = seen.expect("no event told of the pass");
        passes.push(took);
        event_bytes = event_bytes.max(bytes);

        let began = Instant::now();
        let grades = succeed(instructor.request(Method::GET, &format!("{CLASS}/grades"))).await;
        grades_bytes = grades.bytes().await.unwrap().len();
        fetches.push(began.elapsed());
    }
    drop(events);

    let (size, fetch) = (class.members.len(), percentile(&fetches, 50));
    ratio(
        &format!("A class of {size}: from Check to the pass's event, median"),
        percentile(&passes, 50),
        fetch,
    );
    let share = format!("1/{}", grades_bytes / event_bytes);
    row("The bytes for one pass, at most", [event_bytes.to_string(), grades_bytes.to_string(), share]);
    on_screen(class, &link, fetch).await;
}

/// Gives the bytes of all that came until then.
async fn until_pass(events: &mut Events, user: &str) -> usize {
    let mut bytes = 0;
    loop {
        let event = events.next().await.expect("the stream closed");
        bytes += event.len();
        let change = event.strip_prefix("event: learner\ndata: ").map(serde_json::from_str::<Value>);
        if change
            .is_some_and(|change| change.is_ok_and(|change| change["user"] == user && change["passed"] == 1))
        {
            return bytes;
        }
    }
}

async fn on_screen(class: &Class, link: &Value, fetch: Duration) {
    let (figure, modules) =
        ("From Check to the screen in Chromium", repository().join("target/web-tools/browser/node_modules"));
    if !modules.exists() {
        return row(figure, ["not measured: run `scripts/web-tools.sh test`".into(), "-".into(), "-".into()]);
    }
    let check = |member: &Member| format!("{}/{}", class.ns.name, member.path("/steps/s2/check"));
    let script =
        class.ns.cluster.command("node").args([repository().join("tests/benches/bench/gateway/screen.mjs")]);
    let script = script.args(class.members[..MEMBERS].iter().map(check)).env("NODE_PATH", modules);
    let token = class.ns.token("labyard-instructor").await;
    let measured = script.env("LINK", text(link, "/url")).env("TOKEN", token).await.json();
    let time = |milliseconds: &Value| Duration::from_secs_f64(milliseconds.as_f64().unwrap() / 1000.0);
    let passes: Vec<_> = measured["passes"].as_array().unwrap().iter().map(time).collect();
    for (label, percent) in [("median", 50), ("slowest", 100)] {
        ratio(&format!("{figure}, {label}"), percentile(&passes, percent), fetch);
    }
    ratio("Opening the instructor's page, to its first rows", time(&measured["firstDraw"]), fetch);
}
