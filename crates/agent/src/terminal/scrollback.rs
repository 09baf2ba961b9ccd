//! The latest output, for connections that resume.
//!
//! A client counts the bytes of a snapshot like any others, so its offset is no position in the shell's output. Each
//! snapshot therefore begins an *epoch*, a range of offsets of its own, and an offset says whether all of it arrived.

use std::collections::VecDeque;

use bytes::Bytes;
use labyard_protocol::limits;

/// The low bits of an offset count bytes, and the others are its epoch.
const EPOCH_SHIFT: u32 = 40;
/// JavaScript counts exactly only up to 2^53.
const EPOCH_NUMBERS: u64 = 1 << (53 - EPOCH_SHIFT);
/// A client of an earlier epoch than these gets a new snapshot.
const KEPT_EPOCHS: usize = 64;

#[derive(Default)]
pub struct Scrollback {
    bytes: VecDeque<u8>,
    /// How much output there has been.
    end: u64,
    epochs: VecDeque<Epoch>,
    snapshots: u64,
}

struct Epoch {
    /// The client's offset once it has the whole snapshot.
    offset: u64,
    /// How much output the snapshot stands for.
    position: u64,
}

impl Epoch {
    fn has(&self, offset: u64) -> bool {
        self.offset >> EPOCH_SHIFT == offset >> EPOCH_SHIFT
    }
}

impl Scrollback {
    pub fn is_unused(&self) -> bool {
        self.end == 0
    }

    pub fn push(&mut self, data: &[u8]) {
        self.end += data.len() as u64;
        let kept = &data[data.len().saturating_sub(limits::SCROLLBACK_BYTES)..];
        self.bytes.drain(..(self.bytes.len() + kept.len()).saturating_sub(limits::SCROLLBACK_BYTES));
        self.bytes.extend(kept);
    }

    /// For when the output so far can no longer be drawn as it was meant.
    pub fn clear(&mut self) {
        self.bytes.clear();
    }

    /// All that a client at `offset` has missed, if that is known.
    pub fn since(&mut self, offset: u64) -> Option<Bytes> {
        let epoch = self.epochs.iter().find(|epoch| epoch.has(offset))?;
        let missed = self.end.checked_sub(epoch.position + offset.checked_sub(epoch.offset)?)?;
        let start = self.bytes.len().checked_sub(missed.try_into().ok()?)?;
        Some(Bytes::copy_from_slice(&self.bytes.make_contiguous()[start..]))
    }

    /// The offset for a client that is sent a snapshot of this length now.
    pub fn begin_epoch(&mut self, snapshot_bytes: usize) -> u64 {
        let start = (self.snapshots % EPOCH_NUMBERS) << EPOCH_SHIFT;
        self.snapshots += 1;
        self.epochs.truncate(KEPT_EPOCHS - 1);
        self.epochs.push_front(Epoch { offset: start + snapshot_bytes as u64, position: self.end });
        start
    }

    /// For when a client has been sent bytes that the others have not, so that its count is off.
    pub fn end_epoch(&mut self, offset: u64) {
        self.epochs.retain(|epoch| !epoch.has(offset));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_resumes_only_from_after_its_snapshot_and_within_what_is_kept() {
        let mut scrollback = Scrollback::default();
        let first = scrollback.begin_epoch(0);
        scrollback.push(b"abc");
        let second = scrollback.begin_epoch(100);
        scrollback.push(b"def");
        assert_eq!(scrollback.since(first + 1), Some("bcdef".into()));
        assert_eq!(scrollback.since(second + 101), Some("ef".into()));
        for unknown in [second, second + 99, second + 104, u64::MAX] {
            assert_eq!(scrollback.since(unknown), None, "{unknown}");
        }

        scrollback.push(&vec![0; limits::SCROLLBACK_BYTES - 1]);
        assert_eq!(scrollback.since(first + 4), None);
        assert_eq!(scrollback.since(first + 5).map(|missed| missed[0]), Some(b'f'));
        scrollback.end_epoch(first + 1);
        assert_eq!(scrollback.since(first + 5), None);
    }
}
