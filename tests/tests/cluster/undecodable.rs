//! A stored object that cannot be decoded is named, and hides no other.

use labyard_tests::{Cluster, Namespace, Node, Output, Terminal, eventually, text};
use reqwest::StatusCode;
use serde_json::{Value, json};

const BAD_SESSION: &str = "LabSession default/bad-session cannot be decoded";
const BAD_LAB: &str = "Lab default/bad-lab cannot be decoded";

/// The CRDs are changed, so all cases share one private cluster.
#[tokio::test]
async fn commands_and_routes_serve_the_other_objects_and_name_the_bad_one() {
    let cluster = Cluster::builder(Node::Simulated).start().await;
    let ns = cluster.default_namespace().await;
    ns.resource("Lab", "intro", lab("Intro")).await;
    import_class(&ns).await.success();
    let good = eventually("the member's session", async || ns.list("LabSession").await.pop()).await;
    let good = text(&good, "/metadata/name");
    ns.ready(good).await;
    let mut earlier_watch = Terminal::open(ns.labyard(["list", "--watch"]));
    earlier_watch.shows(good).await;

    let labels = json!({"labyard.dev/class": "monday"});
    let spec = json!({"lab": "intro", "user": "bob", "ttl": "soon"});
    store(&ns, "LabSession", json!({"name": "bad-session", "labels": labels}), spec, "ttl").await;
    let spec = json!({"lifetime": {"ttl": "soon"}});
    store(&ns, "Lab", json!({"name": "bad-lab"}), spec, "lifetime/properties/ttl").await;

    lists_go_on(&ns, good).await;
    earlier_watch.shows(BAD_SESSION).await;
    watches_go_on(&ns, good).await;
    routes_go_on(&ns, good).await;
    a_request_for_the_bad_object_names_it(&ns).await;
    writes_go_on(&ns).await;
}

fn lab(title: &str) -> Value {
    json!({"title": title, "steps": [{"id": "one", "title": "One", "task": "", "check": "true"}]})
}

async fn import_class(ns: &Namespace) -> Output {
    ns.labyard(["class", "import", "-", "--lab", "intro", "--name", "monday"]).stdin("alice").await
}

/// Stores an object whose `field` is malformed, as a laxer schema would have let it be.
async fn store(ns: &Namespace, kind: &str, metadata: Value, spec: Value, field: &str) {
    let schema = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";
    let mut rules = vec![format!("{schema}/properties/{field}/x-kubernetes-validations")];
    if kind == "Lab" {
        rules.push(format!("{schema}/properties/lifetime/x-kubernetes-validations"));
    }
    let patch = Value::from_iter(rules.iter().map(|path| json!({"op": "remove", "path": path}))).to_string();
    let crd = format!("{}s.labyard.dev", kind.to_lowercase());
    ns.kubectl(["patch", "crd", &crd, "--type=json", "-p", &patch]).await.success();
    let object = json!({"apiVersion": "labyard.dev/v1", "kind": kind, "metadata": metadata, "spec": spec});
    eventually("the laxer schema", async || ns.try_apply(&object).await.ok()).await;
}

/// Asserts success and one warning, and gives stdout.
#[track_caller]
fn warned(output: &Output) -> String {
    let stdout = output.success();
    assert_eq!(output.stderr.matches(BAD_SESSION).count(), 1, "{output:?}");
    assert!(!stdout.contains("cannot be decoded"), "{output:?}");
    stdout
}

async fn lists_go_on(ns: &Namespace, good: &str) {
    for args in [&["list"][..], &["list", "-A"]] {
        assert!(warned(&ns.labyard(args).await).contains(good));
    }
    let list: Value = serde_json::from_str(&warned(&ns.labyard(["list", "-o", "json"]).await)).unwrap();
    assert_eq!((text(&list, "/kind"), list["items"].as_array().unwrap().len()), ("List", 1));
    let drift: Value = serde_json::from_str(&warned(&ns.labyard(["drift", "-o", "json"]).await)).unwrap();
    assert_eq!((text(&drift, "/result"), text(&drift, "/unchecked/0/name")), ("Ok", "bad-session"));
    for command in ["status", "grades", "links"] {
        assert!(warned(&ns.labyard(["class", command, "monday"]).await).contains("alice"), "{command}");
    }
}

async fn watches_go_on(ns: &Namespace, good: &str) {
    let mut list = Terminal::open(ns.labyard(["list", "--watch"]));
    list.shows(good).await;
    ns.session("later", json!({})).await;
    list.shows("later").await;
    assert_eq!(list.text().matches(BAD_SESSION).count(), 1, "{}", list.text());

    let mut grid = Terminal::open(ns.labyard(["class", "status", "monday"]));
    grid.shows("cannot be decoded: bad-session").await;
    grid.shows("alice").await;
}

/// The status, the `Warning` headers and the body of the gateway's reply to an instructor.
async fn get(ns: &Namespace, path: &str) -> (StatusCode, String, String) {
    let url = format!("{}/v1/namespaces/default/{path}", ns.cluster.gateway().await);
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let reply = http.get(url).bearer_auth(ns.token("labyard-instructor").await).send().await.unwrap();
    let warnings = reply.headers().get_all("warning").iter().map(|value| value.to_str().unwrap()).collect();
    (reply.status(), warnings, reply.text().await.unwrap())
}

async fn routes_go_on(ns: &Namespace, good: &str) {
    for (path, served, named) in [
        ("labs", "intro", BAD_LAB),
        ("sessions", good, BAD_SESSION),
        ("classes/monday/grades", "alice", BAD_SESSION),
        ("classes/monday/grades.csv", "alice", BAD_SESSION),
    ] {
        let (status, warnings, body) = get(ns, path).await;
        assert_eq!(status, StatusCode::OK, "{path}: {body}");
        assert!(body.contains(served) && warnings.contains(named), "{path}: {warnings}\n{body}");
    }
}

async fn a_request_for_the_bad_object_names_it(ns: &Namespace) {
    ns.labyard(["status", "bad-session"]).await.fails_with(BAD_SESSION);
    ns.labyard(["start", "--name", "bad-session"]).await.fails_with(BAD_SESSION);
    let (status, _, body) = get(ns, "sessions/bad-session").await;
    assert!(status == StatusCode::SERVICE_UNAVAILABLE && body.contains(BAD_SESSION), "{status} {body}");
}

async fn writes_go_on(ns: &Namespace) {
    let started = warned(&ns.labyard(["start", "intro", "--user", "bob"]).await);
    ns.ready(started.trim()).await;

    let changed = json!({"apiVersion": "labyard.dev/v1", "kind": "Lab", "metadata": {"name": "intro"}, "spec": lab("New")});
    let plan = ns.labyard(["plan", "-f", "-"]).stdin(changed.to_string()).await;
    assert!(plan.stdout.contains("New") && plan.stderr.contains(BAD_SESSION), "{plan:?}");

    warned(&ns.labyard(["class", "links", "monday", "--revoke", "--yes"]).await);
    let bad = ns.get("LabSession", "bad-session").await.unwrap();
    assert_eq!(bad["metadata"]["annotations"]["labyard.dev/links-revoked"], "1");
    warned(&import_class(ns).await);
    warned(&ns.labyard(["class", "end", "monday", "--yes"]).await);
}
