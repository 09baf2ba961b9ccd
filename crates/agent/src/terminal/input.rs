//! What has been typed and is not yet in the terminal. No I/O.
//!
//! The kernel holds only a few kilobytes for a program that is not reading. If the rest waited in the connection,
//! pings and Ctrl-C would wait behind it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use nix::sys::termios::{LocalFlags, SpecialCharacterIndices as Key, Termios};

const QUEUE_BYTES: usize = 1 << 20;
/// What a terminal takes in one write.
const WRITE_BYTES: usize = 4 << 10;
/// Input that follows discarded input within this time is taken for more of the same paste.
const PASTE_GAP: Duration = Duration::from_secs(2);
pub const CTRL_C: u8 = 3;

#[derive(Default)]
pub struct Input {
    queue: VecDeque<u8>,
    last_key: Option<u8>,
    /// When input was last discarded.
    discarded: Option<Instant>,
}

impl Input {
    /// Takes as much as there is room for, and says how much that was.
    pub fn push(&mut self, keys: &[u8], now: Instant) -> usize {
        // Ctrl-C by itself was typed, whatever the terminal makes of it.
        self.discarded =
            self.discarded.filter(|&last| now < last + PASTE_GAP && keys != [CTRL_C]).map(|_| now);
        if self.discarded.is_some() {
            return keys.len();
        }
        let taken = &keys[..keys.len().min(QUEUE_BYTES - self.queue.len())];
        self.queue.extend(taken);
        self.last_key = taken.last().copied().or(self.last_key);
        taken.len()
    }

    /// A program that asks and asks, and never reads, gets no more answers.
    pub fn answer(&mut self, answers: &str) {
        if self.queue.len() + answers.len() <= QUEUE_BYTES {
            self.queue.extend(answers.as_bytes());
        }
    }

    /// What to write next. It ends at a Ctrl-C, unless that is in the middle of a long paste.
    pub fn next(&self) -> Vec<u8> {
        let keys = self.queue.iter().take(WRITE_BYTES).copied();
        let interrupt = keys.clone().position(|key| key == CTRL_C);
        let typed = interrupt.filter(|&position| position == 0 || self.queue.len() <= WRITE_BYTES);
        keys.take(typed.map_or(WRITE_BYTES, |position| position + 1)).collect()
    }

    pub fn consume(&mut self, bytes: usize) {
        self.queue.drain(..bytes.min(self.queue.len()));
        if self.queue.is_empty() {
            self.queue.shrink_to(WRITE_BYTES);
        }
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// Drops all of a paste, also what is still to come, since a part of one could do anything.
    pub fn discard_paste(&mut self, now: Instant) {
        *self = Self { discarded: Some(now), ..Self::default() };
    }

    /// Where the first key is that sends a signal, for which the terminal would throw away the input before it.
    pub fn find_signal(&self, keys: &[u8], settings: &Termios) -> Option<usize> {
        if !settings.local_flags.contains(LocalFlags::ISIG)
            || settings.local_flags.contains(LocalFlags::NOFLSH)
        {
            return None;
        }
        let key = |index: Key| Some(settings.control_chars[index as usize]).filter(|&key| key != 0);
        let signals = [Key::VINTR, Key::VQUIT, Key::VSUSP].map(key);
        let before = std::iter::once(self.last_key).chain(keys.iter().copied().map(Some));
        let is_quoted = |before: Option<u8>| before.is_some() && before == key(Key::VLNEXT);
        keys.iter().zip(before).position(|(&key, before)| signals.contains(&Some(key)) && !is_quoted(before))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_of_a_discarded_paste_is_dropped_until_a_pause_or_ctrl_c() {
        let start = Instant::now();
        let after_discarding = |messages: &[(u64, &[u8])]| {
            let mut input = Input::default();
            input.push(b"first", start);
            input.discard_paste(start);
            for (second, keys) in messages {
                assert_eq!(input.push(keys, start + Duration::from_secs(*second)), keys.len());
            }
            Vec::from(input.queue)
        };
        assert_eq!(after_discarding(&[(1, b"a"), (2, b"b\x03"), (3, b"c"), (5, b"ls")]), b"ls");
        assert_eq!(after_discarding(&[(1, b"a"), (1, b"\x03"), (1, b"ls")]), b"\x03ls");
    }
}
