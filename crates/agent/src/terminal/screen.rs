//! What a shell's terminal shows, worked out from its output. No I/O.
//!
//! Output is cut into [`tokens`]. Those that are [`queries`] are answered here and go no further. The rest go to the
//! [`emulator`] and to the viewers, who therefore get only valid UTF-8 and whole escape sequences.

mod cells;
mod emulator;
mod modes;
mod queries;
mod size;
mod snapshot;
#[cfg(test)]
mod tests;
mod tokens;

use std::panic::{AssertUnwindSafe, catch_unwind};

use self::emulator::Emulator;
pub use self::size::Size;
use self::tokens::{Token, Tokenizer};

const FULL_RESET: &str = "\x1bc";

pub struct Screen {
    size: Size,
    tokenizer: Tokenizer,
    emulator: Emulator,
}

#[derive(Debug, Default, PartialEq)]
pub struct Output {
    /// For the viewers.
    pub shown: String,
    /// For the program that asked.
    pub answers: String,
}

impl Screen {
    pub fn new(size: Size) -> Self {
        Self { size, tokenizer: Tokenizer::default(), emulator: Emulator::new(size) }
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Output {
        let mut output = Output::default();
        self.tokenizer.feed(bytes, &mut |token| {
            let outcome = survive(&mut self.emulator, self.size, |emulator| match token {
                Token::Text(text) => emulator.write(text, &mut output.shown),
                Token::Sequence(sequence) => match queries::answer(emulator, &sequence) {
                    Some(answer) => output.answers += &answer,
                    None => emulator.apply(&sequence, &mut output.shown),
                },
            });
            if outcome.is_none() {
                // The viewers start again from a blank screen too.
                output.shown += FULL_RESET;
            }
        });
        output
    }

    pub fn resize(&mut self, size: Size) {
        self.size = size;
        survive(&mut self.emulator, size, |emulator| emulator.resize(size));
    }

    /// The output that brings a terminal of this size to this screen, whatever it showed before.
    pub fn snapshot(&mut self) -> String {
        FULL_RESET.to_owned() + &survive(&mut self.emulator, self.size, snapshot::paint).unwrap_or_default()
    }

    pub fn is_full_screen(&self) -> bool {
        self.emulator.is_full_screen()
    }

    /// Whether a line editor has been at work, which is how a shell's prompt can be told from other output.
    pub fn has_shown_prompt(&self) -> bool {
        self.emulator.modes.was_used(modes::BRACKETED_PASTE)
    }
}

/// Any program can write to a terminal, so a panic of the emulator costs the screen's contents and nothing more.
fn survive<T>(emulator: &mut Emulator, size: Size, work: impl FnOnce(&mut Emulator) -> T) -> Option<T> {
    let outcome = catch_unwind(AssertUnwindSafe(|| work(emulator))).ok();
    if outcome.is_none() {
        *emulator = Emulator::new(size);
    }
    outcome
}
