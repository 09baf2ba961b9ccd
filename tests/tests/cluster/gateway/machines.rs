//! A session of two machines on the sandbox node, through the gateway and through the command.

use labyard_protocol::Frame;
use labyard_tests::{Cluster, Namespace, Preview, eventually, text};
use serde_json::{Value, json};

use super::guests::Socket;
use super::{Caller, Reply, lab};

/// Starts `ada` on the machines `control` and `web`. The setup of `web` waits while `control` has the file `hold`.
async fn pair(ns: &Namespace, steps: Value) -> Caller {
    let setup = "echo web-was-set-up; while labyard-on control test -e /root/hold; do sleep 0.1; done";
    let machines = json!([{"name": "control"}, {"name": "web", "setup": setup}]);
    lab(ns, "pair", &[], json!({"machines": machines, "steps": steps})).await;
    ns.session("ada", json!({"lab": "pair"})).await;
    ns.ready("ada").await;
    Caller::backend(ns).await
}

async fn bash(ns: &Namespace, machine: &str, script: &str) -> String {
    ns.labyard(["exec", "ada", "--machine", machine, "--", "bash", "-ec", script]).await.success()
}

async fn prompt(caller: &Caller, query: &str, name: &str) -> Socket {
    let mut terminal = Socket::open(caller, &format!("sessions/ada/terminal{query}")).await;
    terminal.send(Frame::Stdin("echo at-$(uname -n)\n".into())).await;
    terminal.until(&format!("at-{name}")).await;
    terminal
}

#[tokio::test]
async fn every_way_into_a_guest_leads_to_the_machine_that_is_named() {
    let ns = Cluster::sandbox().await.namespace().await;
    let backend = pair(&ns, json!([])).await;
    let ada = backend.linked("sessions/ada/link").await;
    let web = &ada.call("GET", "sessions/ada").await.ok()["machines"][1];
    assert_eq!([&web["name"], &web["phase"], &web["ready"]], [&json!("web"), &json!("Ready"), &json!(true)]);
    assert_eq!(web["address"], labyard_api::private_address(1).to_string());
    prompt(&ada, "", "control").await;
    prompt(&ada, "?machine=web&id=second", "web").await;
    let shells = backend.call("GET", "sessions/ada/terminals?machine=web").await.ok();
    assert_eq!(shells, json!({"items": [{"id": "second"}]}));

    Reply::to(ada.request("PUT", "sessions/ada/editor/file?path=page&machine=web").body("of web")).await.ok();
    let kind = async |query: &str| {
        ada.call("GET", &format!("sessions/ada/editor/paths?path=page{query}")).await.ok()["items"].clone()
    };
    assert_eq!([&kind("").await[0]["kind"], &kind("&machine=web").await[0]["kind"]], ["Missing", "File"]);
    let folder = tempfile::tempdir().unwrap();
    for args in [["ada:page", "copy"], ["copy", "ada:again"]] {
        ns.labyard(["cp", "--machine", "web"]).args(args).current_dir(&folder).await.success();
    }
    assert_eq!(bash(&ns, "web", "cat again").await, "of web");

    bash(&ns, "web", "setsid python3 -m http.server 3000 &>/dev/null &").await;
    let ports = async |query: &str| ada.call("GET", &format!("sessions/ada/ports{query}")).await.ok();
    eventually("the port", async || (ports("?machine=web").await["ports"] == json!([3000])).then_some(()))
        .await;
    assert_eq!(ports("").await["ports"], json!([]));
    let preview = async |query: &str| {
        let offer = ada.post(&format!("sessions/ada/ports/3000/preview{query}"), json!({})).await.ok();
        Preview::open(text(&offer, "/url")).await
    };
    let (first, named, other) =
        (preview("").await, preview("?machine=control").await, preview("?machine=web").await);
    assert!(first.host == named.host && first.host != other.host);
    assert_eq!(Reply::to(other.request("GET", "/page")).await.ok(), "of web");
    assert_eq!(Reply::to(first.request("GET", "/page")).await.status, 502);
    let borrowed = Preview { cookie: first.cookie, ..other };
    assert_eq!(Reply::to(borrowed.request("GET", "/page")).await.status, 401);

    assert!(ns.labyard(["logs", "ada", "--machine", "web"]).await.success().contains("web-was-set-up"));
    assert!(ns.labyard(["open", "ada", "--machine", "web"]).await.success().contains("/learn?machine=web#"));
    let unknown = "there is no machine \"db\"; the machines are control, web";
    for route in ["GET guest", "GET logs/setup", "GET console", "GET terminals", "GET ports", "POST restart"]
    {
        let (method, route) = route.split_once(' ').unwrap();
        let reply = backend.call(method, &format!("sessions/ada/{route}?machine=db")).await;
        reply.problem(404, "NoSuchMachine", unknown);
    }
    for words in ["logs ada", "status ada", "open ada", "restart ada", "port-forward ada :80", "cp ada:a b"] {
        ns.labyard(words.split(' ')).args(["--machine", "db"]).await.fails_with(unknown);
    }
    backend.call("POST", "sessions/ada/reset?machine=web").await.problem(400, "Invalid", "machine");
}

#[tokio::test]
async fn setups_run_in_order_across_machines_and_one_restarts_while_the_other_is_used() {
    let ns = Cluster::sandbox().await.namespace().await;
    let step = |id: &str, machine: &str| {
        let setup = format!("labyard-on control bash -c \"echo {id}@$(uname -n) >>/root/order\"");
        let check = "fail 'nothing' \"$(uname -n)\"";
        json!({"id": id, "title": id, "task": "Do it.", "machine": machine, "optional": true, "setup": setup, "check": check})
    };
    let backend = pair(&ns, json!([step("a", "web"), step("b", "control"), step("c", "web")])).await;
    let ada = backend.linked("sessions/ada/link").await;
    assert_eq!(ada.check("ada", "c").await.ok()["found"], "web");
    assert_eq!(ada.check("ada", "b").await.ok()["found"], "control");
    assert_eq!(bash(&ns, "control", "cat order; touch hold").await, "a@web\nb@control\nc@web\n");

    let mut terminal = prompt(&ada, "", "control").await;
    let session = ada.call("POST", "sessions/ada/restart?machine=web").await.ok();
    let ready = [&session["ready"], &session["machines"][0]["ready"], &session["machines"][1]["ready"]];
    assert_eq!(ready, [false, true, false]);
    ada.call("GET", "sessions/ada/ports?machine=web").await.problem(409, "NotReady", "the machine web");
    ada.check("ada", "b").await.problem(409, "NotReady", "not ready");
    let status = ns.labyard(["status", "ada"]).await.success();
    let holder = status.lines().find(|line| line.contains("holds the session up"));
    assert!(holder.is_some_and(|line| line.trim().starts_with("web ")), "{status}");
    terminal.send(Frame::Stdin("rm hold; echo still-$((6 * 7))\n".into())).await;
    terminal.until("still-42").await;

    ns.labyard(["--yes", "restart", "ada", "--machine", "web", "--wait"]).await.success();
    ada.call("POST", "sessions/ada/steps/c/open").await.ok();
    assert!(bash(&ns, "control", "cat order").await.ends_with("c@web\na@web\nc@web\n"));
    let stored = ns.get("LabSession", "ada").await.unwrap();
    assert_eq!(stored["spec"]["machineRestarts"], json!({"web": 2}));
}
