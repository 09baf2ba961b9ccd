//! The right and wrong answers in a lab folder. Only `lab test` reads them; they never reach a Lab.

use crate::folder::Folder;
use crate::source::Fault;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The path below the step, without `.sh`: `wrong/no-apply`.
    pub name: String,
    pub script: String,
    /// What the grader must say of a wrong answer, one text for each `# expect:` line.
    pub expect: Vec<String>,
}

/// The answers in `steps/<step>/<kind>/`, by name.
pub fn of(folder: &Folder, step: &str, kind: &str) -> Vec<Answer> {
    let prefix = format!("steps/{step}/{kind}/");
    let answer = |(path, script): (&str, &str)| {
        let name = format!("{kind}/{}", path.strip_prefix(&prefix)?.strip_suffix(".sh")?);
        Some(Answer { name, script: script.to_owned(), expect: expectations(script) })
    };
    let mut answers: Vec<_> = folder.files().filter_map(answer).collect();
    // By name, not by path: `a` comes before `a-b`, but `a.sh` after `a-b.sh`.
    answers.sort_by(|a, b| a.name.cmp(&b.name));
    answers
}

/// A wrong answer must say why it is wrong, or a grader that fails for another reason would seem fair.
pub fn faults(folder: &Folder) -> Vec<Fault> {
    let wrong = folder.step_folders().into_iter().flat_map(|step| {
        of(folder, step, "wrong")
            .into_iter()
            .map(move |answer| (format!("steps/{step}/{}.sh", answer.name), answer))
    });
    let message = "a wrong answer needs a line `# expect: TEXT`, where TEXT is part of what the grader says";
    wrong
        .filter(|(_, answer)| answer.expect.is_empty())
        .map(|(file, _)| folder.fault(&file, 1, message))
        .collect()
}

fn expectations(script: &str) -> Vec<String> {
    let texts =
        script.lines().filter_map(|line| line.trim().strip_prefix('#')?.trim().strip_prefix("expect:"));
    texts.map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned).collect()
}
