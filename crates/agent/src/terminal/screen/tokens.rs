//! Cuts output into text and whole escape sequences, wherever its reads happened to end.
//!
//! The emulator's parser cannot do this: it does not say whether it is inside a sequence, and it keeps a string of any length.

/// A longer sequence is dropped. Those that set the clipboard are the longest in common use.
const SEQUENCE_BYTES: usize = 128 << 10;
/// Terminals read no more parameters than this.
const PARAMETERS: usize = 32;
const ESC: char = '\x1b';

pub enum Token<'a> {
    /// Characters and single controls, such as a line feed.
    Text(&'a str),
    Sequence(Sequence<'a>),
}

pub struct Sequence<'a> {
    pub raw: &'a str,
    pub kind: Kind<'a>,
}

pub enum Kind<'a> {
    /// What follows the ESC.
    Escape(&'a str),
    Csi(Csi<'a>),
    Osc {
        body: &'a str,
        terminator: &'a str,
    },
    Dcs(&'a str),
    /// An APC, PM or SOS string.
    Message,
}

/// In `ESC [ ? 25 $ p`, the prefix is `?` and the action `$p`.
pub struct Csi<'a> {
    pub prefix: &'a str,
    pub action: &'a str,
    numbers: &'a str,
}

impl<'a> Sequence<'a> {
    /// `raw` is one whole sequence.
    pub fn new(raw: &'a str) -> Self {
        let string = || {
            let terminator = if raw.ends_with('\x07') { "\x07" } else { "\x1b\\" };
            (raw[2..].strip_suffix(terminator).unwrap_or_default(), terminator)
        };
        let kind = match raw.as_bytes()[1] {
            b'[' => Kind::Csi(Csi::new(&raw[2..])),
            b']' => {
                let (body, terminator) = string();
                Kind::Osc { body, terminator }
            }
            b'P' => Kind::Dcs(string().0),
            b'X' | b'^' | b'_' => Kind::Message,
            _ => Kind::Escape(&raw[1..]),
        };
        Self { raw, kind }
    }
}

impl<'a> Csi<'a> {
    fn new(body: &'a str) -> Self {
        let (prefix, rest) = body.split_at(body.starts_with(['<', '=', '>', '?']).into());
        let (numbers, action) =
            rest.split_at(rest.bytes().take_while(|byte| matches!(byte, b'0'..=b';')).count());
        Self { prefix, action, numbers }
    }

    /// One that is left out is 0.
    pub fn parameters(&self) -> impl Iterator<Item = u16> {
        self.numbers.split(';').take(PARAMETERS).map(|number| {
            let digits = number.bytes().take_while(u8::is_ascii_digit);
            digits.fold(0_u16, |value, digit| value.saturating_mul(10).saturating_add((digit - b'0').into()))
        })
    }

    pub fn parameter(&self, index: usize) -> u16 {
        self.parameters().nth(index).unwrap_or(0)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Ground,
    Escape,
    Intermediate,
    Csi,
    String,
    /// After an ESC in a string, which may be its terminator.
    StringEscape,
}

#[derive(Default)]
pub struct Tokenizer {
    state: State,
    sequence: String,
    /// The first bytes of a character.
    undecoded: Vec<u8>,
}

impl Tokenizer {
    pub fn feed(&mut self, bytes: &[u8], emit: &mut impl FnMut(Token)) {
        let mut bytes = [&self.undecoded, bytes].concat();
        let tail = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_unfinished = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let whole = bytes.len() - if is_unfinished { tail.len() } else { 0 };
        self.undecoded = bytes.split_off(whole);

        let decoded = String::from_utf8_lossy(&bytes);
        let mut rest = decoded.chars();
        loop {
            if self.state == State::Ground {
                let (text, tail) =
                    rest.as_str().split_at(rest.as_str().find(ESC).unwrap_or(rest.as_str().len()));
                if !text.is_empty() {
                    emit(Token::Text(text));
                }
                rest = tail.chars();
            }
            let Some(next) = rest.next() else { return };
            self.step(next, emit);
        }
    }

    fn step(&mut self, next: char, emit: &mut impl FnMut(Token)) {
        match (self.state, next) {
            (State::String, ESC) => self.state = State::StringEscape,
            (State::StringEscape, '\\') => {
                self.push(ESC, State::String);
                self.finish(next, emit);
            }
            (State::StringEscape, _) => {
                self.begin();
                self.step(next, emit);
            }
            (_, ESC) => self.begin(),
            (_, '\x18' | '\x1a') => self.state = State::Ground,
            (State::String, '\x07') if self.sequence.starts_with("\x1b]") => self.finish(next, emit),
            (State::String, _) if !next.is_control() => self.push(next, State::String),
            (State::String, _) | (_, '\x7f') => {}
            // A control inside a sequence takes effect at once.
            (_, '\0'..='\x1f') => emit(Token::Text(next.encode_utf8(&mut [0; 4]))),
            (State::Escape, '[') | (State::Csi, ' '..='?') => self.push(next, State::Csi),
            (State::Escape, ']' | 'P' | 'X' | '^' | '_') => self.push(next, State::String),
            (_, ' '..='/') => self.push(next, State::Intermediate),
            (_, '0'..='~') => self.finish(next, emit),
            _ => {
                self.state = State::Ground;
                emit(Token::Text(next.encode_utf8(&mut [0; 4])));
            }
        }
    }

    fn begin(&mut self) {
        self.sequence.clear();
        self.push(ESC, State::Escape);
    }

    fn push(&mut self, next: char, state: State) {
        self.state = state;
        if self.sequence.len() <= SEQUENCE_BYTES {
            self.sequence.push(next);
        }
    }

    fn finish(&mut self, last: char, emit: &mut impl FnMut(Token)) {
        self.push(last, State::Ground);
        if self.sequence.len() <= SEQUENCE_BYTES {
            emit(Token::Sequence(Sequence::new(&self.sequence)));
        }
    }
}
