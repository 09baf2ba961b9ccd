//! Text for people. Whatever a user or a guest wrote may hold terminal escapes, so it is cleaned here.

use std::time::Duration;

/// Makes text safe for a terminal.
pub fn block(text: impl AsRef<[u8]>) -> String {
    labyard_protocol::printable(text, usize::MAX)
}

/// Like [`block`], on one line, so that the text cannot pass for another row or message.
pub fn line(text: &str) -> String {
    block(text).trim_end().replace(['\n', '\t'], " ")
}

/// Like [`block`], with every line moved right by `columns`.
pub fn indent(text: &str, columns: usize) -> String {
    let lines: Vec<_> = block(text).trim_end().lines().map(|line| format!("{:columns$}{line}", "")).collect();
    lines.join("\n")
}

/// One word for a POSIX shell, in which `value` stays text. A path need not be UTF-8.
pub fn shell_quote(value: &[u8]) -> Vec<u8> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/:._-".contains(byte);
    let quote: &[u8] = if !value.is_empty() && value.iter().all(is_plain) { b"" } else { b"'" };
    let value = value.split(|byte| *byte == b'\'').collect::<Vec<_>>().join(&br"'\''"[..]);
    [quote, &value, quote].concat()
}

/// [`shell_quote`] for text.
pub fn shell_word(value: &str) -> String {
    String::from_utf8_lossy(&shell_quote(value.as_bytes())).into_owned()
}

/// A duration in its two largest units.
pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ 3600..86_400 => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d{}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

/// A number and its noun: `1 step`, `2 steps`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_cannot_forge_another() {
        assert_eq!(line("alice\nbob\r\x1b[2JReady\n"), "alice bob Ready");
    }

    #[test]
    fn durations_keep_two_units() {
        let shown = [1, 59, 61, 3_725, 90_000].map(|seconds| duration(Duration::from_secs(seconds)));
        assert_eq!(shown, ["1.0s", "59s", "1m01s", "1h02m", "1d1h"]);
    }
}
