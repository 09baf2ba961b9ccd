//! The markers that follow code, such as `{{exec}}`, with the slips that authors make in them.

use crate::import::hosts::Host;
use crate::import::notes::{Kind, Notes};
use crate::import::text::group;
use crate::source::Place;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Action {
    /// What any code offers in a lab.
    #[default]
    Copy,
    NoCopy,
    Run(Host),
    Interrupt(Host),
}

pub(super) struct Marker<'a> {
    /// As it was written, with any space before it.
    pub text: &'a str,
    verb: String,
    options: &'a str,
}

impl<'a> Marker<'a> {
    /// The marker that `text` begins with. Other double braces, such as a template's, are content.
    pub fn starting(text: &'a str) -> Option<Self> {
        let found = pattern!(
            r"^[ \t]*(?<open>\{{0,3}) *(?<verb>[A-Za-z]*)(?<options>(?: +[A-Za-z0-9-]+)*) *(?:\}\}?\}?|(?m:$))"
        )
        .captures(text)?;
        let verb = group(&found, "verb").to_lowercase();
        let marker = Self { text: found.get(0)?.as_str(), verb, options: group(&found, "options") };
        let is_known = match marker.verb.as_str() {
            "" => marker.text == "{{}}",
            _ if group(&found, "open").is_empty() && !marker.text.ends_with("}}") => false,
            "open" | "fmt" => group(&found, "open").len() > 1,
            _ => marker.is_run() || marker.is_copy(),
        };
        is_known.then_some(marker)
    }

    fn is_run(&self) -> bool {
        self.is_spelt_from("execute", 3..=8) && self.verb.contains('x')
    }

    fn is_copy(&self) -> bool {
        self.is_spelt_from("copye", 3..=5) && self.verb.contains('c') && self.verb.contains('p')
    }

    fn is_spelt_from(&self, letters: &str, length: std::ops::RangeInclusive<usize>) -> bool {
        length.contains(&self.verb.len()) && self.verb.chars().all(|letter| letters.contains(letter))
    }

    /// Decides what the marker becomes, and says so.
    pub fn action(&self, is_inline: bool, place: &Place, notes: &mut Notes) -> Action {
        let options = self.options.to_lowercase();
        let (action, kind, outcome) = match self.verb.as_str() {
            _ if self.is_run() && pattern!(r"\b(?:host0?[3-9]|node0?[2-9])\b").is_match(&options) => (
                Action::Copy,
                Kind::LeftOut,
                "has no button to run it, since an imported lab has two hosts at most",
            ),
            _ if self.is_run() && (options.contains("ctrl-seq") || options.contains("no-newline")) => {
                (Action::Copy, Kind::Changed, "is dropped: the learner presses these keys")
            }
            _ if self.is_run() => {
                let host = options.split(' ').find_map(Host::named).unwrap_or(Host::First);
                let action =
                    if options.contains("interrupt") { Action::Interrupt(host) } else { Action::Run(host) };
                let outcome = match (pattern!(r"\bt[2-9]\b").is_match(&options), action) {
                    (true, _) => "became a `run` fence, which uses the terminal that the learner has chosen",
                    (false, Action::Interrupt(_)) => "became a `run interrupt` fence",
                    (false, _) => "became a `run` fence",
                };
                (action, Kind::Changed, outcome)
            }
            _ if is_inline && (self.verb.is_empty() || self.is_copy()) => {
                (Action::Copy, Kind::Changed, "is dropped: inline code is copied like any other text")
            }
            "" => (Action::NoCopy, Kind::Changed, "became a `nocopy` fence"),
            "open" => (Action::Copy, Kind::Changed, "is dropped: the learner opens the file in the editor"),
            _ if self.is_copy() => (Action::Copy, Kind::Changed, "is dropped: any fence can be copied"),
            _ => (Action::Copy, Kind::Warning, "is no action, and is dropped"),
        };
        notes.add(kind, place, format!("{} {outcome}", self.text.trim()));
        action
    }
}
