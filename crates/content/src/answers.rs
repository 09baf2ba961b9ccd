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
/// A verify.sh gives no reasons, and a page or a quiz would never run it.
pub fn faults(folder: &Folder) -> Vec<Fault> {
    let mut faults = Vec::new();
    for step in folder.step_folders() {
        let has = |file: &str| folder.get(&format!("steps/{step}/{file}")).is_some();
        for answer in of(folder, step, "wrong").iter().filter(|_| !has("verify.sh")) {
            let message = if !has("check.sh") {
                "a step with no check.sh or verify.sh cannot refuse a wrong answer; add one, or remove this file"
            } else if answer.expect.is_empty() {
                "a wrong answer needs a line `# expect: TEXT`, where TEXT is part of what the grader says"
            } else {
                continue;
            };
            faults.push(folder.fault(&format!("steps/{step}/{}.sh", answer.name), 1, message));
        }
    }
    faults
}

fn expectations(script: &str) -> Vec<String> {
    let texts =
        script.lines().filter_map(|line| line.trim().strip_prefix('#')?.trim().strip_prefix("expect:"));
    texts.map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_answer_needs_a_grader_and_for_a_check_a_reason() {
        let files = ["a/check.sh", "a/wrong/w.sh", "b/verify.sh", "b/wrong/w.sh", "c/wrong/w.sh"];
        let folder =
            Folder::new("lab".into(), "lab", files.map(|file| (format!("steps/{file}"), "true".into())));
        let faults: Vec<_> = faults(&folder).iter().map(Fault::to_string).collect();
        assert_eq!(faults.len(), 2, "{faults:?}");
        assert!(faults[0].starts_with("lab/steps/a/wrong/w.sh:1: a wrong answer needs a line"));
        assert!(faults[1].starts_with("lab/steps/c/wrong/w.sh:1: a step with no check.sh"));
    }
}
