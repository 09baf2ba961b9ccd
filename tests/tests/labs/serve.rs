//! `labyard lab serve` follows edits on one machine, through a broken edit and an outage, and leaves nothing behind.

use std::process::Stdio;
use std::time::Duration;

use labyard_tests::Terminal;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::{Example, assert_nothing_is_left, sandbox};

/// The URL of a relay to the gateway, which drops every connection while the switch is off.
async fn relay(gateway: String) -> (String, watch::Sender<bool>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, (switch, is_on)) = (format!("http://{}", listener.local_addr().unwrap()), watch::channel(true));
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut is_on = is_on.clone();
            let mut server = TcpStream::connect(gateway.trim_start_matches("http://")).await.unwrap();
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    _ = is_on.wait_for(|is_on| !is_on) => {}
                    _ = copy_bidirectional(&mut client, &mut server) => {}
                }
            });
        }
    });
    (url, switch)
}

#[tokio::test]
async fn each_saved_edit_reaches_the_same_machine() {
    let ns = sandbox().await;
    let lab = Example::new(&ns).await;
    let gateway = ns.cluster.gateway().await;
    let (relayed, switch) = relay(gateway.clone()).await;
    let mut command = ns.labyard(["--gateway", &relayed, "lab", "serve"]).args([lab.path()]).into_inner();
    let mut serve = command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut progress = BufReader::new(serve.stderr.take().unwrap()).lines();
    let mut says = async |wanted: &str| {
        let mut said = String::new();
        while !said.contains(wanted) {
            let line = tokio::time::timeout(Duration::from_secs(120), progress.next_line()).await;
            said +=
                &line.ok().and_then(Result::unwrap).unwrap_or_else(|| panic!("no {wanted:?} in {said:?}"));
        }
    };
    says("Following").await;
    let link = BufReader::new(serve.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    let name = ns.list("LabSession").await[0]["metadata"]["name"].as_str().unwrap().to_owned();
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let get = async |route: &str| {
        let request = http.get(format!("{gateway}/v1/namespaces/{}/sessions/{name}/{route}", ns.name));
        let reply = request.bearer_auth(link.rsplit('#').next().unwrap()).send().await.unwrap();
        reply.error_for_status().unwrap().text().await.unwrap()
    };
    let run = async |script: &str| ns.labyard(["exec", &name, "--", "bash", "-c", script]).await.success();
    run("echo mine >work").await;

    lab.write("plan.svg", "<svg xmlns='http://www.w3.org/2000/svg'/>");
    lab.write("steps/greeting/check.sh", "fail 'a new check' nothing");
    lab.write("steps/greeting/setup.sh", "echo first >>opened");
    lab.write("intro.md", "Edited ![plan](plan.svg)");
    lab.write("assets/a.txt", "one\n");
    let outline = std::fs::read_to_string(lab.path().join("lab.yaml")).unwrap();
    let outline = format!("files: [{{from: a.txt, to: /root/a.txt}}]\n{outline}");
    lab.write("lab.yaml", &outline);
    says("The files are copied again").await;
    assert!(get("lab/image?path=plan.svg").await.starts_with("<svg"));
    assert!(ns.labyard(["check", &name]).await.exits(2).contains("a new check"));
    assert_eq!(run("cat a.txt opened").await, "one\nfirst\n");

    lab.write("lab.yaml", &format!("colour: red\n{outline}"));
    says("lab.yaml:1: unknown key `colour`").await;
    let text: Value = serde_json::from_str(&get("lab").await).unwrap();
    assert!(text["intro"].as_str().unwrap().contains("Edited"));
    lab.write("setup.sh", "true");
    lab.write("lab.yaml", &outline);
    says("needs a reset").await;

    switch.send_replace(false);
    lab.write("steps/greeting/setup.sh", "echo second >>opened");
    lab.write("assets/a.txt", "two\n");
    lab.write("shell.sh", "echo from the new shell.sh");
    says("will keep trying").await;
    switch.send_replace(true);
    says("open a new terminal").await;
    ns.labyard(["check", &name]).await.exits(2);
    assert_eq!(run("cat work a.txt opened").await, "mine\ntwo\nfirst\nsecond\n");
    Terminal::open(ns.labyard(["shell", &name])).shows("from the new shell.sh").await;

    kill(Pid::from_raw(serve.id().unwrap().cast_signed()), Signal::SIGINT).unwrap();
    assert_eq!(serve.wait().await.unwrap().code(), Some(130));
    assert_nothing_is_left(&ns).await;
    let blobs = ns.kubectl(["get", "configmaps", "-l", "labyard.dev/blob", "-o", "name"]).await.success();
    assert_eq!(blobs, "");
}
