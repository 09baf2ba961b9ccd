//! What the API server refuses, and that it names the field.

use labyard_tests::Namespace;
use serde_json::{Value, json};

async fn refusal(ns: &Namespace, kind: &str, spec: &str) -> String {
    let spec: Value = serde_yaml::from_str(spec).unwrap();
    let object =
        json!({"apiVersion": "labyard.dev/v1", "kind": kind, "metadata": {"name": "x"}, "spec": spec});
    ns.try_apply(object).await.expect_err(&format!("{spec} was accepted")).to_string()
}

async fn assert_refused(ns: &Namespace, kind: &str, cases: &[(&str, &str, &str)]) {
    for (spec, field, advice) in cases {
        let error = refusal(ns, kind, spec).await;
        assert!(error.contains(field) && error.contains(advice), "{spec:.200}: {error}");
    }
}

#[tokio::test]
async fn a_bad_session_is_refused_naming_the_field_and_the_fix() {
    let cases = [
        ("machine: {memory: 2GB}", "spec.machine.memory", "512Mi"),
        ("machine: {memory: 2Mi}", "spec.machine.memory", "between 256Mi"),
        ("machine: {disk: {size: lots}}", "spec.machine.disk.size", "10Gi"),
        ("machine: {cpu: 0}", "spec.machine.cpu", "greater than or equal to 1"),
        ("machine: {image: 'Not An Image'}", "spec.machine.image", "image reference"),
        ("machine: {images: [alpine, '$(id)']}", "spec.machine.images[1]", "image reference"),
        ("machine: {packages: ['vim; reboot']}", "spec.machine.packages[0]", "package name"),
        ("machine: {packages: [\"vim\\n\"]}", "spec.machine.packages[0]", "package name"),
        ("machine: {egress: {mode: All}}", "spec.machine.egress.mode", "Internet"),
        ("machine: {disk: {type: Fast}}", "spec.machine.disk.type", "Persistent"),
        ("machine: {openTofu: {version: latest}}", "spec.machine.openTofu.version", "1.9.0"),
        ("machine: {cpus: 2}", "spec.machine.cpus", "not declared"),
        ("machine: {tools: [podman]}", "spec.machine.tools[0]", "\"podman\": supported values"),
        ("machine: {tools: [compose]}", "spec.machine.tools", "compose needs the tool docker"),
        ("machine: {tools: [], images: [redis]}", "spec.machine.images", "need the tool docker"),
        ("ttl: 1d", "spec.ttl", "24h"),
        ("ttl: -5m", "spec.ttl", "45m"),
        ("idleTimeout: 0s", "spec.idleTimeout", "at least 1s"),
        ("state: Paused", "spec.state", "Stopped"),
        ("state: Stopped", "spec.state", "Persistent"),
        ("resets: -1", "spec.resets", "greater than or equal to 0"),
    ];
    assert_refused(&Namespace::shared().await, "LabSession", &cases).await;
}

#[tokio::test]
async fn what_is_fixed_cannot_be_changed_added_or_removed() {
    let ns = Namespace::shared().await;
    ns.session("x", json!({"lab": "a", "machine": {"cpu": 1}, "resets": 2, "state": "Ended"})).await;
    let cases = [
        ("{lab: b, machine: {cpu: 1}, resets: 2, state: Ended}", "spec.lab", "immutable"),
        ("{machine: {cpu: 1}, resets: 2, state: Ended}", "spec.lab", "immutable"),
        ("{lab: a, user: bob, machine: {cpu: 1}, resets: 2, state: Ended}", "spec.user", "immutable"),
        ("{lab: a, machine: {cpu: 2}, resets: 2, state: Ended}", "spec.machine", "immutable"),
        ("{lab: a, resets: 2, state: Ended}", "spec.machine", "immutable"),
        ("{lab: a, machine: {cpu: 1}, state: Ended}", "spec.resets", "only rise"),
        ("{lab: a, machine: {cpu: 1}, resets: 2}", "spec.state", "final"),
    ];
    assert_refused(&ns, "LabSession", &cases).await;
}

#[tokio::test]
async fn a_bad_lab_is_refused_with_the_limit_named() {
    let huge = format!("setup: {}", "x".repeat(1100 * 1024));
    let step = "{id: a, title: A, task: Do, check: 'true'}";
    let twice = format!("steps: [{step}, {step}]");
    let [both, page, answer] =
        ["check: 'true', verify: 'true'", "points: 2", "quiz: {choices: [a, b], answer: [3]}"]
            .map(|fields| format!("steps: [{{id: a, title: A, task: Do, {fields}}}]"));
    let cases = [
        (both.as_str(), "spec.steps[0]", "at most one of check, verify and quiz"),
        (page.as_str(), "spec.steps[0].points", "carries no points"),
        (answer.as_str(), "spec.steps[0].quiz.answer", "among the choices"),
        ("files: [{from: a, to: /a}]", "spec.files", "needs assets"),
        ("assets: {digest: a, size: 1, parts: [labyard]}", "spec.assets.parts[0]", "labyard-blob-"),
        (huge.as_str(), "spec.setup", "262144"),
        (twice.as_str(), "spec.steps", "id of its own"),
        (
            "steps: [{id: '1', title: A, task: Do, check: 'true'}]",
            "spec.steps[0].id",
            "starting with a letter",
        ),
        ("lifetime: {ttl: 2h, maxTtl: 1h}", "spec.lifetime.ttl", "maxTtl"),
    ];
    assert_refused(&Namespace::shared().await, "Lab", &cases).await;
}

#[tokio::test]
async fn a_bad_pool_is_refused() {
    let window = |start: u8, end: u8| {
        format!("{{start: '2030-01-01T0{start}:00:00Z', end: '2030-01-01T0{end}:00:00Z', size: 1}}")
    };
    let reversed = format!("windows: [{}]", window(2, 1));
    let overlapping = format!("windows: [{}, {}]", window(1, 3), window(2, 4));
    let cases = [
        ("size: -1", "spec.size", "greater than or equal to 0"),
        ("autoscale: {min: 3, max: 2}", "spec.autoscale.min", "lower min or raise max"),
        ("autoscale: {min: 3}", "spec.autoscale.max", "Required"),
        ("autoscale: {min: -1, max: 2}", "spec.autoscale.min", "greater than or equal to 0"),
        ("autoscale: {max: 5001}", "spec.autoscale.max", "less than or equal to 5000"),
        (reversed.as_str(), "spec.windows[0].end", "after start"),
        (overlapping.as_str(), "spec.windows", "overlap"),
    ];
    let ns = Namespace::shared().await;
    assert_refused(&ns, "LabPool", &cases).await;
    ns.resource(
        "LabPool",
        "adjacent",
        serde_yaml::from_str(&format!("windows: [{}, {}]", window(1, 2), window(2, 3))).unwrap(),
    )
    .await;
}
