//! The keys that are for this command, and not for the shell.

/// Watches the keys for ssh's way to leave: `~.` at the start of a line. `~~` types one `~` there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Escape {
    LineStart,
    Tilde,
    MidLine,
}

impl Escape {
    /// Gives the keys to send, or nothing if the user has asked to leave.
    pub fn filter(&mut self, keys: &[u8]) -> Option<Vec<u8>> {
        let mut passed = Vec::with_capacity(keys.len());
        for &key in keys {
            match (*self, key) {
                (Self::LineStart, b'~') => {
                    *self = Self::Tilde;
                    continue;
                }
                (Self::Tilde, b'.') => return None,
                (Self::Tilde, _) if key != b'~' => passed.extend([b'~', key]),
                _ => passed.push(key),
            }
            *self = if matches!(key, b'\r' | b'\n') { Self::LineStart } else { Self::MidLine };
        }
        Some(passed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tilde_dot_at_the_start_of_a_line_leaves() {
        let mut escape = Escape::LineStart;
        assert_eq!(escape.filter(b"~/run a~.\r~~.\r~").unwrap(), b"~/run a~.\r~.\r");
        assert_eq!(escape.filter(b"."), None);
    }
}
