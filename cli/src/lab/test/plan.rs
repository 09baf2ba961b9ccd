//! Chooses the cases to run, and their order.

use anyhow::{Result, bail};
use labyard_api::{LabSpec, MachineName, Quiz, Step, StepKind};
use labyard_content::Folder;
use labyard_content::answers::{self, Answer};

use super::cheats;
use super::cheats::accepted::Accepted;
use super::setup::Setup;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Selection {
    /// Test only this step, by id or number. Earlier steps are solved, unchecked. May be repeated
    #[arg(long = "step", value_name = "STEP", value_delimiter = ',')]
    steps: Vec<String>,
    /// Test only the cases that start so: untouched, wrong, right, cheat, wrong/NAME. May be repeated
    #[arg(long = "case", value_name = "CASE", value_delimiter = ',')]
    cases: Vec<String>,
    /// Only walk through the lab as a learner would: each step's first right answer, checked once
    #[arg(long, conflicts_with = "cases")]
    pub quick: bool,
    /// Also make wrong answers out of the right ones and the checks' messages, and report those that pass
    #[arg(long, conflicts_with = "quick")]
    cheats: bool,
}

/// One way through the lab, from its first step.
#[derive(Debug, PartialEq, Eq)]
pub struct Walk {
    /// The optional steps that it skips.
    pub without: Vec<String>,
    pub steps: Vec<StepPlan>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct StepPlan {
    pub id: String,
    /// The place of its machine in the lab's list.
    pub machine: usize,
    pub setup: Option<Setup>,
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
    /// Only the setup, for a step that is read or skipped.
    Open,
    /// An answer to a quiz.
    Choose {
        choices: Vec<u32>,
        right: bool,
    },
    Cheats(cheats::plan::Plan),
}

impl Case {
    fn name(&self) -> &str {
        match self {
            Self::Untouched => "untouched",
            Self::Wrong(answer) | Self::Right(answer) | Self::PassThrough(answer) => &answer.name,
            Self::NoRightAnswer => "right/*",
            Self::Open => "setup",
            Self::Choose { right: true, .. } => "right/answer",
            Self::Choose { right: false, .. } => "wrong/other-choice",
            Self::Cheats(_) => "cheat/*",
        }
    }
}

impl Walk {
    pub fn name_of(&self, case: &Case) -> String {
        match self.without.as_slice() {
            [] => case.name().to_owned(),
            steps => format!("{} without {}", case.name(), steps.join("+")),
        }
    }
}

impl StepPlan {
    /// Whether any case runs the step's check.
    pub fn has_check(&self) -> bool {
        let checks =
            |case: &Case| matches!(case, Case::Untouched | Case::Wrong(_) | Case::Right(_) | Case::Cheats(_));
        self.cases.iter().any(checks)
    }

    /// What the next step starts from.
    pub fn solution(&self) -> Option<&Answer> {
        match self.cases.last()? {
            Case::Right(answer) | Case::PassThrough(answer) => Some(answer),
            _ => None,
        }
    }
}

impl Selection {
    /// The first walk does every step, and has most of the cases.
    pub fn plan(&self, lab: &LabSpec, folder: &Folder) -> Result<Vec<Walk>> {
        let mut chosen = Vec::new();
        for step in &self.steps {
            let Some((index, _)) = lab.step(step) else {
                let ids: Vec<_> = lab.steps.iter().map(|step| step.id.as_str()).collect();
                bail!("{} has no step {step:?}; its steps are {}", folder.root.display(), ids.join(", "));
            };
            chosen.push(index);
        }
        let accepted = if self.cheats { Accepted::read(folder, lab)? } else { Accepted::default() };
        let planner = Planner { selection: self, lab, folder, chosen, accepted };

        // Skipping a step makes a difference only if doing it does something.
        let skippable =
            lab.steps.iter().filter(|step| step.optional && !self.quick).map(|step| step.id.to_string());
        let skippable: Vec<_> = skippable.filter(|id| !answers::of(folder, id, "right").is_empty()).collect();
        let mut skips = vec![Vec::new()];
        skips.extend(skippable.iter().map(|id| vec![id.clone()]));
        if skippable.len() > 1 {
            skips.push(skippable);
        }

        let mut walks: Vec<Walk> = Vec::new();
        for without in skips {
            let walk = planner.walk(without)?;
            if !walk.steps.is_empty() && walks.iter().all(|other| other.without != walk.without) {
                walks.push(walk);
            }
        }
        if walks.is_empty() {
            let why = match self.cases.iter().any(|case| case.starts_with("cheat")) {
                _ if lab.steps.is_empty() => "it has no steps",
                true if !self.cheats => "cheats are only made with --cheats",
                _ => "no case matches --case",
            };
            bail!("there is nothing to test in {}: {why}", folder.root.display());
        }
        Ok(walks)
    }
}

struct Planner<'a> {
    selection: &'a Selection,
    lab: &'a LabSpec,
    folder: &'a Folder,
    /// The indices of the steps to test, or none for all.
    chosen: Vec<usize>,
    accepted: Accepted,
}

impl Planner<'_> {
    fn walk(&self, without: Vec<String>) -> Result<Walk> {
        let is_skipped = |step: &Step| without.iter().any(|id| id == step.id.as_str());
        let first_skipped = self.lab.steps.iter().position(is_skipped);
        // Backwards, because a step must be solved exactly when a later one has work to do.
        let mut steps = Vec::new();
        for (index, step) in self.lab.steps.iter().enumerate().rev() {
            let must_solve = !steps.is_empty();
            let tested = self.chosen.is_empty() || self.chosen.contains(&index);
            let cases = match first_skipped {
                None => self.cases(step, tested, must_solve)?,
                Some(_) if is_skipped(step) => must_solve.then_some(Case::Open).into_iter().collect(),
                Some(first) => self.cases_after_a_skip(step, tested && index > first, must_solve),
            };
            if !cases.is_empty() {
                let machine = self.lab.machine_index(step.machine.as_ref().map(MachineName::as_str))?;
                steps.insert(0, StepPlan { id: step.id.to_string(), machine, setup: Setup::of(step), cases });
            }
        }
        let without = without.into_iter().filter(|id| steps.iter().any(|step| step.id == *id)).collect();
        Ok(Walk { without, steps })
    }

    fn wants(&self, name: &str) -> bool {
        let cases = &self.selection.cases;
        cases.is_empty() || cases.iter().any(|case| name.starts_with(case))
    }

    fn cases(&self, step: &Step, tested: bool, must_solve: bool) -> Result<Vec<Case>> {
        let (id, quick) = (step.id.as_str(), self.selection.quick);
        let wanted = |case: &Case| tested && self.wants(case.name());
        let rights = answers::of(self.folder, id, "right");
        if step.kind() != StepKind::Check {
            let choices = step.quiz.iter().flat_map(choices).take(if quick { 1 } else { 2 });
            let mut cases: Vec<_> = choices.filter(wanted).collect();
            if must_solve || wanted(&Case::Open) {
                cases.push(pass_through(rights));
            }
            return Ok(cases);
        }

        let wrongs = answers::of(self.folder, id, "wrong").into_iter().map(Case::Wrong);
        let others = [Case::Untouched]
            .into_iter()
            .chain(wrongs)
            .chain(rights.iter().skip(1).cloned().map(Case::Right));
        let mut cases: Vec<_> = others.filter(|case| !quick && wanted(case)).collect();
        if tested && self.selection.cheats {
            let plan = cheats::plan::Plan::new(&rights, &self.selection.cases, self.accepted.of(id))?;
            cases.extend(plan.map(Case::Cheats));
        }
        let first = rights.first().cloned().map_or(Case::NoRightAnswer, Case::Right);
        let is_needed = first == Case::NoRightAnswer && must_solve && !step.optional;
        let solves = wanted(&first) && first != Case::NoRightAnswer;
        if wanted(&first) || is_needed {
            cases.push(first);
        }
        if must_solve && !solves && !is_needed {
            cases.push(pass_through(rights));
        }
        Ok(cases)
    }

    /// The first walk has tried all the answers, and this one only asks whether the step still works.
    fn cases_after_a_skip(&self, step: &Step, tested: bool, must_solve: bool) -> Vec<Case> {
        let rights = answers::of(self.folder, step.id.as_str(), "right");
        let first = rights.first().filter(|_| tested && step.kind() == StepKind::Check).cloned();
        let cases = first.into_iter().flat_map(|first| [Case::Untouched, Case::Right(first)]);
        let mut cases: Vec<_> = cases.filter(|case| self.wants(case.name())).collect();
        if must_solve && !matches!(cases.last(), Some(Case::Right(_))) {
            cases.push(pass_through(rights));
        }
        cases
    }
}

fn pass_through(rights: Vec<Answer>) -> Case {
    rights.into_iter().next().map_or(Case::Open, Case::PassThrough)
}

/// A quiz's answer, and then the nearest to it that is wrong.
fn choices(quiz: &Quiz) -> [Case; 2] {
    let other = (1..).take(quiz.choices.len()).find(|number| !quiz.answer.contains(number));
    let kept = quiz.answer.iter().copied().filter(|number| Some(number) != quiz.answer.first());
    [
        Case::Choose { choices: quiz.answer.clone(), right: true },
        Case::Choose { choices: kept.chain(other).collect(), right: false },
    ]
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn plan_of(steps: &[Value], answers: &[&str], selection: &Selection) -> Result<String> {
        let mut steps = steps.to_vec();
        for (step, id) in steps.iter_mut().zip('a'..) {
            (step["id"], step["title"], step["task"]) = (json!(id), json!(""), json!(""));
        }
        let lab = serde_json::from_value(json!({"steps": steps}))?;
        let files = answers.iter().map(|name| (format!("steps/{name}.sh"), String::new()));
        let walks = selection.plan(&lab, &Folder::new("lab".into(), "lab", files))?;
        let shown = walks.iter().map(|walk| {
            let cases = walk.steps.iter().flat_map(|step| {
                step.cases.iter().map(|case| match case {
                    Case::PassThrough(_) | Case::Open => format!("({}:{})", step.id, case.name()),
                    _ => format!("{}:{}", step.id, case.name()),
                })
            });
            cases.collect::<Vec<_>>().join(" ")
        });
        Ok(shown.collect::<Vec<_>>().join(" | "))
    }

    fn plan(steps: &[&str], cases: &[&str], quick: bool) -> Result<String> {
        let owned = |texts: &[&str]| texts.iter().map(|text| text.to_string()).collect();
        plan_of(
            &vec![json!({"check": "true"}); 3],
            &["a/right/x-y", "a/right/x", "a/wrong/w", "b/right/r", "b/wrong/v"],
            &Selection { steps: owned(steps), cases: owned(cases), quick, cheats: false },
        )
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
        assert!(plan(&[], &["cheat"], false).unwrap_err().to_string().contains("with --cheats"));
    }

    #[test]
    fn pages_and_quizzes_need_no_answers() {
        let steps = [json!({}), json!({"quiz": {"choices": ["x", "y"], "answer": [2]}}), json!({})];
        assert_eq!(
            plan_of(&steps, &["c/right/r"], &Selection::default()).unwrap(),
            "(a:setup) b:right/answer b:wrong/other-choice (b:setup) (c:right/r)"
        );
    }

    #[test]
    fn a_quizs_wrong_answer_is_wrong_and_never_empty() {
        for answer in [vec![1], vec![3], vec![1, 3], vec![1, 2, 3]] {
            let quiz = Quiz { choices: vec![String::new(); 3], answer, tries: None };
            let [_, Case::Choose { choices, .. }] = choices(&quiz) else { unreachable!() };
            assert!(!choices.is_empty() && !quiz.is_right(&choices), "{choices:?}");
            assert!(quiz.is_multiple() || choices.len() == 1, "{choices:?}");
        }
    }

    #[test]
    fn later_steps_are_walked_without_each_optional_step_and_without_all() {
        let (required, optional) = (json!({"check": "true"}), json!({"check": "true", "optional": true}));
        let steps = [optional.clone(), optional.clone(), required, optional];
        let selection =
            Selection { steps: vec!["c".into()], cases: vec!["right".into()], ..Selection::default() };
        assert_eq!(
            plan_of(&steps, &["a/right/r", "b/right/r", "c/right/r", "d/right/r"], &selection).unwrap(),
            "(a:right/r) (b:right/r) c:right/r | (a:setup) (b:right/r) c:right/r | \
             (a:right/r) (b:setup) c:right/r | (a:setup) (b:setup) c:right/r"
        );
        assert_eq!(plan_of(&steps, &["c/right/r"], &selection).unwrap(), "(a:setup) (b:setup) c:right/r");
    }
}
