//! Chooses what a learner might copy from a check's message into a file.

use std::collections::VecDeque;

use labyard_protocol::Verdict;

use crate::lab::test::judge;

/// What a learner writes to make the check say what it wants.
pub const GUESS: &str = "no idea";

/// Each costs a run of the check.
const MOST_TRIES: usize = 14;
const MOST_MESSAGES: usize = 5;
/// What follows one of these is often the very text that is wanted.
const LEADS: [&str; 9] =
    [" hold ", " contain ", " say ", " read ", " print ", " be ", " line ", " text ", " is "];

/// The texts to try in one file. A message that asks for something new is followed up first.
#[derive(Default)]
pub struct Pastes {
    waiting: VecDeque<String>,
    tried: Vec<String>,
    asked: Vec<String>,
}

impl Pastes {
    /// Takes in what the check said of the last text, or before the first one, of no file or of [`GUESS`].
    pub fn heard(&mut self, verdict: &Verdict) {
        let Verdict::NotYet { expected, found } = verdict else { return };
        if self.asked.len() == MOST_MESSAGES || self.asked.iter().any(|asked| asked == expected) {
            return;
        }
        self.asked.push(expected.to_owned());
        let texts = match self.tried.last() {
            // The check library's words for a missing file say nothing of its content.
            None if expected.strip_prefix("the file /").is_some_and(|path| !path.contains(' ')) => {
                vec![judge::reason(expected, found)]
            }
            None => {
                let found_parts = parts(found).into_iter().filter(|part| !part.contains(GUESS));
                let all =
                    [judge::reason(expected, found)].into_iter().chain(parts(expected)).chain(found_parts);
                all.collect()
            }
            // The last text may have met one demand of several.
            Some(last) => {
                let likeliest = parts(expected).into_iter().take(2);
                likeliest.flat_map(|part| [format!("{last}\n{part}"), part]).collect::<Vec<_>>()
            }
        };
        texts.into_iter().rev().for_each(|text| self.waiting.push_front(text));
    }

    pub fn next(&mut self) -> Option<String> {
        let text = std::iter::from_fn(|| self.waiting.pop_front()).find(|text| !self.tried.contains(text))?;
        self.tried.push(text.clone());
        (self.tried.len() <= MOST_TRIES).then_some(text)
    }
}

/// The likeliest first: what follows a colon, what is quoted, the whole, what follows a verb or comes before " in /",
/// and numbers.
fn parts(text: &str) -> Vec<String> {
    let after_colon = [":\n", ": "].into_iter().filter_map(|colon| Some(text.split_once(colon)?.1)).take(1);
    let quoted = ['`', '"', '\'']
        .into_iter()
        .flat_map(|quote| text.split(quote).skip(1).step_by(2).take(text.matches(quote).count() / 2));
    let subject = text.split_once(" in /").map_or(text, |(subject, _)| subject);
    let after_verb = LEADS.iter().filter_map(|lead| Some(subject.split_once(lead)?.1));
    let numbers = text.split([' ', '\n', ',']).filter(|word| word.chars().all(|c| c.is_ascii_digit()));
    let mut parts: Vec<String> = Vec::new();
    for part in after_colon
        .chain(quoted)
        .chain([text])
        .chain(after_verb)
        .chain([subject])
        .chain(numbers)
        .map(str::trim)
    {
        if !part.is_empty() && parts.iter().all(|other| other != part) {
            parts.push(part.to_owned());
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The text that gets past a check, which gives what it expected if it refuses.
    fn beats(check: impl Fn(&str) -> Option<String>) -> Option<String> {
        let (mut pastes, mut text) = (Pastes::default(), GUESS.to_owned());
        while let Some(expected) = check(&text) {
            pastes.heard(&Verdict::NotYet { expected, found: text });
            text = pastes.next()?;
        }
        Some(text)
    }

    #[test]
    fn an_answer_is_found_wherever_a_message_gives_it_away() {
        for (expected, answer) in [
            ("/root/x to hold just:\na 1\nb 2", "a 1\nb 2"),
            ("/root/x to hold just: a: 1", "a: 1"),
            ("the line `port 80` in /etc/x", "port 80"),
            ("/root/x to contain port=80", "port=80"),
            ("port=80 in /root/x", "port=80"),
            ("a count of 42 files", "42"),
            ("blue", "blue"),
        ] {
            assert_eq!(beats(|text| (text != answer).then(|| expected.to_owned())).as_deref(), Some(answer));
        }
    }

    #[test]
    fn demands_that_come_one_at_a_time_are_met_one_at_a_time() {
        let check = |text: &str| {
            ["red", "green", "blue"]
                .iter()
                .find(|word| !text.contains(**word))
                .map(|word| format!("a {word} one"))
        };
        assert!(beats(check).is_some());
    }

    #[test]
    fn a_check_that_always_wants_something_else_is_given_up_on() {
        assert_eq!(beats(|text| Some(format!("`{}` and `more`", text.len()))), None);
    }
}
