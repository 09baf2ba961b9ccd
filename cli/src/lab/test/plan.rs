//! Chooses the cases to run, and their order.

use anyhow::{Result, bail};
use labyard_api::LabSpec;
use labyard_content::Folder;
use labyard_content::answers::{self, Answer};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Selection {
    /// Test only this step, by id or number. Earlier steps are solved, unchecked. May be repeated
    #[arg(long = "step", value_name = "STEP", value_delimiter = ',')]
    steps: Vec<String>,
    /// Test only the cases that start so: untouched, wrong, right, wrong/NAME. May be repeated
    #[arg(long = "case", value_name = "CASE", value_delimiter = ',')]
    cases: Vec<String>,
    /// Only walk through the lab as a learner would: each step's first right answer, checked once
    #[arg(long, conflicts_with = "cases")]
    pub quick: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct StepPlan {
    pub id: String,
    /// In order. The first right answer is last, so that the next step starts from what it leaves.
    pub cases: Vec<Case>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Case {
    Untouched,
    Wrong(Answer),
    Right(Answer),
    /// The first right answer, run only to reach a later step.
    PassThrough(Answer),
    NoRightAnswer,
}

impl Case {
    pub fn name(&self) -> &str {
        match self {
            Self::Untouched => "untouched",
            Self::Wrong(answer) | Self::Right(answer) | Self::PassThrough(answer) => &answer.name,
            Self::NoRightAnswer => "right/*",
        }
    }

    pub fn answer(&self) -> Option<&Answer> {
        match self {
            Self::Wrong(answer) | Self::Right(answer) | Self::PassThrough(answer) => Some(answer),
            Self::Untouched | Self::NoRightAnswer => None,
        }
    }
}

impl Selection {
    pub fn plan(&self, lab: &LabSpec, folder: &Folder) -> Result<Vec<StepPlan>> {
        let mut chosen = Vec::new();
        for step in &self.steps {
            let Some((index, _)) = lab.step(step) else {
                let ids: Vec<_> = lab.steps.iter().map(|step| step.id.as_str()).collect();
                bail!("{} has no step {step:?}; its steps are {}", folder.root.display(), ids.join(", "));
            };
            chosen.push(index);
        }

        // Backwards, because a step must be solved exactly when a later one has work to do.
        let mut plan = Vec::new();
        for (index, step) in lab.steps.iter().enumerate().rev() {
            let tested = chosen.is_empty() || chosen.contains(&index);
            let cases = self.cases_of(folder, step.id.as_str(), tested, !plan.is_empty());
            if !cases.is_empty() {
                plan.insert(0, StepPlan { id: step.id.to_string(), cases });
            }
        }
        if plan.is_empty() {
            let why = if lab.steps.is_empty() { "it has no steps" } else { "no case matches --case" };
            bail!("there is nothing to test in {}: {why}", folder.root.display());
        }
        Ok(plan)
    }

    fn cases_of(&self, folder: &Folder, step: &str, tested: bool, must_solve: bool) -> Vec<Case> {
        let wanted = |name: &str| {
            tested && (self.cases.is_empty() || self.cases.iter().any(|case| name.starts_with(case)))
        };
        let mut rights = answers::of(folder, step, "right").into_iter();
        let last = match rights.next() {
            Some(first) if wanted(&first.name) => Some(Case::Right(first)),
            Some(first) => must_solve.then_some(Case::PassThrough(first)),
            None => (must_solve || wanted("right/")).then_some(Case::NoRightAnswer),
        };
        let wrongs = answers::of(folder, step, "wrong").into_iter().map(Case::Wrong);
        let others = [Case::Untouched].into_iter().chain(wrongs).chain(rights.map(Case::Right));
        others.filter(|case| !self.quick && wanted(case.name())).chain(last).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn plan(steps: &[&str], cases: &[&str], quick: bool) -> Result<String> {
        let step = |id| json!({"id": id, "title": "", "task": "", "check": ""});
        let lab = serde_json::from_value(json!({"steps": [step("a"), step("b"), step("c")]}))?;
        let answers = ["a/right/x-y", "a/right/x", "a/wrong/w", "b/right/r", "b/wrong/v"];
        let folder =
            Folder::new("lab".into(), "lab", answers.map(|name| (format!("steps/{name}.sh"), String::new())));
        let owned = |texts: &[&str]| texts.iter().map(|text| text.to_string()).collect();
        let plan = Selection { steps: owned(steps), cases: owned(cases), quick }.plan(&lab, &folder)?;
        let shown = plan.iter().flat_map(|step| {
            step.cases.iter().map(|case| match case {
                Case::PassThrough(_) => format!("({}:{})", step.id, case.name()),
                _ => format!("{}:{}", step.id, case.name()),
            })
        });
        Ok(shown.collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn the_first_right_answer_runs_last_and_a_step_without_one_is_a_case() {
        assert_eq!(
            plan(&[], &[], false).unwrap(),
            "a:untouched a:wrong/w a:right/x-y a:right/x b:untouched b:wrong/v b:right/r c:untouched c:right/*"
        );
    }

    #[test]
    fn narrowing_solves_earlier_steps_and_skips_later_ones() {
        assert_eq!(plan(&["2"], &[], false).unwrap(), "(a:right/x) b:untouched b:wrong/v b:right/r");
        assert_eq!(plan(&[], &["wrong/v"], false).unwrap(), "(a:right/x) b:wrong/v");
        assert_eq!(plan(&["a", "b"], &[], true).unwrap(), "a:right/x b:right/r");
    }

    #[test]
    fn a_selection_of_nothing_is_an_error_and_not_a_pass() {
        assert!(plan(&["4"], &[], false).unwrap_err().to_string().contains("its steps are a, b, c"));
        assert!(plan(&[], &["wrnog"], false).unwrap_err().to_string().contains("nothing to test"));
    }
}
