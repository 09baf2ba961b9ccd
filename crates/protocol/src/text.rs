//! Makes a guest's words safe to put in a terminal, a log or a status.

use std::iter::Peekable;
use std::str::Chars;

const ELLIPSIS: &str = "…";

/// Untrusted bytes as plain text of at most `max_bytes`, ending in `…` if they were cut.
///
/// Invalid UTF-8 becomes U+FFFD and a carriage return becomes a newline. Escape sequences, direction
/// overrides and every control character but newline and tab are dropped.
pub fn printable(untrusted: impl AsRef<[u8]>, max_bytes: usize) -> String {
    let decoded = String::from_utf8_lossy(untrusted.as_ref());
    let mut chars = decoded.chars().peekable();
    let mut text = String::new();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' => skip_escape(&mut chars),
            '\r' if chars.peek() == Some(&'\n') => {}
            '\r' | '\n' | '\u{2028}' | '\u{2029}' => text.push('\n'),
            '\t' => text.push(c),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {}
            _ if c.is_control() => {}
            _ => text.push(c),
        }
        if text.len() > max_bytes {
            let mark = if max_bytes < ELLIPSIS.len() { "" } else { ELLIPSIS };
            text.truncate(text.floor_char_boundary(max_bytes - mark.len()));
            return text + mark;
        }
    }
    text
}

/// Like [`printable`], with each run of white space as one space.
pub fn printable_line(untrusted: impl AsRef<[u8]>, max_bytes: usize) -> String {
    printable(untrusted, max_bytes).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The last `count` lines of `text`, without the white space at its end. It does not make them printable.
pub fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.trim_end().lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// Consumes what follows an ESC. An unfinished sequence never swallows more than its own line.
fn skip_escape(chars: &mut Peekable<Chars>) {
    match chars.peek() {
        Some('[') => {
            chars.next();
            while chars.next_if(|c| (' '..='?').contains(c)).is_some() {}
            chars.next_if(|c| ('@'..='~').contains(c));
        }
        Some(']' | 'P' | 'X' | '^' | '_') => while chars.next_if(|c| !c.is_control()).is_some() {},
        _ => {
            while chars.next_if(|c| (' '..='/').contains(c)).is_some() {}
            chars.next_if(|c| ('0'..='~').contains(c));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn keeps_the_words_and_drops_the_tricks() {
        let cases: [(&[u8], &str); 7] = [
            ("日本語\t$(x)\n".as_bytes(), "日本語\t$(x)\n"),
            (b"\x1b[1;31mred\x1b[0m\x1b(B", "red"),
            (b"a\x1b]0;title\x07b\x1b]52;c;eA==\x1b\\c", "abc"),
            (b"\x1b]never ends\nnext", "\nnext"),
            (b"wrong\rright\r\n", "wrong\nright\n"),
            (b"\xff\0\x08", "\u{fffd}"),
            ("a\u{202e}b\u{9b}".as_bytes(), "ab"),
        ];
        for (bytes, text) in cases {
            assert_eq!(printable(bytes, 100), text);
        }
    }

    #[test]
    fn cuts_between_characters_and_says_so() {
        assert_eq!(printable("日本語", 9), "日本語");
        assert_eq!(printable("日本語", 8), "日…");
        assert_eq!(printable_line(" a\n\tb ", 20), "a b");
    }

    #[test]
    fn blank_lines_at_the_end_are_not_among_the_last() {
        assert_eq!(last_lines("a\nb\r\nc\n\n", 2), "b\nc");
        assert_eq!(last_lines("a", 2), "a");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_bytes_give_bounded_stable_text(bytes: Vec<u8>, max in 0..200_usize) {
            let text = printable(&bytes, max);
            prop_assert!(text.len() <= max);
            prop_assert!(text.chars().all(|c| !c.is_control() || c == '\n' || c == '\t'));
            prop_assert_eq!(printable(&text, max), text);
        }
    }
}
