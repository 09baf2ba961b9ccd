//! Who is let in, on every route that the OpenAPI document lists.

use labyard_tests::{Namespace, eventually};
use serde_json::json;

use super::{Caller, Reply, lab};

/// Each operation under `/v1` as its id, method and path, aimed at `session`.
async fn operations(caller: &Caller, session: &str) -> Vec<(String, String, String)> {
    let document = Caller { token: None, ..caller.clone() }.call("GET", "/openapi.json").await.ok();
    let mut operations = Vec::new();
    for (template, methods) in document["paths"].as_object().unwrap() {
        let values =
            [("{ns}", &*caller.namespace), ("{name}", session), ("{step}", "1"), ("{stage}", "disk")];
        let path = values.iter().fold(template.clone(), |path, (key, value)| path.replace(key, value));
        for (method, operation) in methods.as_object().unwrap() {
            assert!(operation["responses"]["default"]["content"]["application/problem+json"].is_object());
            operations.push((
                operation["operationId"].as_str().unwrap().into(),
                method.to_uppercase(),
                path.clone(),
            ));
        }
    }
    operations.retain(|(_, _, path)| path.starts_with("/v1/namespaces/"));
    assert!(operations.len() >= 17, "{operations:?}");
    operations
}

#[tokio::test]
async fn every_route_refuses_no_token_a_wrong_one_and_another_namespaces() {
    let (ns, other) = tokio::join!(Namespace::shared(), Namespace::shared());
    lab(&ns, "intro", &[("one", "true")], json!({})).await;
    let owner = Caller::backend(&ns).await;
    let token = Some(other.token("labyard-instructor").await);
    let neighbour = Caller { namespace: other.name.clone(), token, ..owner.clone() };
    let session = owner.start("intro", "alice").await;
    // A yes that is remembered for one namespace must not serve for the next.
    for (_, method, path) in operations(&neighbour, &session).await {
        assert!(![401, 403].contains(&neighbour.call(&method, &path).await.status), "{method} {path}");
    }

    let with = |token: Option<String>| Caller { token, ..owner.clone() };
    for (_, method, path) in operations(&owner, &session).await {
        with(None).call(&method, &path).await.problem(401, "Unauthenticated", "Bearer");
        with(Some("wrong".into())).call(&method, &path).await.problem(
            401,
            "Unauthenticated",
            "does not accept",
        );
        with(neighbour.token.clone()).call(&method, &path).await.problem(403, "Forbidden", &ns.name);
    }
    let untouched = ns.get("LabSession", &session).await.unwrap();
    assert_eq!(
        (&untouched["metadata"]["generation"], &untouched["status"]["steps"]),
        (&json!(1), &json!(null))
    );
}

#[tokio::test]
async fn every_route_refuses_an_unknown_query_parameter() {
    let ns = Namespace::shared().await;
    ns.session("alice", json!({})).await;
    let caller = Caller::backend(&ns).await;
    for (_, method, path) in operations(&caller, "alice").await {
        caller.call(&method, &format!("{path}?name=x")).await.problem(400, "Invalid", "parameter \"name\"");
    }
    caller.call("DELETE", "sessions/alice?dryRun=All").await.problem(400, "Invalid", "takes none");
    assert_eq!(ns.get("LabSession", "alice").await.unwrap()["metadata"]["generation"], 1);
}

#[tokio::test]
async fn viewers_read_backends_run_sessions_and_instructors_do_everything() {
    let ns = Namespace::shared().await;
    let backend = Caller::backend(&ns).await;
    let enters_the_guest = [
        "open_terminal",
        "exec",
        "download",
        "inspect_paths",
        "read_file",
        "list_ports",
        "open_tunnel",
        "list_terminals",
        "assist",
    ];
    let for_instructors = ["link_class", "revoke_class_links", "override_step", "review_session"];
    for role in ["labyard-viewer", "labyard-backend", "labyard-instructor"] {
        let caller = Caller { token: Some(ns.token(role).await), ..backend.clone() };
        for (id, method, path) in operations(&caller, "absent").await {
            let status = caller.call(&method, &path).await.status;
            let allowed = match role {
                "labyard-viewer" => method == "GET" && !enters_the_guest.contains(&id.as_str()),
                "labyard-backend" => !for_instructors.contains(&id.as_str()),
                _ => true,
            };
            assert_eq!(![401, 403].contains(&status), allowed, "{role} got {status} from {id}");
        }
    }
}

#[tokio::test]
async fn a_right_to_check_one_session_is_only_that_and_can_be_taken_away() {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[("one", "true")], json!({})).await;
    let caller = Caller::backend(&ns).await;
    let (alice, bob) = tokio::join!(caller.start("intro", "alice"), caller.start("intro", "bob"));
    let rule = json!({"apiGroups": ["labyard.dev"], "resources": ["labsessions/check"], "resourceNames": [alice], "verbs": ["create"]});
    ns.apply(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "grader"}, "rules": [rule]})).await;
    let account = format!("--serviceaccount={}:labyard-backend", ns.name);
    ns.kubectl(["create", "rolebinding", "grader", "--role=grader", &account]).await.success();
    ns.delete("RoleBinding", "labyard-backend").await;

    let path = format!("sessions/{alice}");
    caller.call("GET", &path).await;
    eventually("the role to be forgotten", async || {
        (caller.call("GET", &path).await.status == 403).then_some(())
    })
    .await;
    caller.check(&alice, "1").await.ok();
    caller.check(&bob, "1").await.problem(403, "Forbidden", "labsessions/check");
    let other_lab = format!("sessions/{alice}/steps/1/check?dryRun=true&lab=intro");
    caller.call("POST", &other_lab).await.problem(403, "Forbidden", "labsessions/exec");
}

#[tokio::test]
async fn bad_requests_are_problems_that_name_the_fault() {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[], json!({})).await;
    let caller = Caller::backend(&ns).await;
    caller.call("GET", "/nowhere").await.problem(404, "NotFound", "/openapi.json");
    let wrong_method = caller.call("PUT", "labs").await;
    wrong_method.problem(405, "Invalid", "method");
    assert_eq!(wrong_method.headers["allow"], "GET,HEAD");
    for (path, detail) in [
        ("sessions/a%2Fstatus", "object name"),
        ("sessions/%FF", "UTF-8"),
        ("sessions/a?wait=soon", "wait"),
        ("sessions/a?wait=901", "900"),
        ("sessions?page=nonsense", "continue"),
        ("sessions/a/terminal", "upgrade"),
        ("sessions/a/files", "path"),
    ] {
        caller.call("GET", path).await.problem(400, "Invalid", detail);
    }
    caller.call("POST", "sessions/a/steps/1/check?dryrun=true").await.problem(400, "Invalid", "dryRun");

    caller.call("POST", "sessions").await.problem(415, "Invalid", "application/json");
    let cut = caller.request("POST", "sessions").header("content-type", "application/json").body("{");
    Reply::to(cut).await.problem(400, "Invalid", "JSON");
    for (body, status, reason, detail) in [
        (json!({"lab": "intro"}), 422, "Invalid", "user"),
        (json!({"lab": "intro", "user": "a", "machine": {"cpu": 64}}), 422, "Invalid", "machine"),
        (json!({"lab": "intro", "user": ""}), 400, "Invalid", "1 to 256"),
        (json!({"lab": "intro", "user": "語".repeat(257)}), 400, "Invalid", "1 to 256"),
        (json!({"lab": "intro", "user": "a".repeat(20_000)}), 413, "TooLarge", "16384"),
        (json!({"lab": "../x", "user": "a"}), 400, "Invalid", "object name"),
        (json!({"lab": "outro", "user": "a"}), 404, "NotFound", "outro"),
    ] {
        caller.post("sessions", body).await.problem(status, reason, detail);
    }
    assert!(ns.list("LabSession").await.is_empty());
}
