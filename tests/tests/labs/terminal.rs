//! `labyard shell` on a pseudo-terminal, through a relay that can cut its connection.

use std::sync::Arc;

use labyard_tests::Terminal;
use pty_process::Size;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use crate::sandbox;

/// Gives a URL for the gateway whose connections end whenever `cut` is notified.
async fn relay(gateway: &str, cut: Arc<Notify>) -> String {
    let target = gateway.trim_start_matches("http://").trim_end_matches('/').to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (mut far, cut) = (TcpStream::connect(&target).await.unwrap(), Arc::clone(&cut));
            tokio::spawn(async move {
                tokio::select! {
                    _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                    () = cut.notified() => {}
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
    let cut = Arc::new(Notify::new());
    let gateway = relay(&ns.cluster.gateway().await, Arc::clone(&cut)).await;

    let mut terminal = Terminal::open(ns.labyard(["shell", "a", "--gateway", &gateway]));
    terminal.shows("# ").await;
    terminal.press("word=日本; echo \"$word語 $(stty size)\"\r").await;
    terminal.shows("日本語 30 100").await;
    terminal
        .press("until [[ $(stty size) = '40 120' ]]; do sleep .1; done; (echo re''sized; exec sleep 4242)\r")
        .await;
    terminal.pty.resize(Size::new(40, 120)).unwrap();
    terminal.shows("resized").await;

    cut.notify_waiters();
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
    again.press("exit 5\r").await;
    assert_eq!(again.child.wait().await.unwrap().code(), Some(5));
}
