//! What an edit to a lab asks of the machines that are already running it.

use std::collections::BTreeSet;

use labyard_api::{LabSpec, MachineName, Step};
use labyard_content::scripts;

/// What the guests have yet to be given. Texts, checks and images need only the Lab.
#[derive(Debug, Default, PartialEq)]
pub struct Owed {
    files: bool,
    shell: bool,
    /// The steps whose setups must run again.
    setups: BTreeSet<String>,
}

impl Owed {
    pub fn add(&mut self, old: &LabSpec, new: &LabSpec) {
        self.files |= (&old.files, &old.assets) != (&new.files, &new.assets);
        self.shell |= old.shell != new.shell;
        self.setups.extend(edited_setups(old, new).map(|step| step.id.to_string()));
    }

    /// Whether the machine at this place in the lab's list needs the assets.
    pub fn needs_assets(&self, lab: &LabSpec, index: usize) -> bool {
        self.files && lab.files_on(index).next().is_some()
    }

    /// The bash that gives that machine its share, after the assets have been uploaded.
    pub fn script(&self, lab: &LabSpec, index: usize) -> String {
        let files = self.files.then(|| scripts::install_files_on(lab, index));
        let shell = (self.shell && index == 0).then(|| scripts::install_shell(lab));
        let is_there =
            |step: &&Step| lab.machine_index(step.machine.as_ref().map(MachineName::as_str)) == Ok(index);
        let steps = lab.steps.iter().filter(|step| self.setups.contains(step.id.as_str())).filter(is_there);
        let parts = files.into_iter().chain(shell).chain(steps.map(scripts::forget_step_setup));
        parts.filter(|part| !part.is_empty()).map(|part| part + "\n").collect()
    }
}

/// What the author must do, or know, to see all of the edit.
pub fn advice(old: &LabSpec, new: &LabSpec) -> Vec<String> {
    let mut advice = Vec::new();
    let listed =
        |lab: &LabSpec| Vec::from_iter(lab.machines.iter().map(|it| (it.name.clone(), it.machine.clone())));
    if (&old.machine, &old.requires, listed(old)) != (&new.machine, &new.requires, listed(new)) {
        advice.push(
            "The machine has changed, which needs a new one: press Ctrl-C and serve the lab again."
                .to_owned(),
        );
    }
    if old.setup != new.setup {
        advice.push("setup.sh has changed, which needs a reset: press Reset on the page.".to_owned());
    }
    for edited in &new.machines {
        if old.machines.iter().any(|it| it.name == edited.name && it.setup != edited.setup) {
            let name = &edited.name;
            advice.push(format!(
                "machines/{name}/setup.sh has changed, which needs a reset: press Reset on the page."
            ));
        }
    }
    for step @ Step { id, .. } in edited_setups(old, new) {
        let when = "when its step is next opened or checked";
        advice.push(match setup_in(old, step) {
            None => format!("steps/{id}/setup.sh runs {when}."),
            Some(_) => format!("steps/{id}/setup.sh runs again {when}. A reset undoes its last run."),
        });
    }
    for step in old.steps.iter().filter(|step| step.quiz.as_ref().is_some_and(|quiz| quiz.tries.is_some())) {
        if new.steps.iter().any(|edited| edited.id == step.id && edited != step) {
            advice.push(format!("The tries at {} still count. For new ones, serve the lab again.", step.id));
        }
    }
    if old.shell != new.shell {
        advice.push("shell.sh has changed: open a new terminal.".to_owned());
    }
    if (&old.files, &old.assets) != (&new.files, &new.assets) {
        advice.push(
            "The files are copied again. Only a reset removes those that the lab no longer has.".to_owned(),
        );
    }
    advice
}

fn edited_setups<'a>(old: &'a LabSpec, new: &'a LabSpec) -> impl Iterator<Item = &'a Step> {
    new.steps.iter().filter(move |step| step.setup.is_some() && setup_in(old, step) != step.setup.as_ref())
}

/// A step that has moved to another machine has had no setup there.
fn setup_in<'a>(lab: &'a LabSpec, step: &Step) -> Option<&'a String> {
    lab.steps.iter().find(|other| (&other.id, &other.machine) == (&step.id, &step.machine))?.setup.as_ref()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lab(more: &str, step: &str) -> LabSpec {
        serde_yaml::from_str(&format!("{{steps: [{{id: one, title: T, task: Do, {step}}}], {more}}}"))
            .unwrap()
    }

    #[test]
    fn each_kind_of_edit_gets_its_own_advice_and_only_some_touch_the_guest() {
        for (edited, said, touches_guest) in [
            (lab("intro: New", "check: x"), None, false),
            (lab("machine: {cpu: 4}", ""), Some("serve the lab again"), false),
            (lab("machines: [{name: a}]", ""), Some("serve the lab again"), false),
            (lab("setup: x", ""), Some("needs a reset"), false),
            (lab("", "setup: x"), Some("steps/one/setup.sh runs when"), true),
            (lab("shell: x", ""), Some("new terminal"), true),
            (lab("files: [{from: a, to: /a}]", ""), Some("copied again"), true),
        ] {
            let (advice, mut owed) = (advice(&lab("", ""), &edited), Owed::default());
            assert_eq!(advice.len(), usize::from(said.is_some()), "{advice:?}");
            assert!(advice.iter().zip(said).all(|(line, said)| line.contains(said)), "{advice:?}");
            owed.add(&lab("", ""), &edited);
            assert_eq!(owed != Owed::default(), touches_guest, "{advice:?}");
        }
    }

    #[test]
    fn each_machine_is_owed_its_own_share() {
        let old = lab("machines: [{name: a}, {name: b}]", "machine: b");
        let more =
            "machines: [{name: a}, {name: b, setup: x}], shell: x, files: [{from: f, to: /f, machine: b}]";
        let (new, mut owed) = (lab(more, "machine: b, setup: x"), Owed::default());
        owed.add(&old, &new);
        assert!(advice(&old, &new)[0].starts_with("machines/b/setup.sh has changed"));
        assert_eq!([0, 1].map(|index| owed.needs_assets(&new, index)), [false, true]);
        assert_eq!(owed.script(&new, 0), scripts::install_shell(&new) + "\n");
        let of_second = [scripts::install_files_on(&new, 1), scripts::forget_step_setup(&new.steps[0])];
        assert_eq!(owed.script(&new, 1), of_second.join("\n") + "\n");
    }

    #[test]
    fn only_a_setup_that_was_there_is_said_to_run_again() {
        assert!(advice(&lab("", "setup: x"), &lab("", "setup: y"))[0].contains("runs again"));
    }

    #[test]
    fn an_edited_quiz_is_said_to_keep_its_tries() {
        let quiz = |answer| lab("", &format!("quiz: {{choices: [a, b], answer: [{answer}], tries: 1}}"));
        assert!(advice(&quiz(1), &quiz(1)).is_empty());
        assert!(advice(&quiz(1), &quiz(2))[0].contains("serve the lab again"));
    }

    #[test]
    fn an_edit_that_is_undone_during_an_outage_is_still_owed() {
        let (plain, edited, mut owed) = (lab("", ""), lab("shell: x", ""), Owed::default());
        owed.add(&plain, &edited);
        owed.add(&edited, &plain);
        assert_eq!(owed.script(&plain, 0), scripts::install_shell(&plain) + "\n");
    }
}
