//! `labyard shell` on a pseudo-terminal, through a relay that can cut its connection or swallow its data.

use labyard_tests::Terminal;
use pty_process::Size;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::sandbox;

#[derive(Clone, Copy, PartialEq)]
enum Network {
    Up,
    Swallowing,
}

/// Gives a URL for the gateway. Any change of the network is the end of its connections: they are closed, or if it
/// swallows, they stay open and carry nothing.
async fn relay(gateway: &str, network: watch::Sender<Network>) -> String {
    let target = gateway.trim_start_matches("http://").trim_end_matches('/').to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (mut far, mut network) = (TcpStream::connect(&target).await.unwrap(), network.subscribe());
            tokio::spawn(async move {
                if *network.borrow() == Network::Up {
                    tokio::select! {
                        biased;
                        _ = network.changed() => {}
                        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                    }
                }
                if *network.borrow() == Network::Swallowing {
                    let _ = tokio::io::copy(&mut near, &mut tokio::io::sink()).await;
                }
            });
        }
    });
    url
}

#[tokio::test]
async fn a_shell_follows_the_window_and_outlasts_its_connection() {
    let ns = sandbox().await;
    ns.labyard(["start", "--name", "a", "--wait"]).await.success();
    ns.labyard(["shell", "a"]).await.fails_with("labyard exec a");
    let network = watch::Sender::new(Network::Up);
    let gateway = relay(&ns.cluster.gateway().await, network.clone()).await;

    let mut terminal = Terminal::open(ns.labyard(["shell", "a", "--gateway", &gateway]));
    terminal.shows("# ").await;
    terminal.press("word=日本; echo \"$word語 $(stty size)\"\r").await;
    terminal.shows("日本語 30 100").await;
    terminal
        .press("until [[ $(stty size) = '40 120' ]]; do sleep .1; done; (echo re''sized; exec sleep 4242)\r")
        .await;
    terminal.pty.resize(Size::new(40, 120)).unwrap();
    terminal.shows("resized").await;

    network.send_replace(Network::Up);
    terminal.shows("reconnected").await;
    terminal.press("\x03").await;
    terminal.shows("^C").await;
    terminal.press("echo \"$word $?\"\r").await;
    terminal.shows("日本 130").await;
    assert_eq!(terminal.text().matches("日本語 30 100").count(), 1, "output was repeated");
    terminal.press("~.").await;
    assert!(terminal.child.wait().await.unwrap().success());

    let mut again = Terminal::open(ns.labyard(["shell", "a"]));
    again.shows("日本 130").await;
    assert!(!again.text().contains("\x1bc"), "a full reset erases the user's own scrollback");
    again.press("exit 5\r").await;
    assert_eq!(again.child.wait().await.unwrap().code(), Some(5));
}

#[tokio::test]
async fn keys_outlast_a_network_that_swallows_them_and_news_waits_for_a_full_screen_program() {
    let ns = sandbox().await;
    ns.labyard(["start", "--name", "a", "--wait"]).await.success();
    Terminal::open(ns.labyard(["shell", "a", "--watch"])).shows("is not open").await;
    let network = watch::Sender::new(Network::Up);
    let gateway = relay(&ns.cluster.gateway().await, network.clone()).await;
    let mut terminal = Terminal::open(ns.labyard(["shell", "a", "--gateway", &gateway]));
    terminal.shows("# ").await;
    terminal.press("echo $((1+1))-keep.txt").await;
    terminal.shows("keep.txt").await;

    network.send_replace(Network::Swallowing);
    terminal.press(".bak").await;
    terminal.shows("connection lost").await;
    terminal.press(".old\r").await;
    network.send_replace(Network::Up);
    terminal.shows("2-keep.txt.bak.old\r\n").await;

    terminal.press("printf '\\e[?1049h'; echo full-$((1+1)); read; printf '\\e[?1049l'\r").await;
    terminal.shows("full-2").await;
    let mut watcher = Terminal::open(ns.labyard(["shell", "a", "--watch"]));
    watcher.shows("full-2").await;
    terminal.shows("is watching the terminal main]\x07").await;
    ns.agent("a").await.notify("5 minutes left").await.unwrap();
    terminal.shows("\x1b]2;[labyard: 5 minutes left]\x07").await;
    watcher.press("\x03").await;
    assert!(watcher.child.wait().await.unwrap().success());
    terminal.shows("has left the terminal main]\x07").await;
    assert!(!terminal.text().contains("\n[labyard: 5 minutes"));
    terminal.press("\r").await;
    terminal.shows("\n[labyard: 5 minutes left]\r\n").await;
}
