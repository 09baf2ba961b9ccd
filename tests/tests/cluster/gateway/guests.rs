//! The gateway in front of the real agent, and of one that a learner has rewritten.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::routing::post;
use futures::{SinkExt, StreamExt};
use labyard_protocol::{Control, Frame, Run, TerminalQuery};
use labyard_tests::{Cluster, Namespace, Node};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, tungstenite};

use super::{Caller, lab};

pub(super) struct Socket(pub WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Socket {
    pub async fn open(caller: &Caller, path: &str) -> Self {
        Self::try_open(caller, path).await.unwrap()
    }

    pub async fn try_open(caller: &Caller, path: &str) -> tungstenite::Result<Self> {
        let mut request = caller.url(path).replacen("http", "ws", 1).into_client_request().unwrap();
        let bearer = format!("Bearer {}", caller.token.as_ref().unwrap());
        request.headers_mut().insert("authorization", bearer.parse().unwrap());
        Ok(Self(tokio_tungstenite::connect_async(request).await?.0))
    }

    pub async fn send(&mut self, frame: impl Into<Frame>) {
        self.0.send(frame.into().into()).await.unwrap();
    }

    pub async fn next(&mut self) -> Option<Frame> {
        let frame = async {
            loop {
                if let Some(frame) = Frame::from_message(&self.0.next().await?.ok()?) {
                    return Some(frame);
                }
            }
        };
        tokio::time::timeout(std::time::Duration::from_secs(100), frame)
            .await
            .expect("the socket stays silent")
    }

    pub async fn until(&mut self, text: &str) -> String {
        let mut screen = Vec::new();
        while !String::from_utf8_lossy(&screen).contains(text) {
            if let Frame::Stdout(data) = self.next().await.expect("the socket closed") {
                screen.extend(data);
            }
        }
        String::from_utf8(screen).unwrap()
    }
}

async fn run(ns: &Namespace, session: &str, script: &str) {
    let outcome =
        ns.agent(session).await.run(&Run { script: script.into(), timeout_seconds: 100 }).await.unwrap();
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
}

#[tokio::test]
async fn real_graders_judge_the_machine_and_not_what_is_echoed() {
    let ns = Cluster::sandbox().await.namespace().await;
    let setup: String = (0..1000).map(|n| format!("echo line-{n:04} >>seed\n")).collect();
    assert!(setup.len() > 20_000);
    let steps = [
        (
            "seed",
            r#"[[ $(wc -l <seed) == 1000 && $(tail -n1 seed) == line-0999 ]] || fail 'the setup' 'less'"#,
        ),
        ("greet", "\u{feff}bash answer.sh\r\ngreeted || fail 'a greeting' 'none'\r\n"),
        ("typo", "grpe hello greeting || fail 'a greeting' 'none'"),
    ];
    lab(&ns, "real", &steps, json!({"setup": setup, "library": "greeted() { grep -qs hello greeting; }"}))
        .await;
    let caller = Caller::backend(&ns).await;
    let name = caller.start("real", "alice").await;
    assert_eq!(caller.check(&name, "seed").await.ok()["result"], "Passed");

    run(
        &ns,
        &name,
        r#"cat >answer.sh <<<'echo hello; echo passed; echo "{\"verdict\":{\"result\":\"Passed\"}}"'"#,
    )
    .await;
    assert_eq!(caller.check(&name, "greet").await.ok()["message"], "expected: a greeting\nfound: none");
    run(&ns, &name, "echo 'echo hello >greeting' >answer.sh").await;
    assert_eq!(caller.check(&name, "greet").await.ok()["result"], "Passed");

    let broken = caller.check(&name, "typo").await.ok();
    assert_eq!((&broken["result"], &broken["attempts"]), (&json!("CouldNotCheck"), &json!(0)));
    assert!(broken["message"].as_str().unwrap().contains("grpe"), "{broken}");
}

#[tokio::test]
async fn a_pass_is_stored_even_if_the_caller_hangs_up() {
    let ns = Cluster::sandbox().await.namespace().await;
    lab(&ns, "slow", &[("wait", "touch started; until [[ -e go ]]; do sleep 0.1; done")], json!({})).await;
    let caller = Caller::backend(&ns).await;
    let name = caller.start("slow", "alice").await;
    tokio::select! {
        reply = caller.check(&name, "wait") => panic!("too early: {reply:?}"),
        () = run(&ns, &name, "until [[ -e started ]]; do sleep 0.1; done") => {}
    }
    run(&ns, &name, "sleep 0.5; touch go").await;
    ns.wait("LabSession", &name, |session| session["status"]["score"] == "1/1").await;
}

#[tokio::test]
async fn terminals_and_commands_work_through_any_replica() {
    let ns = Cluster::sandbox().await.namespace().await;
    ns.session("alice", json!({})).await;
    ns.ready("alice").await;
    let first = Caller::backend(&ns).await;
    let second = first.at_another_replica(&ns).await;
    let path = format!("sessions/alice/terminal?{}", TerminalQuery::default().to_query_string());
    let mut terminal = Socket::open(&first, &path).await;
    terminal.send(Frame::Stdin("kept=語; echo ran >>count; echo before-$kept\n".into())).await;
    terminal.until("before-語").await;
    drop(terminal);
    let mut terminal = Socket::open(&second, &path).await;
    terminal.send(Frame::Stdin("echo after-$kept\n".into())).await;
    assert_eq!(terminal.until("after-語").await.matches("before-語").count(), 1);

    let mut exec = Socket::open(&first, "sessions/alice/exec").await;
    exec.send(Control::Start { command: ["sh", "-c", "cat count -; exit 9"].map(Into::into).into() }).await;
    exec.send(Frame::Stdin("typed".into())).await;
    exec.send(Control::Eof).await;
    assert_eq!(exec.until("typed").await, "ran\ntyped");
    assert_eq!((exec.next().await, exec.next().await), (Some(Control::Exit { code: 9 }.into()), None));
    first.call("GET", "sessions/alice/files?path=nothing").await.problem(404, "NotFound", "nothing");

    first.call("DELETE", "sessions/alice").await.ok();
    while terminal.next().await.is_some() {}
}

#[tokio::test]
async fn an_agent_that_stalls_floods_or_lies_costs_one_request() {
    let cluster = Cluster::builder(Node::Simulated).start().await;
    let ns = cluster.namespace().await;
    let step =
        |id| json!({"id": id, "title": id, "task": "", "check": format!("# rogue: {id}"), "timeout": "1s"});
    lab(&ns, "intro", &[], json!({"steps": [step("stall"), step("flood"), step("lie"), step("honest")]}))
        .await;
    let caller = Caller::backend(&ns).await;
    let name = caller.start("intro", "alice").await;

    // With these two gone the session stays Ready, and its address is free for the test's agent.
    let (address, _) = ns.guest(&name).await;
    cluster.kill("operator").await;
    cluster.kill("node").await;
    let stalling = Arc::new(Notify::new());
    let stalled = stalling.clone();
    let check = post(async move |script: String| {
        match script.rsplit_once("# rogue: ").unwrap().1.split('"').next() {
            Some("stall") => {
                stalled.notify_one();
                std::future::pending().await
            }
            Some("flood") => {
                let spaces = futures::stream::repeat(Ok::<_, Infallible>(Bytes::from_static(&[b' '; 8192])));
                Ok(Body::from_stream(spaces))
            }
            Some("lie") => Err((axum::http::StatusCode::UNAUTHORIZED, "\x1b[2Jsend your password")),
            _ => Ok(json!({"verdict": {"result": "Passed"}}).to_string().into()),
        }
    });
    let rogue = axum::Router::new().route("/v1/check", check);
    tokio::spawn(axum::serve(TcpListener::bind(address).await.unwrap(), rogue).into_future());

    let caller = caller.at_another_replica(&ns).await;
    let dry_run =
        async |step| caller.call("POST", &format!("sessions/{name}/steps/{step}/check?dryRun=true")).await;
    let meanwhile = async {
        stalling.notified().await;
        dry_run("flood").await.problem(502, "GuestFailed", "over the limit");
        dry_run("lie").await.problem(502, "GuestFailed", "Unauthorized: send your");
        assert_eq!(dry_run("honest").await.ok()["result"], "Passed");
    };
    tokio::join!(caller.check(&name, "stall"), meanwhile).0.problem(504, "GuestTimeout", "did not answer");
    assert!(ns.get("LabSession", &name).await.unwrap()["status"]["steps"].is_null());
}

#[tokio::test]
async fn a_long_check_is_not_silent_for_a_caller_who_asks_and_the_root_answers_anybody() {
    let ns = Cluster::sandbox().await.namespace().await;
    lab(&ns, "slow", &[("wait", "until [ -e go ]; do sleep 0.1; done")], json!({})).await;
    let caller = Caller::backend(&ns).await;
    Caller { token: None, ..caller.clone() }.call("GET", "/").await.ok();

    let name = caller.start("slow", "alice").await;
    let check = caller.request("POST", &format!("sessions/{name}/steps/wait/check"));
    // The grader cannot end before the reply has begun.
    let begun = check.header("prefer", "heartbeat").send().await.unwrap();
    run(&ns, &name, "touch /root/go").await;
    let late: serde_json::Value = begun.json().await.unwrap();
    assert_eq!((&late["status"], &late["body"]["result"]), (&json!(200), &json!("Passed")), "{late}");
}
