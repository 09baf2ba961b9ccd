//! The messages of terminals and commands, and the cleaning of what a guest prints.

use bytes::Bytes;
use labyard_protocol::{Encoded, Frame, printable};

pub fn check(input: &[u8]) {
    let message = Bytes::copy_from_slice(input);
    match Frame::from_binary(&message) {
        Some(frame) => assert_eq!(frame.encode(), Encoded::Binary(message)),
        None => assert!(input.first().is_none_or(|&stream| stream > 2)),
    }

    if let Some(frame) = str::from_utf8(input).ok().and_then(Frame::from_text) {
        let read_back = match frame.encode() {
            Encoded::Text(text) => Frame::from_text(&text),
            Encoded::Binary(_) => None,
        };
        assert_eq!(read_back, Some(frame));
    }

    let shown = printable(input, usize::MAX);
    assert!(!shown.contains(|c: char| c.is_control() && c != '\n' && c != '\t'), "{shown:?}");
    assert!(printable(input, 16).len() <= 16);
}
