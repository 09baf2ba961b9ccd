//! Shells, and what happens to them when connections come, stall and go.

use labyard_protocol::{Control, Frame, Socket, TerminalQuery, limits};

use crate::guest::{Guest, receive, send};

pub struct Terminal {
    pub socket: Socket,
    screen: Vec<u8>,
    /// The text frames that have been read and not yet awaited.
    news: Vec<Control>,
    /// The query that resumes after what has been read.
    pub resume: TerminalQuery,
}

/// As a client from before there were writers asks.
pub fn named(name: &str) -> TerminalQuery {
    TerminalQuery { id: name.into(), ..TerminalQuery::default() }
}

pub fn writer(name: &str) -> TerminalQuery {
    TerminalQuery { writer: Some(name.into()), ..TerminalQuery::default() }
}

impl Terminal {
    pub async fn open(guest: &Guest, query: TerminalQuery) -> Self {
        let mut socket = guest.agent.terminal(&query).await.unwrap();
        let Some(Frame::Control(Control::Attached { shell, offset, .. })) = receive(&mut socket).await else {
            panic!("not attached")
        };
        Self {
            socket,
            screen: Vec::new(),
            news: Vec::new(),
            resume: TerminalQuery { shell: Some(shell), offset: Some(offset), ..query },
        }
    }

    pub async fn keys(&mut self, keys: &str) {
        send(&mut self.socket, Frame::Stdin(keys.to_owned().into())).await;
    }

    /// Everything shown up to `text`. Commands compute it, so that their echo cannot match.
    pub async fn until(&mut self, text: &str) -> String {
        let mut searched = 0;
        while !self.screen[searched..].windows(text.len()).any(|window| window == text.as_bytes()) {
            searched = self.screen.len().saturating_sub(text.len());
            self.read(text).await;
        }
        String::from_utf8_lossy(&self.screen).into()
    }

    pub async fn told(&mut self, awaited: Control) {
        loop {
            if let Some(index) = self.news.iter().position(|news| *news == awaited) {
                self.news.remove(index);
                return;
            }
            self.read(&awaited).await;
        }
    }

    async fn read(&mut self, awaited: impl std::fmt::Debug) {
        match receive(&mut self.socket).await {
            Some(Frame::Stdout(data)) => {
                self.resume.offset = self.resume.offset.map(|offset| offset + data.len() as u64);
                self.screen.extend(data);
            }
            Some(Frame::Control(news)) => self.news.push(news),
            _ => panic!("no {awaited:?} in {:?} or {:?}", String::from_utf8_lossy(&self.screen), self.news),
        }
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

#[tokio::test]
async fn a_bashrc_that_ends_the_shell_gets_a_plain_one_that_says_why() {
    let guest = Guest::start().await;
    guest.write("root/.bashrc", ". ./script\n");
    for (script, status) in
        [("exit", 0), ("trap : EXIT; exit 3", 3), ("set -e; false", 1), ("read; exit 4", 4)]
    {
        guest.write("root/script", script);
        let mut terminal = Terminal::open(&guest, writer("a")).await;
        terminal.keys("\necho alive-$((1+1))\n").await;
        let shown = terminal.until("alive-2").await;
        assert!(
            shown.contains(&format!(
                "~/.bashrc, or a file that it sources, ended the shell (status {status})"
            ))
        );
        terminal.keys("exit 5\n").await;
        assert_eq!(terminal.exit_code().await, 5, "{script}");
    }

    for (script, keys) in [
        ("", "exit 6\n"),
        ("", "(exit 6)\n\x04"),
        ("bind 'set enable-bracketed-paste off'", "exit 6\n"),
        ("exec sh", "exit 6\n"),
    ] {
        guest.write("root/script", &format!("export PS1='ready> '; {script}"));
        let mut terminal = Terminal::open(&guest, writer("a")).await;
        terminal.until("ready> ").await;
        terminal.keys(keys).await;
        assert_eq!(terminal.exit_code().await, 6, "{script}");
    }
    guest.write("root/script", "");
    let mut hasty = Terminal::open(&guest, writer("a")).await;
    hasty.keys("exit 7\n").await;
    assert_eq!(hasty.exit_code().await, 7);
}

/// Gives the number of bytes.
async fn paste(terminal: &mut Terminal, kibibytes: usize) -> u64 {
    let message = "touch pasted   \n".repeat(1024);
    for _ in 0..kibibytes / 16 {
        terminal.keys(&message).await;
    }
    kibibytes as u64 * 1024
}

#[tokio::test]
async fn a_paste_that_nothing_reads_holds_up_neither_acks_nor_ctrl_c_and_none_of_it_runs() {
    let guest = Guest::start().await;
    let command = "sh -c 'echo sleeping-$((1+1)); exec sleep 600'\n";
    for kibibytes in [16, 512, 16 << 10] {
        let mut terminal =
            Terminal::open(&guest, TerminalQuery { id: format!("t{kibibytes}"), ..writer("a") }).await;
        terminal.keys(command).await;
        terminal.until("sleeping-2").await;
        let received = command.len() as u64 + paste(&mut terminal, kibibytes).await;
        terminal.told(Control::Ack { received }).await;
        let is_discard = |news: &Control| matches!(news, Control::Notice { kind: Some(kind), .. } if kind == "inputDiscarded");
        assert_eq!(terminal.news.iter().any(is_discard), kibibytes > 1024);
        terminal.keys("\x03").await;
        terminal.until("^C").await;
        terminal.keys("echo \"status-$?[$(ls)]\"\n").await;
        terminal.until("status-130[]").await;
    }
    assert!(guest.peak_mib() < 64);
}

#[tokio::test]
async fn no_part_of_a_line_runs_when_ctrl_c_and_the_next_line_arrive_together() {
    let guest = Guest::start().await;
    guest.write("root/.bashrc", "PS1='ready-$((++prompts))> '");
    let mut terminal = Terminal::open(&guest, writer("a")).await;
    terminal.until("ready-1> ").await;
    terminal.keys("#touch abandoned").await;
    terminal.until("abandoned").await;
    terminal.keys("\x03\necho \"end-$((1+1))[$(ls)]\"\n").await;
    terminal.until("end-2[").await;
    let shown = terminal.until("]\r\n").await;
    assert!(shown.contains("end-2[]"), "{shown:?}");
}

#[tokio::test]
async fn a_paste_of_any_length_reaches_a_program_that_reads() {
    let guest = Guest::start().await;
    let mut terminal = Terminal::open(&guest, writer("a")).await;
    terminal.keys("stty -echo; echo reading-$((1+1)); sleep 0.5; wc -c\n").await;
    terminal.until("reading-2").await;
    let bytes = paste(&mut terminal, 2 << 10).await;
    terminal.keys("\x04").await;
    terminal.until(&bytes.to_string()).await;
}

#[tokio::test]
async fn hostile_output_at_the_largest_size_neither_ends_the_shell_nor_grows_the_agent() {
    let guest = Guest::start().await;
    let mut terminal =
        Terminal::open(&guest, TerminalQuery { cols: u16::MAX, rows: u16::MAX, ..writer("a") }).await;
    let script = r"printf '\e]0;'; head -c 4M /dev/zero | tr '\0' x; printf '\a'
        for i in {1..700}; do printf 'x\e[9999999999b'; done
        stty -echo; for i in {1..2000}; do printf '\e]8;;%01000d\ay' $i; done; echo end-$((1+1))";
    guest.write("root/hostile", script);
    terminal.keys("bash hostile\n").await;
    terminal.until("end-2").await;
    send(&mut terminal.socket, Control::Resize { cols: 1, rows: 1 }).await;
    terminal.told(Control::Resize { cols: 2, rows: 1 }).await;
    terminal.keys("echo alive-$((1+1))\n").await;
    terminal.until("alive-2").await;
    assert!(guest.peak_mib() < 96, "{} MiB", guest.peak_mib());
}
