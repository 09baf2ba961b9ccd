//! An instructor in a learner's terminal: who may, what the learner sees, and when it closes.

use labyard_protocol::{Control, Frame, Helper};
use labyard_tests::{Cluster, Namespace, eventually, text};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Error;

use super::guests::Socket;
use super::links::closes;
use super::{Caller, lab};

/// The staff of a class `monday`, and the path of its one ready session.
async fn class(ns: &Namespace) -> (Caller, String) {
    lab(ns, "intro", &[("one", "true")], json!({})).await;
    let spec = json!({"lab": "intro", "members": [{"user": "ada"}]});
    ns.apply(json!({"apiVersion": "labyard.dev/v1", "kind": "LabClass", "metadata": {"name": "monday"}, "spec": spec}))
        .await;
    ns.wait("LabClass", "monday", |class| class["status"]["ready"] == 1).await;
    let staff = Caller::instructor(ns).await;
    let grades = staff.call("GET", "classes/monday/grades").await.ok();
    let session = format!("sessions/{}", text(&grades, "/learners/0/session/name"));
    (staff, session)
}

async fn refusal(caller: &Caller, path: &str) -> u16 {
    match Socket::try_open(caller, path).await {
        Err(Error::Http(reply)) => reply.status().as_u16(),
        other => panic!("{path} was not refused: {:?}", other.err()),
    }
}

async fn sees_helpers(learner: &mut Socket, wanted: impl Fn(&[Helper]) -> bool) {
    while !matches!(learner.next().await.unwrap(), Frame::Control(Control::Helpers { helpers }) if wanted(&helpers))
    {
    }
}

#[tokio::test]
async fn a_helper_is_seen_and_recorded_and_a_watcher_types_nothing() {
    let ns = Cluster::sandbox().await.namespace().await;
    let (staff, session) = class(&ns).await;
    let ada = staff.linked(&format!("{session}/link")).await;
    let mut learner = Socket::open(&ada, &format!("{session}/terminal?id=second")).await;
    learner.send(Frame::Stdin("echo first-$((6 * 7))\n".into())).await;
    learner.until("first-42").await;

    let instructor = staff.linked("classes/monday/link").await;
    let terminals = instructor.call("GET", &format!("{session}/terminals")).await.ok();
    assert_eq!(terminals, json!({"items": [{"id": "second"}]}));
    let mut watcher =
        Socket::open(&instructor, &format!("{session}/assist?id=second&watch=true&writer=w")).await;
    watcher.until("first-42").await;
    sees_helpers(&mut learner, |all| matches!(all, [one] if one.watching && !one.name.contains(':'))).await;
    watcher.send(Frame::Stdin("watcher=typed\n".into())).await;
    watcher.send(Control::Ping).await;
    while !matches!(watcher.next().await.unwrap(), Frame::Control(Control::Ack { .. })) {}

    let mut joined = Socket::open(&staff, &format!("{session}/assist?id=second")).await;
    sees_helpers(&mut learner, |all| all.len() == 2).await;
    joined.send(Frame::Stdin("echo joined-${watcher:-silent}-$((6 * 7))\n".into())).await;
    assert!(learner.until("-42\r").await.contains("joined-silent-42"));

    for reason in ["TerminalWatched", "TerminalJoined"] {
        let note = eventually(reason, async || {
            let events = ns.kubectl(["get", "events.events.k8s.io", "-o=json"]).await.json();
            let event = events["items"].as_array()?.iter().find(|event| event["reason"] == reason)?;
            Some(text(event, "/note").to_owned())
        })
        .await;
        assert!(
            note.starts_with("system:serviceaccount:") && note.ends_with("the terminal second."),
            "{note}"
        );
        assert!(ns.cluster.log("operator").contains(&note));
    }

    staff.call("DELETE", "classes/monday/link").await.ok();
    closes("a revoked watcher", watcher.0).await;
    sees_helpers(&mut learner, |all| matches!(all, [one] if !one.watching)).await;
    let expiring = eventually("a watcher within its link's time", async || {
        let brief = staff.linked("classes/monday/link?lifetime=2s").await;
        Socket::try_open(&brief, &format!("{session}/assist?id=second&watch=true")).await.ok()
    })
    .await;
    closes("an expired watcher", expiring.0).await;
    staff.call("DELETE", &session).await.ok();
    closes("the terminal of an ended session", joined.0).await;
}

#[tokio::test]
async fn nobody_poses_as_a_helper_or_enters_where_the_learner_would_not_see_it() {
    let ns = Namespace::shared().await;
    let (staff, session) = class(&ns).await;
    let (assist, terminals) = (format!("{session}/assist"), format!("{session}/terminals"));
    let member = staff.holding(&staff.post("classes/monday/members/link", json!({"user": "ada"})).await.ok());
    let viewer = Caller { token: Some(ns.token("labyard-viewer").await), ..staff.clone() };
    for caller in
        [&staff.linked(&format!("{session}/link")).await, &member, &viewer, &without_exec(&ns, &staff).await]
    {
        assert_eq!(refusal(caller, &assist).await, 403);
        assert_eq!(caller.call("GET", &terminals).await.status, 403);
    }
    for path in ["terminal?helper=grace", "terminal?watch=true", "assist?helper=grace"] {
        for caller in [&member, &staff] {
            assert_eq!(refusal(caller, &format!("{session}/{path}")).await, 400, "{path}");
        }
    }

    let instructor = staff.linked("classes/monday/link").await;
    ns.session("outsider", json!({"lab": "intro"})).await;
    assert_eq!(refusal(&instructor, "sessions/outsider/assist").await, 403);
    // A simulated guest cannot show who is there, as the first agents cannot.
    instructor.call("GET", &terminals).await.problem(501, "AgentTooOld", "bake it again");
    assert_eq!(refusal(&instructor, &assist).await, 501);
}

/// The instructor's link of somebody who may make it, but may not use terminals.
async fn without_exec(ns: &Namespace, staff: &Caller) -> Caller {
    let rbac = |kind: &str, mut rest: Value| {
        (rest["apiVersion"], rest["kind"]) = (json!("rbac.authorization.k8s.io/v1"), json!(kind));
        rest["metadata"] = json!({"name": "linker"});
        rest
    };
    let rule = json!({"apiGroups": ["labyard.dev"], "resources": ["labclasses/link"], "verbs": ["create"]});
    ns.kubectl(["create", "serviceaccount", "linker"]).await.success();
    ns.apply(rbac("Role", json!({"rules": [rule]}))).await;
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "linker"});
    let subjects = json!([{"kind": "ServiceAccount", "name": "linker", "namespace": ns.name}]);
    ns.apply(rbac("RoleBinding", json!({"roleRef": role, "subjects": subjects}))).await;
    let token = ns.kubectl(["create", "token", "linker"]).await.success().trim().to_owned();
    let maker = Caller { token: Some(token), ..staff.clone() };
    let link = eventually("the role", async || {
        Some(maker.call("POST", "classes/monday/link").await).filter(|reply| reply.status == 200)
    })
    .await;
    let link = maker.holding(&link.body);
    link.call("GET", "classes/monday/grades").await.ok();
    link
}
