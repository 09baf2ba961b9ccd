//! Turns a page's background and foreground scripts into a setup, and into what the learner's shell must do.
//!
//! Killercoda runs a background script beside the learner, types a foreground script into their terminal, and
//! ignores how either ends. A lab runs one setup to its end, and waits for it. `split` finds the statements of a
//! script, `role` says what each is for, and `adapt` keeps those that still have a purpose.

pub(super) mod adapt;
mod role;
mod split;

use self::adapt::{Adapted, Context};
use super::assets::Assets;
use super::index::Page;
use super::notes::Notes;
use super::ports;
use super::reader::{Named, Reader, base_name};
use super::text::{Text, shell_word};
use crate::folder::Folder;
use crate::source::Fault;
use crate::syntax;

/// Where a script that cannot be a part of a setup is put in the machine.
const PROGRAMS: &str = "/usr/local/lib/scenario";

/// What a page's scripts become.
#[derive(Default)]
pub(super) struct Scripts {
    /// Bash that runs in this order.
    pub parts: Vec<String>,
    /// For shell.sh, which only an intro has.
    pub shell: Vec<String>,
    /// For the learner to run from the page.
    pub typed: Vec<String>,
}

/// `setup` is the file that the parts will be in, and `words` all of the scenario's text.
pub(super) fn convert(
    page: &Page,
    setup: &str,
    words: &str,
    assets: &mut Assets,
    reader: &mut Reader<'_>,
) -> anyhow::Result<Scripts> {
    let mut scripts = Scripts::default();
    let mut follows_detached = false;
    let background = page.background.iter().map(|named| (named, false));
    for (named, is_foreground) in background.chain(page.foreground.iter().map(|named| (named, true))) {
        let Some(script) = reader.text(named) else { continue };
        let notes = &mut reader.notes;
        let script = ports::in_script(&script, notes);
        // A terminal takes a #! line for a comment.
        if (!is_foreground && !is_shell(&script.content)) || has_syntax_error(&script, notes)? {
            scripts.parts.push(as_program(&script, named, setup, assets, notes));
            continue;
        }
        let earlier = &scripts.parts.join("\n");
        let context = Context {
            is_foreground,
            is_intro: setup == "setup.sh",
            words,
            assets,
            earlier,
            follows_detached,
        };
        let mut remarks = Notes::default();
        let Adapted { work, shell, typed, is_detached } = adapt::script(&script, &context, &mut remarks);
        // Bash has more syntax than `split` knows.
        if syntax_error(&[work.clone().unwrap_or_default(), shell.join("\n")].join("\n"))?.is_some() {
            notes.warn(
                &named.place,
                format!("{} could not be adapted; see whether it waits, or sets up the shell", named.name),
            );
            scripts.parts.push(as_program(&script, named, setup, assets, notes));
            continue;
        }
        notes.append(remarks);
        follows_detached |= is_detached;
        let outcome = match &work {
            Some(_) => format!("went into {setup}, which ignores how it ends"),
            None if shell.is_empty() && typed.is_empty() => {
                "is dropped: it only waits or prints, and a lab waits for its setup".to_owned()
            }
            None => "needs no setup, and any waits and progress messages in it are dropped".to_owned(),
        };
        notes.changed(&named.place, format!("{} {outcome}", named.name));
        scripts.parts.extend(work);
        scripts.shell.extend(shell);
        scripts.typed.extend(typed);
    }
    Ok(scripts)
}

/// A step's verify.sh.
pub(super) fn verify(named: &Named, reader: &mut Reader<'_>) -> anyhow::Result<Option<String>> {
    let Some(script) = reader.text(named) else { return Ok(None) };
    let script = ports::in_script(&script, &mut reader.notes);
    let content = format!("{}\n", script.content.trim());
    if is_shell(&content) && has_syntax_error(&script, &mut reader.notes)? {
        reader
            .notes
            .left_out(&named.place, format!("{}, which bash refuses; the step is a page", named.name));
        return Ok(None);
    }
    Ok(Some(content))
}

/// One script that runs the machine's own `preparation` and then each part, whatever became of the one before.
pub(super) fn setup(preparation: &str, parts: &[String]) -> Option<String> {
    let ends_early = pattern!(r"\b(?:exit|exec|trap|errexit|nounset)\b|\bset +-[a-z]*[eu]");
    let mut sections: Vec<_> =
        (!preparation.is_empty()).then(|| preparation.to_owned()).into_iter().collect();
    for (index, part) in parts.iter().enumerate() {
        // Not indented, which would change a here-document.
        let needs_own_shell =
            ends_early.is_match(part) || (index + 1 < parts.len() && pattern!(r"\bcd\b").is_match(part));
        sections.push(if needs_own_shell { format!("(\n{part}\n)") } else { part.clone() });
    }
    let end = "# As on Killercoda, a command that fails does not stop the lab.\nexit 0\n";
    (!sections.is_empty()).then(|| format!("{}\n\n{end}", sections.join("\n\n")))
}

fn is_shell(script: &str) -> bool {
    !script.starts_with("#!") || pattern!(r"^#![^\n]*\b(?:ba|da)?sh\b").is_match(script)
}

fn syntax_error(script: &str) -> anyhow::Result<Option<Fault>> {
    Ok(syntax::faults(&Folder::new("".into(), "", [("setup.sh".to_owned(), script.to_owned())]))?.pop())
}

fn has_syntax_error(script: &Text, notes: &mut Notes) -> anyhow::Result<bool> {
    let fault = syntax_error(&script.content)?;
    if let Some(fault) = &fault {
        notes.warn(&script.line(fault.place.line - 1), format!("bash stops here: {}", fault.message));
    }
    Ok(fault.is_some())
}

/// Makes an asset of the script, and gives the command that runs it.
fn as_program(script: &Text, named: &Named, setup: &str, assets: &mut Assets, notes: &mut Notes) -> String {
    let (from, to) = assets.add_program(base_name(&script.file), PROGRAMS, &script.content);
    notes.changed(&named.place, format!("{} became assets/{from}, which {setup} runs", named.name));
    if is_shell(&script.content) { format!("bash {}", shell_word(&to)) } else { shell_word(&to) }
}
