//! Shells, and what happens to them when connections come, stall and go.

use labyard_protocol::{Control, Frame, Socket, TerminalQuery, limits};

use crate::guest::{Guest, receive, send};

struct Terminal {
    socket: Socket,
    screen: Vec<u8>,
    /// The query that resumes after what has been read.
    resume: TerminalQuery,
}

fn named(name: &str) -> TerminalQuery {
    TerminalQuery { id: name.into(), ..TerminalQuery::default() }
}

impl Terminal {
    async fn open(guest: &Guest, query: TerminalQuery) -> Self {
        let mut socket = guest.agent.terminal(&query).await.unwrap();
        let Some(Frame::Control(Control::Attached { shell, offset, .. })) = receive(&mut socket).await else {
            panic!("not attached")
        };
        Self {
            socket,
            screen: Vec::new(),
            resume: TerminalQuery { shell: Some(shell), offset: Some(offset), ..query },
        }
    }

    async fn keys(&mut self, keys: &str) {
        send(&mut self.socket, Frame::Stdin(keys.to_owned().into())).await;
    }

    /// Everything shown up to `text`. Commands compute it, so that their echo cannot match.
    async fn until(&mut self, text: &str) -> String {
        let mut searched = 0;
        while !self.screen[searched..].windows(text.len()).any(|window| window == text.as_bytes()) {
            searched = self.screen.len().saturating_sub(text.len());
            let Some(Frame::Stdout(data)) = receive(&mut self.socket).await else {
                panic!("no {text:?} in {:?}", String::from_utf8_lossy(&self.screen))
            };
            self.resume.offset = self.resume.offset.map(|offset| offset + data.len() as u64);
            self.screen.extend(data);
        }
        String::from_utf8_lossy(&self.screen).into()
    }

    async fn exit_code(&mut self) -> i32 {
        loop {
            if let Frame::Control(Control::Exit { code }) = receive(&mut self.socket).await.unwrap() {
                return code;
            }
        }
    }
}

#[tokio::test]
async fn a_shell_and_its_scrollback_outlive_the_connection() {
    let guest = Guest::start().await;
    let mut first = Terminal::open(&guest, named("main")).await;
    first.keys("kept=7; echo ran >>count; echo before-$((1+1)); until [ -e go ]; do sleep 0.05; done; echo away-$kept\n").await;
    first.until("before-2").await;
    let resume = first.resume.clone();
    drop(first);
    guest.write("root/go", "");

    assert!(!Terminal::open(&guest, resume.clone()).await.until("away-7").await.contains("before-2"));
    let mut fresh = Terminal::open(&guest, named("main")).await;
    fresh.keys("echo after-$kept\n").await;
    assert_eq!(fresh.until("after-7").await.matches("before-2").count(), 1);
    assert_eq!(guest.read("root/count").await, "ran\n");

    fresh.keys("sleep 5 & exit 3\n").await;
    assert_eq!(fresh.exit_code().await, 3);
    let successor = Terminal::open(&guest, resume.clone()).await.resume;
    assert!(successor.shell != resume.shell && successor.offset == Some(0));
}

#[tokio::test]
async fn size_characters_control_keys_and_notices_get_through() {
    let guest = Guest::start().await;
    let mut terminal = Terminal::open(&guest, TerminalQuery { cols: 101, rows: 33, ..named("main") }).await;
    terminal.keys("stty size\n").await;
    terminal.until("33 101").await;
    send(&mut terminal.socket, Control::Resize { cols: 132, rows: 43 }).await;
    terminal.keys("stty size; echo reading-$((1+1)); read -r line; echo \"<$line>${#line}\"\n").await;
    assert!(terminal.until("reading-2").await.contains("43 132"));
    terminal.keys("日本語\x7f\n").await;
    terminal.until("<日本>2").await;

    terminal.keys("sh -c 'echo sleeping-$((1+1)); exec sleep 600'\n").await;
    terminal.until("sleeping-2").await;
    guest.agent.notify("5 minutes\x1b[2J\nleft").await.unwrap();
    terminal.until("[labyard] 5 minutes left").await;
    terminal.keys("\x03").await;
    terminal.until("^C").await;
    terminal.keys("echo status-$?\n").await;
    terminal.until("status-130").await;
    terminal.keys("exit 0\n").await;
    assert_eq!(terminal.exit_code().await, 0);
}

#[tokio::test]
async fn terminals_are_limited_and_exiting_one_makes_room() {
    let guest = Guest::start().await;
    for number in 0..limits::TERMINALS {
        Terminal::open(&guest, named(&format!("t{number}"))).await;
    }
    let full = guest.agent.terminal(&named("more")).await.unwrap_err().to_string();
    assert!(full.contains("already has 8 terminals") && full.contains("t7"), "{full}");
    let mut first = Terminal::open(&guest, named("t0")).await;
    first.keys("exit\n").await;
    first.exit_code().await;
    Terminal::open(&guest, named("more")).await;
    assert!(guest.agent.terminal(&named("a b")).await.unwrap_err().to_string().contains("400"));
}

#[tokio::test]
async fn a_reader_that_keeps_up_misses_nothing() {
    let guest = Guest::start().await;
    let mut terminal = Terminal::open(&guest, named("main")).await;
    terminal.keys("seq 200000; echo end-$((1+1))\n").await;
    let numbers: String = (1..=200_000).map(|number| format!("{number}\r\n")).collect();
    assert!(terminal.until("end-2").await.contains(&numbers));
}

#[tokio::test]
async fn a_reader_that_stalls_neither_blocks_the_shell_nor_grows_the_agent() {
    let guest = Guest::start().await;
    let mut stalled = Terminal::open(&guest, named("main")).await;
    stalled.keys("head -c 70M /dev/zero; echo end-$((1+1)) | tee done\n").await;
    guest.read("root/done").await;
    assert!(guest.peak_mib() < 64);
    Terminal::open(&guest, named("main")).await.until("end-2").await;
}

#[tokio::test]
async fn output_counts_as_use_only_from_a_job_in_the_foreground() {
    let guest = Guest::start().await;
    let job = "sh -c 'until [ -e go ]; do sleep 0.05; done; rm go; echo tick-$((1+1)); sleep 60'";
    for (name, line, is_use) in [("back", format!("{job} &\n"), false), ("fore", format!("{job}\n"), true)] {
        let mut terminal = Terminal::open(&guest, named(name)).await;
        terminal.keys(&line).await;
        let idle_seconds = async || guest.agent.state().await.unwrap().idle_seconds;
        while !matches!(idle_seconds().await, Some(3..)) {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        guest.write("root/go", "");
        terminal.until("tick-2").await;
        assert_eq!(idle_seconds().await < Some(3), is_use, "{name}");
    }
}
