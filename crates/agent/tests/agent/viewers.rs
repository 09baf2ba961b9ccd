//! Several connections to one shell: their keys, their sizes, and what each is told.

use labyard_protocol::{Control, Frame, Helper, TerminalQuery};

use crate::guest::{Guest, receive, send};
use crate::terminals::{Terminal, named, writer};

fn sized(name: &str, cols: u16, rows: u16) -> TerminalQuery {
    TerminalQuery { cols, rows, ..writer(name) }
}

#[tokio::test]
async fn a_writer_is_told_what_has_arrived_and_its_old_connection_is_cut() {
    let guest = Guest::start().await;
    let mut old = Terminal::open(&guest, writer("a")).await;
    assert_eq!(receive(&mut old.socket).await, Some(Control::Ack { received: 0 }.into()));
    old.keys("echo keep.txt").await;
    old.told(Control::Ack { received: 13 }).await;

    let mut new = Terminal::open(&guest, old.resume.clone()).await;
    assert_eq!(receive(&mut new.socket).await, Some(Control::Ack { received: 13 }.into()));
    old.keys(".late").await;
    while receive(&mut old.socket).await.is_some() {}
    send(&mut new.socket, Control::Ping).await;
    new.told(Control::Ack { received: 13 }).await;
    new.keys(".bak >typed\n").await;
    assert_eq!(guest.read("root/typed").await, "keep.txt.bak\n");

    Terminal::open(&guest, writer("b")).await.told(Control::Ack { received: 0 }).await;
    let refusal = guest.agent.terminal(&writer("a b")).await.unwrap_err().to_string();
    assert!(refusal.contains("a writer is 1 to 32"), "{refusal}");
}

#[tokio::test]
async fn a_query_gets_one_answer_with_any_number_of_viewers() {
    let guest = Guest::start().await;
    let ask = "stty -icanon -echo; until [ -e go ]; do sleep 0.05; done; rm go\n\
               printf '\\e[H\\e[6n\\e[>c\\e[5n'; read -r -d n answers; echo \"${answers//$'\\e'}\" >$1; echo asked-$1\n";
    guest.write("root/ask", ask);
    let mut alone = Terminal::open(&guest, writer("a")).await;
    alone.keys("bash ask first; bash ask second\n").await;
    alone.until("ask second").await;
    drop(alone);
    guest.write("root/go", "");
    assert_eq!(guest.read("root/first").await, "[1;1R[>0;276;0c[0\n");

    let viewers = [Terminal::open(&guest, writer("b")).await, Terminal::open(&guest, named("main")).await];
    guest.write("root/go", "");
    for mut viewer in viewers {
        let shown = viewer.until("asked-second").await;
        assert!(!shown.contains("\x1b[6n") && !shown.contains("\x1b[>c"), "{shown:?}");
    }
    assert_eq!(guest.read("root/second").await, "[1;1R[>0;276;0c[0\n");
}

#[tokio::test]
async fn the_size_is_that_of_whoever_typed_last_and_goes_with_them() {
    let guest = Guest::start().await;
    let mut learner = Terminal::open(&guest, sized("a", 100, 30)).await;
    let mut visitor = Terminal::open(&guest, sized("b", 60, 20)).await;
    send(&mut visitor.socket, Control::Resize { cols: 70, rows: 21 }).await;
    visitor.keys("\x1b[I").await;
    visitor.told(Control::Resize { cols: 100, rows: 30 }).await;
    visitor.told(Control::Ack { received: 3 }).await;
    assert_eq!(guest.agent.terminals().await.unwrap()[0].cols, 100);

    // Ctrl-U clears the line. Ctrl-C would end a shell that is still starting.
    visitor.keys("\x15").await;
    visitor
        .keys("stty size; until [[ $(stty size) = '30 100' ]]; do sleep 0.05; done; echo back-$((1+1))\n")
        .await;
    learner.told(Control::Resize { cols: 70, rows: 21 }).await;
    learner.until("21 70").await;
    drop(visitor);
    learner.until("back-2").await;

    send(&mut learner.socket, Control::Resize { cols: u16::MAX, rows: u16::MAX }).await;
    learner.told(Control::Resize { cols: 500, rows: 200 }).await;
}

#[tokio::test]
async fn a_notice_is_never_written_over_a_full_screen_program() {
    let guest = Guest::start().await;
    let mut new = Terminal::open(&guest, writer("a")).await;
    let mut old = Terminal::open(&guest, named("main")).await;
    new.keys(
        "printf '\\e[?1049h'; echo full-$((1+1)); read; echo still-$((1+1)); read; printf '\\e[?1049l'\n",
    )
    .await;
    new.told(Control::FullScreen { active: true }).await;
    guest.agent.notify("5 minutes\x1b[2J left").await.unwrap();
    new.told(Control::Notice { text: "5 minutes left".into(), kind: None }).await;
    guest.agent.notify("a later notice").await.unwrap();
    new.keys("\n").await;
    assert!(!old.until("still-2").await.contains("minutes"));

    new.keys("\necho after-$((1+1))\n").await;
    assert!(old.until("[labyard] a later notice").await.contains("[labyard] 5 minutes left"));
    assert!(!new.until("after-2").await.contains("minutes"));
    // The line was not the shell's output, so this client's count must not make it miss any.
    assert!(Terminal::open(&guest, old.resume).await.until("after-2").await.starts_with("\x1bc"));
}

#[tokio::test]
async fn a_watcher_is_seen_by_all_and_changes_nothing() {
    let guest = Guest::start().await;
    let watching = TerminalQuery { helper: Some("Ada\x1b[2J".into()), watch: true, ..sized("w", 40, 10) };
    let refusal = guest.agent.terminal(&watching).await.unwrap_err().to_string();
    assert!(refusal.contains("404") && refusal.contains("main is not open"), "{refusal}");
    assert_eq!(guest.agent.terminals().await.unwrap(), []);

    drop(Terminal::open(&guest, sized("a", 100, 30)).await);
    let mut elsewhere = Terminal::open(&guest, TerminalQuery { id: "other".into(), ..writer("b") }).await;
    let mut old = Terminal::open(&guest, named("other")).await;
    elsewhere.told(Control::Helpers { helpers: Vec::new() }).await;
    let mut watcher = Terminal::open(&guest, watching).await;
    let ada = Helper { name: "Ada".into(), terminal: "main".into(), watching: true };
    elsewhere.told(Control::Helpers { helpers: vec![ada] }).await;
    old.until("Ada is watching the terminal main").await;
    Terminal::open(&guest, named("other")).await.until("Ada is watching the terminal main").await;

    watcher.told(Control::Ack { received: 0 }).await;
    watcher.keys("touch typed\n").await;
    send(&mut watcher.socket, Control::Resize { cols: 41, rows: 11 }).await;
    send(&mut watcher.socket, Control::Ping).await;
    watcher.told(Control::Ack { received: 0 }).await;
    assert_eq!(guest.agent.state().await.unwrap().idle_seconds, None);
    assert_eq!(guest.agent.terminals().await.unwrap()[0].cols, 100);
    let mut learner = Terminal::open(&guest, sized("a", 100, 30)).await;
    learner.keys("echo \"[$(ls)]\"\n").await;
    watcher.until("[]").await;
    drop(watcher);
    elsewhere.told(Control::Helpers { helpers: Vec::new() }).await;

    elsewhere.keys("x").await;
    elsewhere.told(Control::Ack { received: 1 }).await;
    let listed = guest.agent.terminals().await.unwrap();
    assert_eq!(listed.iter().map(|terminal| &terminal.id).collect::<Vec<_>>(), ["other", "main"]);
}

#[tokio::test]
async fn a_writer_is_told_of_a_port_that_starts_listening() {
    let guest = Guest::start().await;
    let mut terminal = Terminal::open(&guest, writer("a")).await;
    let mut next_ports = async || loop {
        if let Frame::Control(Control::Ports { ports }) = receive(&mut terminal.socket).await.unwrap() {
            return ports;
        }
    };
    next_ports().await;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    while !next_ports().await.contains(&listener.local_addr().unwrap().port()) {}
}
