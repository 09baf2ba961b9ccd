//! The way to Ready: the token, stage reports, the seal, the canary and setup.

use std::os::fd::OwnedFd;
use std::time::Duration;

use labyard_protocol::{Agent, CANARY_GREETING, Dial, Network, Setup, Stage, StageState};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::guest::{Guest, PATIENCE};

#[tokio::test]
async fn only_readiness_answers_without_the_token() {
    let guest = Guest::start().await;
    let gets = ["state", "stages/disk/log", "exec", "files?path=x", "terminal"].map(|path| ("GET", path));
    let posts =
        ["dial", "seal", "join", "join/1/echo", "setup", "notice", "run", "check"].map(|path| ("POST", path));
    for (method, path) in gets.into_iter().chain(posts).chain([("PUT", "files?path=x")]) {
        for token in
            ["", "x-labyard-token:\r\n", "x-labyard-token: secre\r\n", "x-labyard-token: secret2\r\n"]
        {
            let mut stream = TcpStream::connect(guest.address).await.unwrap();
            stream
                .write_all(format!("{method} /v1/{path} HTTP/1.0\r\n{token}\r\n").as_bytes())
                .await
                .unwrap();
            let mut reply = String::new();
            stream.read_to_string(&mut reply).await.unwrap();
            assert!(reply.starts_with("HTTP/1.0 401"), "{method} {path} with {token:?}: {reply}");
        }
    }
    let stranger = Agent::new(guest.address, "");
    assert!(!stranger.is_ready().await.unwrap());
    guest.provision();
    assert!(stranger.is_ready().await.unwrap());
}

#[tokio::test]
async fn an_inherited_socket_is_served() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let guest =
        Guest::start_with(|command| command.args(["--listen-fd", "0"]).stdin(OwnedFd::from(listener))).await;
    assert_eq!(guest.address, address);
    assert_eq!(guest.run("echo served").await, "served\n");
}

#[tokio::test]
async fn a_long_poll_returns_with_each_change() {
    let guest = Guest::start().await;
    let first = guest.agent.state().await.unwrap();
    assert_eq!(
        (first.network, first.idle_seconds, first.stages[1].state),
        (Network::Needed, None, StageState::Pending)
    );
    assert_eq!(guest.agent.state_after(first.revision, Duration::from_secs(1)).await.unwrap(), first);

    let fail = async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        guest.write("run/labyard/stages/docker.state", "failed 1200 apt \x1b[31mgave up\r\n");
    };
    let (second, ()) = tokio::join!(guest.agent.state_after(first.revision, PATIENCE), fail);
    let error = Some("apt gave up".into());
    assert_eq!(
        second.unwrap().stages[1],
        Stage { name: "docker".into(), state: StageState::Failed, millis: Some(1200), error }
    );

    guest.write("run/labyard/released", "");
    guest.write("run/labyard/inventory.json", r#"{"os": "Debian", "openTofu": "1.9.0"}"#);
    assert_eq!(guest.agent.state().await.unwrap().network, Network::Released);
    guest.agent.seal().await.unwrap();
    guest.run("true").await;
    assert!(guest.agent.state().await.unwrap().idle_seconds.is_some());
    let last = guest.restart().await.agent.state().await.unwrap();
    assert_eq!(
        (last.network, last.inventory.unwrap().open_tofu.as_deref()),
        (Network::Sealed, Some("1.9.0"))
    );
}

#[tokio::test]
async fn the_manifest_says_which_stages_there_are() {
    let guest = Guest::start().await;
    guest.write("etc/labyard/stages", "disk\nssh\n");
    guest.provision();
    guest.write("run/labyard/stages/ssh.log", "starting\n");
    let state = guest.agent.state().await.unwrap();
    assert_eq!(state.stages.iter().map(|stage| &stage.name).collect::<Vec<_>>(), ["disk", "ssh"]);
    assert!(state.capabilities.contains(&"stage-manifest".to_owned()));
    assert_eq!(guest.agent.log("ssh").await.unwrap(), "starting\n");
    assert!(!guest.agent.is_ready().await.unwrap());
    guest.write("run/labyard/stages/ssh.state", "succeeded 5\n");
    assert!(guest.agent.is_ready().await.unwrap());
}

#[tokio::test]
async fn a_rebooting_guest_runs_nothing_and_a_failed_one_grades_nothing() {
    let guest = Guest::start().await;
    guest.write("etc/labyard/stages", "disk\n");
    let run = labyard_protocol::Run { script: "true".into(), timeout_seconds: 60 };
    let check =
        serde_json::from_value(serde_json::json!({"script": "true", "timeoutSeconds": 60, "timeScale": 1}))
            .unwrap();
    for (state, expected) in
        [("running", [false, false]), ("failed 1 no", [true, false]), ("succeeded 1", [true, true])]
    {
        guest.write("run/labyard/stages/disk.state", state);
        assert_eq!(
            [guest.agent.run(&run).await.is_ok(), guest.agent.check(&check).await.is_ok()],
            expected,
            "{state}"
        );
    }
}

#[tokio::test]
async fn a_log_is_the_end_of_a_known_stage() {
    let guest = Guest::start().await;
    guest.write("run/labyard/stages/images.log", &format!("{}the end\n", "pulling\n".repeat(500_000)));
    let log = guest.agent.log("images").await.unwrap();
    assert!(log.ends_with("pulling\nthe end\n") && log.len() <= 64 << 10);
    assert_eq!(guest.agent.log("disk").await.unwrap(), "");
    let error = guest.agent.log("../stages/images").await.unwrap_err();
    assert!(error.to_string().contains("no such stage"), "{error}");
}

#[tokio::test]
async fn only_the_greeting_proves_that_a_dial_got_through() {
    let guest = Guest::start().await;
    for (greeting, reached) in [(CANARY_GREETING, true), (b"", false), (b"HTTP/1.1 502 Bad Gateway", false)] {
        let canary = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let dial = Dial { address: canary.local_addr().unwrap(), timeout_millis: 30_000 };
        let greet = async { canary.accept().await.unwrap().0.write_all(greeting).await.unwrap() };
        assert_eq!(tokio::join!(guest.agent.dial(&dial), greet).0.unwrap().reached, reached);
    }
}

fn setup(script: &str, timeout_seconds: u64) -> Setup {
    Setup { script: script.into(), timeout_seconds }
}

async fn setup_outcome(guest: &Guest) -> Stage {
    let mut state = guest.agent.state().await.unwrap();
    while state.setup.as_ref().unwrap().state == StageState::Running {
        state = guest.agent.state_after(state.revision, PATIENCE).await.unwrap();
    }
    state.setup.unwrap()
}

#[tokio::test]
async fn setup_runs_once_per_data_disk() {
    let guest = Guest::start().await;
    // Longer than one argument may be, and saved on Windows.
    let script =
        setup(&format!("\u{feff}: {}\r\necho ran >>count\r\necho done\r\n", "x".repeat(200_000)), 60);
    assert!(guest.agent.setup(&script).await.unwrap_err().to_string().contains("provisioning"));
    guest.provision();
    futures::future::try_join_all([(); 5].map(|()| guest.agent.setup(&script))).await.unwrap();
    assert_eq!(setup_outcome(&guest).await.state, StageState::Succeeded);

    let guest = guest.restart().await;
    guest.agent.setup(&script).await.unwrap();
    assert_eq!(setup_outcome(&guest).await.state, StageState::Succeeded);
    assert_eq!(guest.read("root/count").await, "ran\n");
    assert_eq!(guest.agent.log("setup").await.unwrap(), "done\n");
}

#[tokio::test]
async fn a_setup_that_fails_or_hangs_says_so() {
    let cases = [
        (setup("echo no such package >&2; exit 7", 60), "exited with 7: no such package"),
        (setup("sleep 600", 1), "did not finish within 1 s"),
    ];
    for (script, cause) in cases {
        let guest = Guest::start().await;
        guest.provision();
        guest.agent.setup(&script).await.unwrap();
        let outcome = setup_outcome(&guest).await;
        assert_eq!((outcome.state, outcome.error.as_deref()), (StageState::Failed, Some(cause)));
    }
}

#[tokio::test]
async fn an_interrupted_setup_is_reported_and_not_repeated() {
    let guest = Guest::start().await;
    guest.provision();
    guest.agent.setup(&setup("echo >started; tail --pid=$PPID -f /dev/null", 60)).await.unwrap();
    guest.read("root/started").await;
    let guest = guest.restart().await;
    guest.agent.setup(&setup("true", 60)).await.unwrap();
    assert!(setup_outcome(&guest).await.error.unwrap().contains("stopped before the script ended"));
}
