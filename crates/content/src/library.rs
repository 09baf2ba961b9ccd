//! The check library: the shell functions of `labs/lib`, which every check can call.

use labyard_api::{LabSpec, Step};

use crate::scripts;

const LIBRARY: &str = concat!(
    include_str!("../../../labs/lib/verdicts.sh"),
    include_str!("../../../labs/lib/language.sh"),
    include_str!("../../../labs/lib/ja.sh"),
    include_str!("../../../labs/lib/run.sh"),
    include_str!("../../../labs/lib/tofu.sh"),
    include_str!("scripts/check.sh"),
);

/// How the names of the folders begin in which the agent keeps a script while it runs.
const AGENT_FOLDERS: [&str; 2] = ["/tmp/labyard", "/dev/shm/labyard"];

/// The script that grades a step: the check library, then the lab's own library, then the step's check. For a step
/// with a `verify`, it only runs that.
pub fn check_script(lab: &LabSpec, step: &Step) -> String {
    match &step.verify {
        Some(verify) => scripts::verify(verify),
        None => parts(lab, step).map(|(_, text)| text.trim_start_matches('\u{feff}')).join("\n"),
    }
}

/// A [`check_script`] that runs with `LABYARD_LANGUAGE`. Its lines keep their numbers.
pub fn in_language(script: &str, language: &str) -> String {
    format!("export LABYARD_LANGUAGE={}; {script}", scripts::quote(language))
}

/// What a [`check_script`] printed, with each place in it named by the author's own file and line.
pub fn locate_errors(output: &str, lab: &LabSpec, step: &Step) -> String {
    output.split_inclusive('\n').map(|line| locate(line, lab, step).unwrap_or_else(|| line.into())).collect()
}

fn parts<'a>(lab: &'a LabSpec, step: &'a Step) -> [(&'static str, &'a str); 3] {
    let own = lab.library.as_deref().unwrap_or_default();
    [("the check library", LIBRARY), ("lib.sh", own), ("check.sh", &step.check)]
}

fn locate(line: &str, lab: &LabSpec, step: &Step) -> Option<String> {
    let (before, path) = AGENT_FOLDERS.iter().find_map(|folder| line.split_once(folder))?;
    let file = path.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
    if step.verify.is_some() {
        return file.strip_prefix("/tmp/verify.sh").map(|rest| format!("{before}verify.sh{rest}"));
    }
    let place = |text| {
        let (mut number, rest) = leading_number(text)?;
        let [library, own, (check, _)] = parts(lab, step);
        for (name, text) in [library, own] {
            let lines = text.split('\n').count();
            if number <= lines {
                return Some((name, number, rest));
            }
            number -= lines;
        }
        Some((check, number, rest))
    };
    let (name, number, message) = place(file.strip_prefix("/script: line ")?)?;
    // Bash names a second line for a here-document that never ends.
    let second = message.split_once("here-document at line ").and_then(|(start, rest)| {
        place(rest).map(|(_, number, end)| format!("{start}here-document at line {number}{end}"))
    });
    Some(format!("{before}{name}: line {number}{}", second.as_deref().unwrap_or(message)))
}

fn leading_number(text: &str) -> Option<(usize, &str)> {
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    Some((digits.parse().ok()?, rest))
}
