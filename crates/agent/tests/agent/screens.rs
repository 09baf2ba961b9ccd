//! Every viewer has the true screen, however and whenever it came.
//!
//! The truth is what xterm.js draws for a viewer who was there from the start. It never gets a snapshot, so it owes
//! nothing to the agent's emulator.

use std::time::Duration;

use fastrand::Rng;
use labyard_protocol::{Control, Frame, TerminalQuery, limits};
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::flaky::Client;
use crate::guest::{Guest, PATIENCE, receive, send};
use crate::xterm::{Picture, Window, Xterm};

const WORDS: [&str; 10] =
    ["resource", "日本語", "e\u{301}", "ｶﾞｷﾞ", "🙂", "x", "\"quoted\"", "한국어", "{ }", "a-rather-long-word"];

fn query(writer: &str, cols: u16, rows: u16) -> TerminalQuery {
    TerminalQuery { writer: Some(writer.into()), cols, rows, ..TerminalQuery::default() }
}

/// What a viewer who comes now is sent, as a window.
async fn newcomer(guest: &Guest) -> Window {
    let mut socket =
        guest.agent.terminal(&TerminalQuery { watch: true, ..TerminalQuery::default() }).await.unwrap();
    let mut window = Window::new("newcomer");
    loop {
        match receive(&mut socket).await.unwrap() {
            Frame::Control(Control::FullScreen { .. }) => return window,
            frame => window.take(&frame),
        }
    }
}

/// A learner on a bad network, and a witness on a good one.
struct Lesson {
    seed: u64,
    guest: Guest,
    xterm: Xterm,
    learner: Client,
    witnessed: mpsc::UnboundedReceiver<Frame>,
    witness: Window,
    output_bytes: usize,
}

impl Lesson {
    async fn begin(seed: u64) -> Self {
        let guest = Guest::start().await;
        guest.run("type vim tmux less || { echo 'install vim, tmux and less'; exit 1; }").await;
        guest.write("root/.bashrc", "PS1='prompt> '\n");
        let mut socket = guest.agent.terminal(&query("witness", 80, 24)).await.unwrap();
        let (frames, witnessed) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            while receive(&mut socket).await.is_some_and(|frame| frames.send(frame).is_ok()) {}
        });
        let learner = Client::new(&guest, query("learner", 80, 24), Rng::with_seed(seed)).await;
        let witness = Window::new("witness");
        Self { seed, guest, xterm: Xterm::start(), learner, witnessed, witness, output_bytes: 0 }
    }

    /// Types, and waits until the true screen shows `text`, and the learner and a newcomer have that very screen.
    async fn step(&mut self, keys: &str, text: &str) -> Picture {
        self.learner.press(keys);
        let deadline = Instant::now() + PATIENCE;
        loop {
            self.learner.work(Duration::from_millis(60)).await;
            while let Ok(frame) = self.witnessed.try_recv() {
                self.witness.take(&frame);
                self.output_bytes += if let Frame::Stdout(output) = frame { output.len() } else { 0 };
            }
            let is_late = Instant::now() > deadline;
            if !self.learner.is_acknowledged() && !is_late {
                continue;
            }
            let truth = self.xterm.draw(&mut self.witness).await;
            let learners = self.xterm.draw(&mut self.learner.window).await;
            let newcomers = self.xterm.draw(&mut newcomer(&self.guest).await).await;
            if truth.shows(text) && learners == truth && newcomers == truth {
                assert_eq!(truth.answers, [""; 0], "a query reached a viewer");
                return truth;
            }
            let [learners, newcomers] = [learners, newcomers].map(|picture| picture.differences(&truth));
            assert!(
                !is_late,
                "seed {}, awaiting {text:?}: {truth:#?}
{learners:#?}
{newcomers:#?}",
                self.seed
            );
        }
    }
}

async fn work_on_a_bad_network(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let mut line = |number| {
        (0..random.usize(1..16)).fold(format!("{number}:"), |line, _| line + " " + WORDS[random.usize(..10)])
    };
    let lines: Vec<_> = (1..=40).map(&mut line).collect();
    let mut lesson = Lesson::begin(seed).await;
    lesson.step("", "prompt>").await;
    lesson.step("seq 100; printf '\\e[1;31m%s\\e[m\\n' red-$((1+1))\r", "red-2").await;

    lesson.step("vim --clean -n notes.yaml -c 'set paste'\r", "[New").await;
    for (index, part) in lines.chunks(10).enumerate() {
        let keys = format!("Go{}\x1b:echo 'part' {index}\r", part.join("\r"));
        let picture = lesson.step(&keys, &format!("part {index}")).await;
        assert!(picture.state.contains("\"screen\":\"alternate\""), "{picture:?}");
    }
    lesson.learner.resize(100, 30);
    lesson.step("ggdd:set number | vsplit | echo &columns &lines\r", " 1: ").await;
    lesson.step(":wqa\r", "red-2").await;
    assert_eq!(lesson.guest.read("root/notes.yaml").await, lines.join("\n") + "\n", "seed {seed}");

    let tmux = "tmux -u -S tmux.socket -f /dev/null new bash \\; set destroy-unattached \\; set mouse \\; split-window -h bash\r";
    lesson.step(tmux, "│").await;
    for number in 1..=3 {
        let keys = format!("echo 行-{number} >>log; cat notes.yaml; echo pane-$((0+{number}))\r");
        let picture = lesson.step(&keys, &format!("pane-{number}")).await;
        assert!(picture.state.contains("\"mouseEncoding\":\"SGR\""), "{picture:?}");
    }
    lesson.step("tmux kill-server\r", "exited]").await;
    assert_eq!(lesson.guest.read("root/log").await, "行-1\n行-2\n行-3\n", "seed {seed}");

    lesson
        .step(
            "seq -f 'line %g ...............................................................' 500 | less\r",
            "line 29 ",
        )
        .await;
    let before = lesson.output_bytes;
    let picture = lesson.step(&("Gg".repeat(70) + "200g"), "line 228 ").await;
    assert!(lesson.output_bytes - before > limits::SCROLLBACK_BYTES);
    assert!(picture.state.contains("\"applicationCursorKeysMode\":true"), "{picture:?}");
    lesson.step("\x1bOB", "line 229 ").await;
    lesson.step("q", "exited]").await;

    // Where a cut falls also depends on timing, so the lesson goes on until there has been one of each kind.
    for round in 1.. {
        lesson.step(&format!("echo round-$((0+{round}))\r"), &format!("round-{round}")).await;
        if lesson.learner.counts.has_each() {
            break;
        }
        assert!(round < 500, "seed {seed} tested too little: {:?}", lesson.learner.counts);
    }
}

/// `LABYARD_SEED` names another history.
#[tokio::test]
async fn files_and_screens_are_right_in_vim_tmux_and_less_wherever_the_connection_is_cut() {
    work_on_a_bad_network(std::env::var("LABYARD_SEED").map_or(1, |seed| seed.parse().unwrap())).await;
}

/// Any of what a program may write for `TERM=xterm-256color`, with characters on whose width Unicode has changed its mind.
fn random_output(random: &mut Rng) -> String {
    const TEXT: [&str; 12] = [
        "a",
        "word ",
        "lqqk",
        "a longer run of text",
        "語",
        "日本語",
        "e\u{301}",
        "ｶﾞ",
        "🙂",
        "🥲",
        "☰",
        "a\u{ad}\u{200d}",
    ];
    // xterm.js restores a cursor wrongly after scrolling, or after a shift of character set, so neither is asked of it.
    const CONTROLS: [&str; 23] = [
        "\x0f\x1b[?1049h",
        "\x0f\x1b[?1049h\x1b[?1049l",
        "\x1b7\x1b[H\x1b[1m語\x1b8",
        "\r",
        "\n",
        "\r\n",
        "\x08",
        "\t",
        "\x1bD",
        "\x1bE",
        "\x1bM",
        "\x1b(0",
        "\x1b(B",
        "\x1b)0",
        "\x0e",
        "\x0f",
        "\x1b=",
        "\x1b>",
        "\x1b[4h",
        "\x1b[4l",
        "\x1b[5 q",
        "\x1b[!p",
        "x\x1b[7b",
    ];
    const STYLES: [&str; 12] =
        ["", "0", "1", "2", "3;4", "7", "8;9", "22", "31", "104", "38;5;200", "48;2;1;2;3"];
    const MODES: [u16; 10] = [1, 7, 9, 25, 1000, 1002, 1003, 1004, 1006, 2004];
    match random.u8(..20) {
        0..7 => random.choice(TEXT).unwrap().into(),
        7..11 => random.choice(CONTROLS).unwrap().into(),
        11..13 => format!("\x1b[{}m", random.choice(STYLES).unwrap()),
        13 => format!("\x1b[?{}{}", random.choice(MODES).unwrap(), random.choice(['h', 'l']).unwrap()),
        14 => {
            format!("\x1b[{};{}{}", random.u8(..8), random.u8(..20), random.choice(['H', 'H', 'r']).unwrap())
        }
        15 => format!("\x1b[{}{}", random.u8(..3), random.choice(['J', 'K', 'K']).unwrap()),
        _ => format!(
            "\x1b[{}{}",
            random.u8(..9),
            random.choice(b"@ABCDEFGILMPSXZd").map(|&byte| char::from(byte)).unwrap()
        ),
    }
}

#[tokio::test]
async fn a_snapshot_gives_the_screen_and_modes_that_xterm_js_has_and_later_output_lands_right() {
    let (guest, mut xterm, mut witness) = (Guest::start().await, Xterm::start(), Window::new("witness"));
    guest.write("root/.bashrc", "stty raw -echo; printf '\\e]0;drawn\\a'; exec cat\n");
    let mut socket = guest.agent.terminal(&query("witness", 17, 6)).await.unwrap();
    let mut print = async |output: Option<&str>| {
        if let Some(output) = output {
            send(&mut socket, Frame::Stdin(format!("{output}\x1b]0;drawn\x07").into())).await;
        }
        let mut frames = Vec::new();
        while !matches!(frames.last(), Some(Frame::Stdout(output)) if output.ends_with(b"drawn\x07")) {
            frames.push(receive(&mut socket).await.unwrap());
        }
        frames
    };
    print(None).await.iter().for_each(|frame| witness.take(frame));

    let mut faults = Vec::new();
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let [before, after] =
            [40, 8].map(|parts| (0..parts).map(|_| random_output(&mut random)).collect::<String>());
        print(Some(&format!("\x1bc\x1b[?25h{before}"))).await.iter().for_each(|frame| witness.take(frame));
        let mut newcomer = newcomer(&guest).await;
        for later in ["", &after] {
            for frame in print(Some(later)).await {
                witness.take(&frame);
                newcomer.take(&frame);
            }
            // Alacritty also keeps, in its history, lines that were deleted from the top of the screen.
            let truth = Picture { history: Vec::new(), ..xterm.draw(&mut witness).await };
            let seen = Picture { history: Vec::new(), ..xterm.draw(&mut newcomer).await };
            if let Some(difference) = seen.differences(&truth).first() {
                faults.push(format!("seed {seed}: {before:?} and then {later:?} gave {difference}"));
                break;
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
