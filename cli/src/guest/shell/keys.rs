//! What has been typed and is not yet known to have reached the shell, so that it arrives once and in order. No I/O.

use bytes::Bytes;

/// One message of input. A longer paste is split.
const MESSAGE_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Keys {
    held: Vec<u8>,
    /// The agent's count of what came before `held`.
    acknowledged: u64,
    /// How much of `held` has gone out on this connection.
    sent: usize,
    /// It is known where the shell's input has got to on this connection, so more may be sent.
    is_open: bool,
    has_ack: bool,
    /// It acknowledges nothing, so nothing can be sent again.
    is_agent_old: bool,
}

/// The shell that a connection has reached.
#[derive(Clone, Copy, PartialEq)]
pub enum Reached {
    First,
    Same,
    Another,
}

impl Keys {
    pub fn push(&mut self, keys: &[u8]) {
        self.held.extend(keys);
    }

    pub fn next_message(&mut self) -> Option<Bytes> {
        let unsent = self.held[self.sent..].chunks(MESSAGE_BYTES).next().filter(|_| self.is_open);
        let message = Bytes::copy_from_slice(unsent?);
        self.sent += message.len();
        if self.is_agent_old {
            self.held.drain(..std::mem::take(&mut self.sent));
        }
        Some(message)
    }

    pub fn is_agent_old(&self) -> bool {
        self.is_agent_old
    }

    /// Whether the agent on this connection acknowledges input.
    pub fn has_ack(&self) -> bool {
        self.has_ack
    }

    pub fn on_attached(&mut self, reached: Reached) {
        match reached {
            Reached::First => self.is_open = true,
            Reached::Same if !self.is_agent_old => {}
            Reached::Same | Reached::Another => self.start_over(0),
        }
    }

    pub fn on_ack(&mut self, received: u64) {
        (self.has_ack, self.is_agent_old) = (true, false);
        match received.checked_sub(self.acknowledged).filter(|&taken| taken <= self.held.len() as u64) {
            Some(taken) => {
                self.held.drain(..taken as usize);
                self.sent = self.sent.saturating_sub(taken as usize);
                (self.acknowledged, self.is_open) = (received, true);
            }
            // The agent has forgotten this writer, so nobody knows what arrived.
            None => self.start_over(received),
        }
    }

    /// An agent that acknowledges does so before its first output.
    pub fn on_output(&mut self) {
        self.is_agent_old = !self.has_ack;
        if !self.is_open {
            self.start_over(0);
        }
    }

    pub fn on_disconnect(&mut self) {
        (self.sent, self.is_open, self.has_ack) = (0, false, false);
    }

    fn start_over(&mut self, acknowledged: u64) {
        self.held.clear();
        (self.acknowledged, self.sent, self.is_open) = (acknowledged, 0, true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `rm keep.txt` has been sent, and `.bak` was typed after the connection dropped.
    fn interrupted(greet: impl Fn(&mut Keys)) -> Keys {
        let mut keys = Keys::default();
        keys.push(b"rm keep.txt");
        assert_eq!(keys.next_message(), None);
        keys.on_attached(Reached::First);
        greet(&mut keys);
        keys.on_output();
        assert_eq!(keys.next_message().unwrap(), "rm keep.txt");
        keys.on_disconnect();
        keys.push(b".bak");
        keys
    }

    #[test]
    fn what_the_same_shell_has_not_taken_is_sent_again() {
        let mut keys = interrupted(|keys| keys.on_ack(0));
        keys.on_attached(Reached::Same);
        assert_eq!(keys.next_message(), None);
        keys.on_ack(7);
        assert_eq!(keys.next_message().unwrap(), ".txt.bak");
        assert_eq!(keys.next_message(), None);
    }

    #[test]
    fn nothing_is_sent_again_to_another_shell_or_to_an_old_agent() {
        let cases =
            [(interrupted(|keys| keys.on_ack(0)), Reached::Another), (interrupted(|_| {}), Reached::Same)];
        for (mut keys, reached) in cases {
            keys.on_attached(reached);
            keys.push(b"ls");
            assert_eq!(keys.next_message().unwrap(), "ls");
        }
    }
}
