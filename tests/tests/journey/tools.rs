//! The standard machine's tools work, although its guest has no network.

use crate::journey::Journey;
use crate::settings::SKIP;

/// OpenTofu takes its provider from the guest's mirror.
pub async fn open_tofu(journey: &Journey) {
    let script = r#"
        cd "$(mktemp -d)"
        printf 'resource "local_file" "it" {\n filename = "it"\n content = "hello"\n}' >main.tf
        { tofu init -no-color && tofu apply -no-color -auto-approve; } >&2
        cat it"#;
    assert_eq!(journey.bash(script).await, "hello");
}

/// Docker runs each of the standard images.
pub async fn docker(journey: &Journey) {
    assert!(
        journey.session().await["status"]["inventory"]["docker"].is_string(),
        "the guest has no Docker. On a node that cannot have it, such as the sandbox, set {SKIP}=docker"
    );
    for run in [
        "alpine:3.20 sh -c 'echo $((6 * 7))'",
        "busybox:1.36 sh -c 'echo $((6 * 7))'",
        "python:3.12-alpine python -c 'print(6 * 7)'",
    ] {
        assert_eq!(journey.bash(&format!("docker run --rm --pull never {run}")).await, "42\n", "{run}");
    }

    journey.bash("docker run --detach --pull never --name web --publish 8080:80 nginx:1.27-alpine").await;
    let page = journey.bash("until curl --silent --fail http://127.0.0.1:8080/; do sleep 1; done").await;
    assert!(page.contains("Welcome to nginx!"), "{page}");
    journey.bash("docker rm --force web").await;
}
