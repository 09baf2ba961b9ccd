//! What a lab brings besides its scripts: files, a shell and images.

use k8s_openapi::api::core::v1::ConfigMap;
use labyard_api::Blob;
use labyard_client::blobs;
use labyard_tests::{Cluster, Command, Namespace, Terminal};
use serde_json::json;

use super::Caller;
use super::steps::{bash, lab};

/// Assets that take more than one ConfigMap.
async fn assets() -> (Blob, Vec<ConfigMap>) {
    let folder = tempfile::tempdir().unwrap();
    let pack = "mkdir -p app/deep; echo main >app/main; echo leaf >app/deep/leaf; echo quoted >\"it's \\$x\"
                head -c 200000 /dev/urandom >noise; tar -cz *";
    let packed = Command::new("bash").args(["-ec", pack]).current_dir(folder.path()).await;
    packed.success();
    Blob::split(&packed.stdout_bytes)
}

#[tokio::test]
async fn files_wait_for_their_configmaps_and_reach_a_spare_before_the_setup() {
    let ns = Cluster::sandbox().await.namespace().await;
    let (blob, parts) = assets().await;
    let files = json!([
        {"from": "app", "to": "/tmp", "mode": "0600"},
        {"from": "it's $x", "to": "/opt/new/a 'b' $(c)", "mode": "0755"},
        {"from": "noise", "to": "/root/noise"},
    ]);
    let setup = "cat /tmp/deep/leaf /opt/new/* >seen; exit 0";
    lab(&ns, &[], json!({"assets": blob, "files": files, "setup": setup})).await;
    ns.resource("LabPool", "p", json!({"size": 1})).await;
    ns.session("a", json!({"lab": "lab"})).await;
    let says = async |words: &str| {
        let says =
            |session: &serde_json::Value| session["status"]["conditions"][0].to_string().contains(words);
        let status = &ns.wait("LabSession", "a", says).await["status"];
        assert_eq!(
            json!([status["phase"], status["conditions"][0]["reason"]]),
            json!(["Pending", "AssetsUnavailable"])
        );
    };
    says(&format!("{}, which holds some of the lab's files, is missing", blob.parts[0])).await;

    let damaged = ConfigMap { metadata: parts[0].metadata.clone(), ..parts[1].clone() };
    blobs::write(&ns.client, &ns.name, &[damaged]).await.unwrap();
    says("does not hold what its name says").await;
    ns.wait("LabPool", "p", |pool| pool["status"]["ready"] == 1).await;
    ns.delete("ConfigMap", &blob.parts[0]).await;
    blobs::write(&ns.client, &ns.name, &parts).await.unwrap();

    assert_eq!(ns.ready("a").await["status"]["start"], "Warm");
    let found =
        bash(&ns, "a", "cat seen; stat -c %a /tmp/main /tmp/deep /opt/new/*; wc -c <noise; ls /data/labyard")
            .await;
    assert_eq!(found, "leaf\nquoted\n600\n755\n755\n200000\nsetup.log\nsetup.state\n");

    lab(&ns, &[], json!({"assets": blob, "files": [{"from": "noise", "to": "/root"}]})).await;
    ns.session("b", json!({"lab": "lab"})).await;
    let failed = ns.reason("LabSession", "b", "SetupFailed").await;
    assert!(
        failed["status"]["stages"].to_string().contains("cannot copy assets/noise to /root"),
        "{failed:#}"
    );
}

#[tokio::test]
async fn each_terminal_sources_the_labs_shell_and_outlives_a_broken_one() {
    let ns = Cluster::sandbox().await.namespace().await;
    let shell = "cd /mnt\r\nalias hi='echo hel\"\"lo from $PWD'\r\nexport FROM_SHELL=1\r\n";
    let steps =
        [("plain", json!({"setup": "touch opened", "check": "[[ $PWD == /root && ! -v FROM_SHELL ]]"}))];
    lab(&ns, &steps, json!({"shell": shell, "setup": "echo 'PS1=\"own# \"' >.bashrc"})).await;
    ns.session("a", json!({"lab": "lab"})).await;
    ns.ready("a").await;
    let works = async |keys: &str, shown: &str| {
        let mut terminal = Terminal::open(ns.labyard(["shell", "a"]));
        if !keys.is_empty() {
            terminal.shows("waiting").await;
            terminal.press(keys).await;
        }
        terminal.shows("own# ").await;
        terminal.press("false\r").await;
        terminal.press("hi || echo \"al\"ive $unset\r").await;
        terminal.shows(shown).await;
        terminal.press("exit 5\r").await;
        assert_eq!(terminal.child.wait().await.unwrap().code(), Some(5), "{}", terminal.text());
    };
    works("", "hello from /mnt").await;
    bash(&ns, "a", "[[ -e opened ]]").await;
    ns.labyard(["check", "a"]).await.success();
    assert_eq!(
        ns.labyard(["exec", "a", "--", "bash", "-c", "echo $PWD$FROM_SHELL"]).await.success(),
        "/root\n"
    );

    for broken in ["exit 3", "set -eu; false", "if then", "exec >/dev/null 2>&1", "exec bash"] {
        bash(&ns, "a", &format!("echo '{broken}' >/data/labyard/shell.sh")).await;
        works("", "alive").await;
    }
    bash(&ns, "a", "echo 'echo waiting; while true; do sleep 0.1; done' >/data/labyard/shell.sh").await;
    works("\x03", "alive").await;
}

#[tokio::test]
async fn a_link_gets_its_labs_images_as_files_that_cannot_act() {
    let ns = Namespace::shared().await;
    let svg = "<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>";
    let ((blob, parts), (absent, _)) = (Blob::split(svg.as_bytes()), Blob::split(b"never stored"));
    blobs::write(&ns.client, &ns.name, &parts).await.unwrap();
    let images = json!([{"path": "steps/one/図.svg", "blob": blob}, {"path": "gone.png", "blob": absent}]);
    lab(&ns, &[], json!({"images": images})).await;
    ns.session("a", json!({"lab": "lab"})).await;
    let learner = Caller::backend(&ns).await.linked("sessions/a/link").await;
    let get = async |path: &str| learner.call("GET", &format!("sessions/a/lab/image?path={path}")).await;

    let reply = get("steps/one/図.svg").await;
    let header = |name: &str| reply.headers[name].to_str().unwrap();
    assert_eq!([header("content-type"), header("x-content-type-options")], ["image/svg+xml", "nosniff"]);
    assert!(header("content-security-policy").starts_with("sandbox; default-src 'none'"));
    assert_eq!(reply.ok(), svg);
    get("../lab.yaml").await.problem(404, "NotFound", "no image");
    get("gone.png").await.problem(503, "Unavailable", &absent.parts[0]);
}

#[tokio::test]
async fn a_sessions_stream_tells_of_an_edit_of_its_lab() {
    let ns = Namespace::shared().await;
    lab(&ns, &[], json!({})).await;
    ns.session("a", json!({"lab": "lab"})).await;
    ns.ready("a").await;
    let request = Caller::backend(&ns).await.request("GET", "sessions/a/events");
    let mut events = request.timeout(std::time::Duration::from_secs(100)).send().await.unwrap();
    let mut seen = events.chunk().await.unwrap().unwrap().to_vec();

    let edited = ns.patch("Lab", "lab", json!({"spec": {"intro": "New"}})).await;
    let wanted = format!(r#""labVersion":{}"#, edited["metadata"]["resourceVersion"]);
    while !String::from_utf8_lossy(&seen).contains(&wanted) {
        seen.extend(events.chunk().await.unwrap().unwrap());
    }
}
