//! That the screen is the one which xterm.js draws is tested with xterm.js, in `tests/agent/screens.rs`.

use alacritty_terminal::index::Line;

use super::*;

fn screen() -> Screen {
    Screen::new(Size::nearest(20, 5))
}

#[test]
fn each_query_is_answered_once_and_shown_to_nobody_however_it_is_cut() {
    let cases = [
        ("\x1b[6n", "\x1b[1;3R"),
        ("\x1b[?6n", "\x1b[?1;3R"),
        ("\x1b[5n", "\x1b[0n"),
        ("\x1b[c", "\x1b[?1;2c"),
        ("\x1bZ", "\x1b[?1;2c"),
        ("\x1b[>c", "\x1b[>0;276;0c"),
        ("\x1b[?7$p\x1b[?2004$p\x1b[?777$p\x1b[4$p", "\x1b[?7;1$y\x1b[?2004;2$y\x1b[?777;0$y\x1b[4;2$y"),
        ("\x1b[18t", "\x1b[8;5;20t"),
        ("\x1b]11;?\x07", "\x1b]11;rgb:1010/1515/1c1c\x07"),
        ("\x1b]4;67;?;255;?\x1b\\", "\x1b]4;67;rgb:5f5f/8787/afaf\x1b\\\x1b]4;255;rgb:eeee/eeee/eeee\x1b\\"),
        ("\x1bP$qr\x1b\\", "\x1bP1$r1;5r\x1b\\"),
        ("\x1b[>q\x1b[?u\x1b[?4m\x1b[=c\x1b[21t\x1bP+q544e\x1b\\\x1b]52;c;?\x07\x1b_Ga=q\x1b\\\u{9b}", ""),
    ];
    for (query, answers) in cases {
        let output = format!("語{query}\x1b[1m語");
        for size in 1..=output.len() {
            let (mut screen, mut all) = (screen(), Output::default());
            for part in output.as_bytes().chunks(size).map(|part| screen.feed(part)) {
                all.shown += &part.shown;
                all.answers += &part.answers;
            }
            assert_eq!(
                all,
                Output { shown: "語\x1b[1m語".into(), answers: answers.into() },
                "{query:?} by {size}"
            );
        }
    }
}

#[test]
fn a_colour_that_a_program_has_set_is_reported_and_restored() {
    let mut screen = screen();
    assert_eq!(screen.feed(b"\x1b]11;#102030\x07\x1b]11;?\x07").answers, "\x1b]11;rgb:1010/2020/3030\x07");
    assert!(screen.snapshot().contains("\x1b]11;rgb:10/20/30\x07"));
}

#[test]
fn viewers_get_nothing_that_is_broken_or_without_bounds() {
    let endless = format!("a\x1b]0;{}\x07b", "x".repeat(200_000));
    let cases = [
        (&b"a\xffb\x1b[1\x18c\x1b[3\r1m"[..], "a\u{fffd}bc\r\x1b[31m".to_owned()),
        (b"\x1b]0;?\x07\x1b]8;;http://a/?b=?\x1b\\", "\x1b]0;?\x07\x1b]8;;http://a/?b=?\x1b\\".into()),
        (endless.as_bytes(), "ab".into()),
        (b"=\x1b[9999999999b", "=".repeat(501)),
        (b"\x1b[5;20H\x1b[1J", "\x1b[5;20H\x1b[2J".into()),
        (b"\x1b[9999999999L", "\x1b[500L".into()),
        (&["e", &"\u{301}".repeat(100)].concat().into_bytes(), ["e", &"\u{301}".repeat(8)].concat()),
    ];
    for (output, shown) in cases {
        assert_eq!(screen().feed(output).shown, shown);
    }
    assert_eq!(Size::nearest(u16::MAX, u16::MAX), Size { cols: 500, rows: 200 });
}

#[test]
fn a_panic_of_the_emulator_costs_only_what_was_on_the_screen() {
    let mut screen = screen();
    screen.feed(b"before");
    screen.emulator.term.grid_mut().cursor.point.line = Line(9999);
    assert_eq!(screen.feed(b"x\x1b[mafter").shown, "x\x1bc\x1b[mafter");
    let snapshot = screen.snapshot();
    assert!(snapshot.contains("after") && !snapshot.contains("before"), "{snapshot:?}");
}

#[test]
fn random_output_at_random_sizes_breaks_nothing() {
    const PARTS: [&str; 20] = [
        "a",
        "long line of text",
        "語",
        "日本語",
        "\u{301}",
        "🥲",
        "\r\n",
        "\x08",
        "\t",
        "\x1b7",
        "\x1b8",
        "\x1bM",
        "\x1b#8",
        "\x1b(0",
        "\x1b[!p",
        "\x1b]4;1;#fff",
        "\x07",
        "\x1bP$q",
        "\x1b[4h",
        "\x1b[44m",
    ];
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut screen = screen();
        for _ in 0..100 {
            let number = [0, 1, 2, 3, 7, 65535][random.usize(..6)];
            let output = match random.u8(..20) {
                // Called directly, so that a panic fails the test.
                0 => {
                    screen.size = Size::nearest(random.u16(1..30), random.u16(1..8));
                    screen.emulator.resize(screen.size);
                    continue;
                }
                1 => snapshot::paint(&mut screen.emulator),
                2 | 3 => format!(
                    "\x1b[?{}{}",
                    [6, 7, 47, 1048, 1049][random.usize(..5)],
                    ['h', 'l'][random.usize(..2)]
                ),
                4..10 => format!("\x1b[{number};{}{}", random.u8(..9), random.char('@'..='~')),
                _ => PARTS[random.usize(..PARTS.len())].into(),
            };
            assert!(!screen.feed(output.as_bytes()).shown.contains(FULL_RESET), "seed {seed}: {output:?}");
        }
    }
}
