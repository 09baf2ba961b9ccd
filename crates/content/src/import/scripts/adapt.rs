//! Decides, statement by statement, what becomes of one script.

use std::collections::BTreeMap;
use std::ops::Range;

use regex::Captures;

use super::role::{self, Role};
use super::split::{Statement, statements};
use crate::import::assets::Assets;
use crate::import::notes::Notes;
use crate::import::text::{Text, one_line, shorten};

pub(in crate::import) struct Context<'a> {
    pub is_foreground: bool,
    pub is_intro: bool,
    /// All of the scenario's text, which may use a variable or a function of the script.
    pub words: &'a str,
    pub assets: &'a Assets,
    /// The page's scripts that run before this one.
    pub earlier: &'a str,
    /// One of those is still running when this one starts.
    pub follows_detached: bool,
}

#[derive(Default)]
pub(in crate::import) struct Adapted {
    /// None if nothing is left for a setup to do.
    pub work: Option<String>,
    pub shell: Vec<String>,
    pub typed: Vec<String>,
    /// The setup does not wait for the work.
    pub is_detached: bool,
}

/// What becomes of a statement that waits.
#[derive(Clone, Copy, PartialEq)]
enum Waiting {
    Dropped,
    Kept,
    /// It may be waiting for the learner, who comes only after the setup.
    Detaches,
}

pub(in crate::import) fn script(script: &Text, context: &Context<'_>, notes: &mut Notes) -> Adapted {
    let source = script.content.as_str();
    let statements = statements(source);
    let resolved = resolve(&statements, source);
    let roles: Vec<_> = statements
        .iter()
        .zip(&resolved)
        .map(|(statement, text)| context.role(statement, source, text))
        .collect();
    let mut adapted = if context.is_foreground {
        for_learner(script, &statements, &roles, context, notes)
    } else {
        Adapted::default()
    };
    let first_work = roles.iter().position(|role| matches!(role, Role::Work | Role::Endless));
    let waiting = |(index, (role, text)): (usize, (&Role, &String))| {
        context.waiting(*role, text, first_work.is_some_and(|first| first < index))
    };
    let waits: Vec<_> = roles.iter().zip(&resolved).enumerate().map(waiting).collect();
    let has_work = statements.iter().zip(&roles).any(|(statement, role)| match role {
        Role::Work | Role::Endless => true,
        Role::Define => statement.text(source).contains("$(") && !context.is_foreground,
        Role::State | Role::Interactive => !context.is_foreground,
        Role::Wait | Role::Sleep | Role::Print | Role::Tidy => false,
    });
    if !has_work && !waits.contains(&Some(Waiting::Kept)) {
        return adapted;
    }

    let mut edits = Vec::new();
    for ((statement, role), &wait) in statements.iter().zip(&roles).zip(&waits) {
        let (place, range) = (script.place(statement.range.start), statement.range.clone());
        match role {
            _ if wait == Some(Waiting::Detaches) => {
                notes.changed(
                    &place,
                    "this may wait for the learner, so the lab does not wait for the script",
                );
                adapted.is_detached = true;
            }
            _ if wait == Some(Waiting::Kept) => {
                notes.changed(&place, "the setup waits here, and fails if that takes too long; no learner can act before it ends");
            }
            Role::Work if role::holds_endless(statement.text(source)) => {
                notes.warn(
                    &place,
                    "a command in here seems never to end, which would fail the setup; put `&` after it",
                );
            }
            Role::Wait => {
                notes.changed(&place, "a wait is dropped: files are copied first, and scripts run in order");
                edits.push((whole(range, source), ""));
            }
            Role::Tidy => {
                notes.changed(
                    &place,
                    format!("`{}` is dropped: no learner sees a setup", brief(statement.text(source))),
                );
                edits.push((whole(range, source), ""));
            }
            Role::Interactive if context.is_foreground => edits.push((whole(range, source), "")),
            Role::Endless => {
                notes.changed(&place, "this never ends, so it now runs in the background");
                edits.push((range.end..range.end + separator(&source[range.end..]).trim_end().len(), " &"));
            }
            _ => {
                // Without a terminal it fails, and what follows it after `&&` would not run.
                for (_, command) in
                    statement.commands(source).into_iter().filter(|(_, command)| *command == "clear")
                {
                    notes.changed(&place, "`clear` became `true`: no learner sees a setup");
                    let start = command.as_ptr().addr() - source.as_ptr().addr();
                    edits.push((start..start + command.len(), "true"));
                }
            }
        }
    }
    let mut work = source.to_owned();
    for (range, replacement) in edits.into_iter().rev() {
        work.replace_range(range, replacement);
    }
    let work = pattern!(r"^\s*#![^\n]*").replace(&work, "");
    let work = work.trim().trim_end_matches('\\');
    adapted.work = Some(if adapted.is_detached { format!("(\n{work}\n) &") } else { work.to_owned() });
    adapted
}

impl Context<'_> {
    /// None for a statement that does not wait. One that `follows_work` is taken to wait for that work.
    fn waiting(&self, role: Role, text: &str, follows_work: bool) -> Option<Waiting> {
        let is_loop = pattern!(r"^(?:while|until)\s").is_match(text);
        let polls =
            role == Role::Work && is_loop && !text.ends_with('&') && pattern!(r"\bsleep\b").is_match(text);
        let is_for_asset = || is_loop && self.assets.targets().any(|to| mentions(text, to));
        let is_for_earlier = || {
            pattern!("/[A-Za-z0-9_./-]+")
                .find_iter(text)
                .any(|path| path.as_str() != "/dev/null" && self.earlier.contains(path.as_str()))
        };
        Some(match role {
            _ if role != Role::Wait && !polls => return None,
            Role::Wait if is_for_asset() => Waiting::Dropped,
            _ if !self.is_foreground && !follows_work => Waiting::Detaches,
            Role::Wait
                if self.is_foreground && !self.follows_detached && (!follows_work || is_for_earlier()) =>
            {
                Waiting::Dropped
            }
            _ => Waiting::Kept,
        })
    }

    /// A foreground script often leaves its waiting, or its aliases, to an asset.
    fn role(&self, statement: &Statement, source: &str, resolved: &str) -> Role {
        let called = pattern!(r#"^(?:(?:ba)?sh +|(?<sourced>source +|\. +))?"?(?<path>[^\s"]+)"?$"#)
            .captures(resolved)
            .filter(|_| self.is_foreground);
        let is_sourced = called.as_ref().is_some_and(|called| called.name("sourced").is_some());
        match called.and_then(|called| self.assets.script(&called["path"])) {
            Some(script) if role::only_waits(script) => Role::Wait,
            Some(script) if is_sourced && role::only_sets_state(script) => Role::State,
            _ => role::of(statement, source),
        }
    }
}

/// What a foreground script leaves behind in the learner's terminal.
fn for_learner(
    script: &Text,
    statements: &[Statement],
    roles: &[Role],
    context: &Context<'_>,
    notes: &mut Notes,
) -> Adapted {
    let source = script.content.as_str();
    let is_busy = |role: &Role| matches!(role, Role::Wait | Role::Sleep | Role::Work | Role::Endless);
    let last_busy = roles.iter().rposition(is_busy);
    let is_progress = pattern!(
        r#"(?i)\b(?:done|ready|finished|complete|completed|wait|waiting|installed)\b|\.\.\.|^echo[ "']*$"#
    );
    // From the end, since a variable is wanted if something after it uses it.
    let mut kept: Vec<(usize, Role, &str)> = Vec::new();
    for (index, (statement, &role)) in statements.iter().zip(roles).enumerate().rev() {
        let text = statement.text(source);
        let is_wanted = match role {
            Role::State | Role::Interactive => true,
            Role::Print => context.is_intro && Some(index) > last_busy && !is_progress.is_match(text),
            Role::Define => {
                kept.iter().map(|(.., user)| *user).chain([context.words]).any(|user| uses(user, text))
            }
            _ => false,
        };
        let commands = match role {
            _ if is_wanted => vec![text],
            Role::Work => role::state_within(statement, source),
            _ => Vec::new(),
        };
        let hides_state = pattern!(r"^(?:source|\.) |(?s:^(?:if|case|\{)\s.*\b(?:cd|export|alias) )");
        if role == Role::Work && hides_state.is_match(text) {
            let message = "this runs in the setup only; put what a terminal needs of it in shell.sh";
            notes.changed(&script.place(statement.range.start), message);
        }
        kept.extend(commands.into_iter().rev().map(|command| (statement.range.start, role, command)));
    }
    let mut adapted = Adapted::default();
    for (offset, role, command) in kept.into_iter().rev() {
        let (list, outcome) = match context.is_intro && role != Role::Interactive {
            true => (&mut adapted.shell, "went into shell.sh, for each new terminal"),
            false => (
                &mut adapted.typed,
                "became a `run` fence on its page, since only the learner can type into their terminal",
            ),
        };
        notes.changed(&script.place(offset), format!("`{}` {outcome}", brief(command)));
        list.push(command.to_owned());
    }
    adapted
}

/// Whether `user` reads the variable, or calls the function, that `definition` makes.
fn uses(user: &str, definition: &str) -> bool {
    let Some(found) =
        pattern!(r"^(?:function +)?([A-Za-z_][A-Za-z0-9_-]*)(\+?=| *\(\)| *\{)").captures(definition)
    else {
        return false;
    };
    let before: &[&str] = if found[2].ends_with('=') { &["$", "${", "export "] } else { &["`", "\n"] };
    user.match_indices(&found[1]).any(|(at, name)| {
        before.iter().any(|before| user[..at].ends_with(before))
            && !user[at + name.len()..].starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
    })
}

/// Each statement, with the values of the plain variables that were set before it.
fn resolve(statements: &[Statement], source: &str) -> Vec<String> {
    let mut values = BTreeMap::new();
    let resolve = |statement: &Statement| {
        let text = statement.text(source);
        if let Some(set) = pattern!(r#"^([A-Za-z_]+)=["']?([A-Za-z0-9_./~-]{1,200})["']?$"#).captures(text) {
            values.insert(set[1].to_owned(), set[2].to_owned());
        }
        let value = |used: &Captures<'_>| values.get(&used[1]).cloned().unwrap_or_else(|| used[0].to_owned());
        pattern!(r"\$\{?([A-Za-z_]+)\}?").replace_all(text, value).into_owned()
    };
    statements.iter().map(resolve).collect()
}

/// Whether a script names this path, which is the same as `~/a` or `a` for /root/a.
fn mentions(script: &str, path: &str) -> bool {
    let mut words = script.split(|c: char| c.is_whitespace() || "\"';".contains(c));
    words.any(|word| !word.is_empty() && crate::import::assets::absolute(word) == path)
}

/// A statement with what ends it, and its line if it has that to itself.
fn whole(range: Range<usize>, source: &str) -> Range<usize> {
    let end = range.end + separator(&source[range.end..]).len();
    let before = source[..range.start].trim_end_matches([' ', '\t']);
    match (before.is_empty() || before.ends_with('\n')) && source[end..].starts_with('\n') {
        true => before.len()..end + 1,
        false => range.start..end,
    }
}

fn separator(rest: &str) -> &str {
    pattern!(r"^[ \t]*;?[ \t]*").find(rest).map_or("", |found| found.as_str())
}

fn brief(command: &str) -> String {
    shorten(&one_line(command), 60)
}
