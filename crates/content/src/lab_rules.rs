//! The rules for a Lab that its schema holds as CEL or patterns, or cannot hold at all.

use labyard_api::{Lab, LabFile, Step, StepKind, limits};

use crate::document::Document;
use crate::source::Fault;
use crate::{machines, ports};

/// A field, and what is wrong with it.
type Broken = (&'static str, String);

pub fn faults(document: &Document, lab: &Lab) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (index, step) in lab.spec.steps.iter().enumerate() {
        if let Some(first) = lab.spec.steps[..index].iter().position(|other| other.id == step.id) {
            let message = format!("the id `{}` is already that of step {}", step.id, first + 1);
            faults.push(document.fault(&format!("spec.steps[{index}].id"), message));
        }
        let at = |(field, message): Broken| document.fault(&format!("spec.steps[{index}].{field}"), message);
        faults.extend(of_step(step).into_iter().map(at));
        if !(1..=Step::MAX_TIMEOUT_SECONDS).contains(&step.timeout_seconds()) {
            let message = format!("timeout must be between 1s and {}m", Step::MAX_TIMEOUT_SECONDS / 60);
            faults.push(document.fault(&format!("spec.steps[{index}].timeout"), message));
        }
    }
    for (index, file) in lab.spec.files.iter().enumerate() {
        let at = |(field, message): Broken| document.fault(&format!("spec.files[{index}].{field}"), message);
        faults.extend(of_file(file).into_iter().map(at));
    }
    if !lab.spec.files.is_empty() && lab.spec.assets.is_none() {
        faults.push(
            document.fault("spec.files", "there are no assets to copy from; write the lab as a folder"),
        );
    }
    for (index, translation) in lab.spec.translations.iter().enumerate() {
        for (position, text) in
            translation.steps.iter().enumerate().filter(|(_, text)| !text.choices.is_empty())
        {
            let quiz = lab.spec.step(text.id.as_str()).and_then(|(_, step)| step.quiz.as_ref());
            let (own, given) = (quiz.map_or(0, |quiz| quiz.choices.len()), text.choices.len());
            if own != given {
                let field = format!("spec.translations[{index}].steps[{position}].choices");
                faults.push(
                    document
                        .fault(&field, format!("step `{}` has {own} choices, and this has {given}", text.id)),
                );
            }
        }
    }
    faults.extend(machines::faults(document, &lab.spec));
    faults.extend(ports::faults(document, &lab.spec));
    let lifetime = lab.spec.lifetime.clone().unwrap_or_default();
    if lifetime.ttl.zip(lifetime.max_ttl).is_some_and(|(ttl, cap)| ttl.seconds() > cap.seconds()) {
        faults.push(document.fault("spec.lifetime.ttl", "ttl must not be longer than maxTtl"));
    }
    let bytes = document.value.to_string().len();
    if bytes > limits::LAB_BYTES {
        faults.push(document.fault(
            "",
            format!("the lab is {bytes} bytes in all; the limit is {} (1 MiB)", limits::LAB_BYTES),
        ));
    }
    faults
}

fn of_step(step: &Step) -> Vec<Broken> {
    let mut broken = Vec::new();
    let graders =
        [("check", !step.check.is_empty()), ("verify", step.verify.is_some()), ("quiz", step.quiz.is_some())];
    let mut present = graders.into_iter().filter(|(_, is_present)| *is_present).map(|(name, _)| name);
    if let (Some(first), Some(second)) = (present.next(), present.next()) {
        broken.push((
            second,
            format!("step `{}` has both a {first} and a {second}; keep one of them", step.id),
        ));
    }
    if step.kind() == StepKind::Page && step.points > Some(0) {
        let message =
            format!("step `{}` has no check, verify or quiz, so it is a page and carries no points", step.id);
        broken.push(("points", message));
    }
    if let Some(quiz) = &step.quiz {
        let choices = quiz.choices.len();
        for (index, &number) in quiz.answer.iter().enumerate() {
            if number as usize > choices {
                broken.push((
                    "quiz.answer",
                    format!("there is no choice {number}; they count from 1 to {choices}"),
                ));
            } else if quiz.answer[..index].contains(&number) {
                broken.push(("quiz.answer", format!("the answer has choice {number} twice")));
            }
        }
    }
    broken
}

pub fn of_file(LabFile { from, to, mode, .. }: &LabFile) -> Vec<Broken> {
    let mut broken = Vec::new();
    let goes_up = |path: &str| path.split('/').any(|part| part == "..");
    if from.starts_with('/') || goes_up(from) {
        broken.push(("from", format!("{from:?} leaves assets/; give a path inside it, without `..`")));
    }
    if !to.starts_with('/') || goes_up(to) || to.contains(char::is_control) {
        broken.push(("to", format!("{to:?} must be an absolute path without `..`, such as /root/app.conf")));
    }
    let is_octal =
        |mode: &str| (3..=4).contains(&mode.len()) && mode.bytes().all(|digit| matches!(digit, b'0'..=b'7'));
    if let Some(mode) = mode.as_ref().filter(|mode| !is_octal(mode)) {
        broken.push(("mode", format!("{mode:?} is not an octal mode such as \"0755\"")));
    }
    broken
}
