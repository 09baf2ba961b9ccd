//! Signed links: what one opens, and when it stops.

use futures::StreamExt;
use labyard_tests::{Namespace, eventually, text};
use serde_json::json;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, tungstenite};

use super::{Caller, Reply, lab};

/// A namespace with the ready sessions `ada` and `bob`, and a backend.
pub(super) async fn room() -> (Namespace, Caller) {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[("one", "true"), ("two", "SECRET")], json!({"lifetime": {"ttl": "1h"}})).await;
    for name in ["ada", "bob"] {
        ns.session(name, json!({"lab": "intro"})).await;
    }
    ns.ready("ada").await;
    let backend = Caller::backend(&ns).await;
    (ns, backend)
}

impl Caller {
    /// Opens a terminal as a page at `origin` would.
    pub(super) async fn terminal_from(
        &self,
        origin: &str,
    ) -> tungstenite::Result<WebSocketStream<MaybeTlsStream<TcpStream>>> {
        let mut request =
            self.url("sessions/ada/terminal").replacen("http", "ws", 1).into_client_request()?;
        let protocols = format!("labyard, {}", self.token.as_ref().unwrap());
        request.headers_mut().insert("sec-websocket-protocol", protocols.parse().unwrap());
        request.headers_mut().insert("origin", origin.parse().unwrap());
        Ok(tokio_tungstenite::connect_async(request).await?.0)
    }

    /// The first refusal of a GET, after a change that the gateway learns of by its watch.
    pub(super) async fn refusal(&self, path: &str) -> Reply {
        eventually("a refusal", async || {
            Some(self.call("GET", path).await).filter(|reply| reply.status >= 400)
        })
        .await
    }

    async fn is_refused(&self, requests: &[(&str, &str)]) {
        for (method, path) in requests {
            let reply = self.call(method, path).await;
            assert_eq!(reply.status, 403, "{method} {path}: {reply:?}");
        }
    }
}

pub(super) async fn closes(what: &str, stream: impl futures::Stream) {
    let end = tokio::time::timeout(std::time::Duration::from_secs(120), stream.count()).await;
    assert!(end.is_ok(), "{what} stayed open");
}

#[tokio::test]
async fn a_link_opens_its_own_lab_and_nothing_else() {
    let (ns, backend) = room().await;
    let link = backend.call("POST", "sessions/ada/link").await.ok();
    assert_eq!(link["url"], format!("{}/learn#{}", backend.gateway, text(&link, "/token")));
    let ada = backend.holding(&link);

    let lab = ada.call("GET", "sessions/ada/lab").await.ok();
    assert_eq!(lab["steps"][1]["task"], "<p>Do it.</p>\n");
    assert!(!lab.to_string().contains("SECRET"));
    assert_eq!(ada.check("ada", "one").await.ok()["passed"], true);
    ada.post("sessions/ada/extend", json!({"duration": "30m"})).await.ok();
    ada.post("sessions/ada/extend", json!({"duration": "31m"})).await.problem(
        403,
        "Forbidden",
        "at most 30m",
    );
    assert_eq!(ada.call("POST", "sessions/ada/restart").await.ok()["name"], "ada");
    ada.call("POST", "sessions/ada/reset").await.ok();
    assert_eq!(ada.call("GET", "sessions/ada").await.ok()["score"], "1/2", "it outlives the reset");

    ada.is_refused(&[
        ("GET", "sessions/bob"),
        ("POST", "sessions/bob/reset"),
        ("POST", "sessions/bob/restart"),
        ("GET", "/v1/namespaces/default/sessions/ada"),
        ("GET", "sessions"),
        ("POST", "sessions"),
        ("GET", "labs"),
        ("GET", "classes/ada/grades"),
        ("DELETE", "sessions/ada"),
        ("POST", "sessions/ada/stop"),
        ("POST", "sessions/ada/resume"),
        ("POST", "sessions/ada/link"),
        ("DELETE", "sessions/ada/link"),
        ("GET", "sessions/ada/exec"),
        ("GET", "sessions/ada/files?path=a"),
        ("GET", "sessions/ada/logs/setup"),
        ("POST", "sessions/ada/steps/two/check?dryRun=true"),
        ("GET", "sessions/ada?wait=900"),
    ])
    .await;
    let viewer = Caller { token: Some(ns.token("labyard-viewer").await), ..backend.clone() };
    viewer.is_refused(&[("POST", "sessions/ada/link"), ("DELETE", "sessions/ada/link")]).await;
    backend.is_refused(&[("POST", "classes/any/link")]).await;
    assert!(!ns.cluster.log("operator").contains(text(&link, "/token")));
}

#[tokio::test]
async fn a_link_ends_with_a_revocation_its_time_or_its_session() {
    let (ns, backend) = room().await;
    let (ada, bob) = (backend.linked("sessions/ada/link").await, backend.linked("sessions/bob/link").await);
    let terminal = ada.terminal_from(&ada.gateway).await.unwrap();
    let events = ada.request("GET", "sessions/ada/events").send().await.unwrap().error_for_status().unwrap();
    backend.call("DELETE", "sessions/ada/link").await.ok();
    closes("a revoked terminal", terminal).await;
    closes("a revoked stream", events.bytes_stream()).await;
    ada.call("GET", "sessions/ada").await.problem(401, "LinkRevoked", "revoked");
    bob.call("GET", "sessions/bob").await.ok();

    let (brief, terminal) = eventually("a terminal within its link's time", async || {
        let brief = backend.linked("sessions/ada/link?lifetime=2s").await;
        brief.terminal_from(&brief.gateway).await.ok().map(|terminal| (brief, terminal))
    })
    .await;
    closes("an expired terminal", terminal).await;
    brief.call("GET", "sessions/ada").await.problem(401, "LinkExpired", "expired");
    for lifetime in ["0s", "9999h", "soon"] {
        let reply = backend.call("POST", &format!("sessions/ada/link?lifetime={lifetime}")).await;
        reply.problem(400, "Invalid", "lifetime");
    }

    let elsewhere = bob.at_another_replica(&ns).await;
    elsewhere.call("GET", "sessions/bob").await.problem(401, "LinkInvalid", "another installation");
    ns.delete("LabSession", "bob").await;
    ns.gone("LabSession", "bob").await;
    ns.session("bob", json!({"lab": "intro"})).await;
    bob.refusal("sessions/bob").await.problem(401, "LinkOrphaned", "deleted");
}

#[tokio::test]
async fn only_the_gateways_own_page_may_open_a_terminal() {
    let (_ns, backend) = room().await;
    let ada = backend.linked("sessions/ada/link").await;
    let refusal = ada.terminal_from("https://elsewhere.example").await.unwrap_err();
    assert!(matches!(&refusal, tungstenite::Error::Http(reply) if reply.status() == 403), "{refusal}");

    let page = ada.call("GET", "/learn").await;
    assert_eq!(page.headers["referrer-policy"], "no-referrer");
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(
        policy.starts_with("default-src 'none';") && policy.contains("frame-ancestors 'none'"),
        "{policy}"
    );
    let again = Reply::to(ada.request("GET", "/learn").header("if-none-match", &page.headers["etag"])).await;
    assert_eq!(again.status, 304);
}

#[tokio::test]
async fn an_instructors_link_runs_its_own_class_and_enters_no_machine() {
    let (ns, backend) = room().await;
    for name in ["monday", "friday"] {
        let spec = json!({"lab": "intro", "members": [{"user": "cy"}]});
        ns.apply(json!({"apiVersion": "labyard.dev/v1", "kind": "LabClass", "metadata": {"name": name}, "spec": spec}))
            .await;
    }
    let staff = Caller { token: Some(ns.token("labyard-instructor").await), ..backend };
    let session_in = async |class: &str| {
        ns.wait("LabClass", class, |class| class["status"]["ready"] == 1).await;
        let grades = staff.call("GET", &format!("classes/{class}/grades")).await.ok();
        text(&grades, "/learners/0/session/name").to_owned()
    };
    let (own, other) = (session_in("monday").await, session_in("friday").await);
    let links = ns.labyard(["class", "links", "monday", "-o", "json"]).await.json();
    let (instructor, member) =
        (staff.holding(&links["instructor"]), staff.holding(&links["members"][0]["link"]));

    member.check(&own, "one").await.ok();
    assert_eq!(instructor.call("GET", "classes/monday/grades").await.ok()["learners"][0]["passed"], 1);
    let csv = instructor.call("GET", "classes/monday/grades.csv").await.ok();
    assert!(text(&csv, "").contains(r#""cy","yes",1,2,"#), "{csv}");
    member.is_refused(&[("GET", "classes/monday/grades")]).await;
    instructor
        .is_refused(&[
            ("GET", "classes/friday/grades"),
            ("POST", "classes/monday/link"),
            ("DELETE", &format!("sessions/{other}")),
            ("DELETE", "sessions/ada"),
            ("GET", &format!("sessions/{own}/terminal")),
            ("POST", &format!("sessions/{own}/link")),
            ("POST", &format!("sessions/{own}/steps/two/check")),
        ])
        .await;
    instructor.post(&format!("sessions/{own}/extend"), json!({"duration": "2h"})).await.ok();
    assert_eq!(instructor.call("DELETE", &format!("sessions/{own}")).await.ok()["phase"], "Ended");

    ns.labyard(["class", "links", "monday", "--revoke"]).await.fails_with("--yes");
    ns.labyard(["class", "links", "monday", "--revoke", "--yes"]).await.success();
    instructor.call("GET", "classes/monday/grades").await.problem(401, "LinkRevoked", "revoked");
    member.call("GET", &format!("sessions/{own}")).await.problem(401, "LinkRevoked", "revoked");
}
