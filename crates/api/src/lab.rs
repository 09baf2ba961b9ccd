//! A Lab: what the learner reads, what is checked, and the machine that it needs.

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Blob, Duration, LabFile, LabImage, Language, MachineName, MachineSpec, NamedMachine, StepId, limits,
};

const UNKNOWN_MACHINE: &str = "names a machine that is not in `machines`";

/// A hands-on lab. A session keeps the machine that it started with; text and checks follow the current Lab.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "labyard.dev",
    version = "v1",
    kind = "Lab",
    namespaced,
    category = "labyard",
    derive = "PartialEq",
    doc = "A hands-on lab: its text, its checks and the machine that it needs.",
    printcolumn(name = "Title", type_ = "string", json_path = ".spec.title"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(
    validation = Rule::new("!has(self.files) || size(self.files) == 0 || has(self.assets)")
        .message("needs assets to copy from").field_path(".files"),
    validation = Rule::new("!has(self.steps) || self.steps.all(it, !has(it.machine) || has(self.machines) && self.machines.exists(m, m.name == it.machine))")
        .message(UNKNOWN_MACHINE).field_path(".steps"),
    validation = Rule::new("!has(self.files) || self.files.all(it, !has(it.machine) || has(self.machines) && self.machines.exists(m, m.name == it.machine))")
        .message(UNKNOWN_MACHINE).field_path(".files"),
    validation = Rule::new("!has(self.ports) || self.ports.all(it, !has(it.machine) || has(self.machines) && self.machines.exists(m, m.name == it.machine))")
        .message(UNKNOWN_MACHINE).field_path(".ports")
)]
#[serde(rename_all = "camelCase")]
pub struct LabSpec {
    /// The lab's name as learners see it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = limits::TITLE))]
    pub title: String,
    /// Markdown that is shown before the first step.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::TEXT))]
    pub intro: Option<String>,
    /// Changes to the standard machine. An omitted field keeps its default, and an empty list means none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineSpec>,
    /// Tools that the lab cannot do without. A session fails, and says so, on a guest that lacks one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub requires: Vec<Tool>,
    /// A bash script that runs as root in /root before the session is Ready, once per data disk. At most 256 KiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::SCRIPT))]
    pub setup: Option<String>,
    /// Bash that is put before each of this lab's checks. At most 256 KiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::SCRIPT))]
    pub library: Option<String>,
    /// How long this lab's sessions live.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifetime: Option<Lifetime>,
    /// The steps, which unlock in this order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::STEPS))]
    #[x_kube(validation = Rule::new("self.all(a, self.exists_one(b, a.id == b.id))").message("each step needs an id of its own"))]
    pub steps: Vec<Step>,
    /// The language of the title, the intro and the steps. The default is en.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<Language>,
    /// The lab's text in other languages. Whatever one leaves out is shown untranslated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::TRANSLATIONS), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["language"]))]
    pub translations: Vec<Translation>,
    /// One line about the lab, for lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::DESCRIPTION))]
    pub description: Option<String>,
    /// Markdown that is shown after the last step.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::TEXT))]
    pub finish: Option<String>,
    /// Bash that each new terminal sources, to set its working directory or aliases. At most 64 KiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::CHECK))]
    pub shell: Option<String>,
    /// What is copied from `assets` into the machine, before `setup` runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::FILES))]
    pub files: Vec<LabFile>,
    /// The lab's assets/ folder, as a tar.gz. `labyard render` and `labyard apply` make it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assets: Option<Blob>,
    /// The pictures that the lab's Markdown shows. `labyard render` and `labyard apply` gather them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::IMAGES), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["path"]))]
    pub images: Vec<LabImage>,
    /// The machine's web ports, each of which has a tab on the learner's page from the start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::PORTS))]
    #[x_kube(validation = Rule::new("self.all(a, self.exists_one(b, a.port == b.port && has(a.machine) == has(b.machine) && (!has(a.machine) || a.machine == b.machine)))")
        .message("each port of a machine can be listed once"))]
    pub ports: Vec<LabPort>,
    /// Up to 5 named machines on a private network, in place of one. `machine` lies beneath each. The first has `setup`, `shell` and whatever names no machine.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::MACHINES))]
    #[x_kube(
        validation = Rule::new("self.all(a, self.exists_one(b, a.name == b.name))").message("each machine needs a name of its own"),
        validation = Rule::new("self.all(a, a.name != 'localhost')").message("localhost cannot be a machine's name")
    )]
    pub machines: Vec<NamedMachine>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LabPort {
    /// A port on which something in the machine serves plain HTTP.
    #[schemars(range(min = 1), extend("format" = "int32"))]
    pub port: u16,
    /// The name of its tab. The default is the port's number.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::TITLE))]
    pub title: Option<String>,
    /// Which of `machines` has the port. The default is the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Translation {
    /// The language, such as ja or pt-BR.
    pub language: Language,
    /// A line that is shown with the translation, such as who or what wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::TITLE))]
    pub note: Option<String>,
    /// The lab's title.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::TITLE))]
    pub title: Option<String>,
    /// The intro, as Markdown.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::TEXT))]
    pub intro: Option<String>,
    /// The steps' text, in any order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::STEPS), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["id"]))]
    pub steps: Vec<StepTranslation>,
    /// The line about the lab.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::DESCRIPTION))]
    pub description: Option<String>,
    /// The last page, as Markdown.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::TEXT))]
    pub finish: Option<String>,
    /// The titles of the lab's ports, in any order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::PORTS))]
    pub ports: Vec<LabPort>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepTranslation {
    /// The step's id.
    pub id: StepId,
    /// The step's heading.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::TITLE))]
    pub title: Option<String>,
    /// The task, as Markdown.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::TEXT))]
    pub task: Option<String>,
    /// The hint, as Markdown.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::TEXT))]
    pub hint: Option<String>,
    /// All of a quiz's choices, as Markdown, in the quiz's own order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::CHOICES), inner(length(min = 1, max = limits::CHOICE)))]
    pub choices: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Tool {
    Docker,
    OpenTofu,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!has(self.ttl) || !has(self.maxTtl) || duration(self.ttl) <= duration(self.maxTtl)")
    .message("must not be longer than maxTtl").field_path(".ttl"))]
pub struct Lifetime {
    /// The `ttl` of a session that sets none. Without this or `maxTtl`, such a session does not expire.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Duration>,
    /// The longest that a session may live, extensions included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_ttl: Option<Duration>,
    /// The `idleTimeout` of a session that sets none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_timeout: Option<Duration>,
    /// What becomes of an idle session: End (the default), or Stop, after which the learner's link wakes it. One without a Persistent disk always ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_idle: Option<OnIdle>,
    /// How long a Persistent disk outlives an ended session; 0s for not at all. The default is 168h in a class, giving way to a quota, and 0s outside one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_disk: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnIdle {
    End,
    Stop,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(
    validation = Rule::new("(has(self.check) ? 1 : 0) + (has(self.verify) ? 1 : 0) + (has(self.quiz) ? 1 : 0) <= 1")
        .message("a step has at most one of check, verify and quiz"),
    validation = Rule::new("has(self.check) || has(self.verify) || has(self.quiz) || !has(self.points) || self.points == 0")
        .message("a step with no check, verify or quiz is a page, which carries no points").field_path(".points")
)]
pub struct Step {
    /// What grades are recorded under. Keep it when the step is reworded or moved.
    pub id: StepId,
    /// The step's heading.
    #[schemars(length(min = 1, max = limits::TITLE))]
    pub title: String,
    /// Markdown that says what to do.
    #[schemars(length(max = limits::TEXT))]
    pub task: String,
    /// Markdown that is shown on request.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::TEXT))]
    pub hint: Option<String>,
    /// A bash script that exits 0 when the step is done, and otherwise calls `fail EXPECTED FOUND`. A step with no check, verify or quiz is a page to read.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1, max = limits::CHECK))]
    pub check: String,
    /// How long the check may run, at most 10m. The default is 60s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("duration(self) <= duration('10m')").message("must be at most 10m"))]
    pub timeout: Option<Duration>,
    /// In place of `check`: a program that runs as its own process, by its #! line or else as bash. Exit 0 passes, and anything else is "not yet".
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::CHECK))]
    pub verify: Option<String>,
    /// A bash script that runs as root in /root when the step opens, once per data disk. At most 256 KiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::SCRIPT))]
    pub setup: Option<String>,
    /// What a pass is worth. The default is 1, and a page carries none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = limits::POINTS))]
    pub points: Option<u32>,
    /// Whether the step can be skipped. It then locks no later step, and its points are a bonus.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// In place of `check`: choices that answer the question in `task`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quiz: Option<Quiz>,
    /// Which of `machines` its check and its setup run on. The default is the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("self.answer.all(number, number <= size(self.choices))")
    .message("must be among the choices, which count from 1").field_path(".answer"))]
pub struct Quiz {
    /// The choices, as Markdown.
    #[schemars(length(min = 2, max = limits::CHOICES), inner(length(min = 1, max = limits::CHOICE)))]
    pub choices: Vec<String>,
    /// The numbers of the right choices, from 1. With several, the learner must pick all of them and no other. The gateway never sends this.
    #[schemars(length(min = 1, max = limits::CHOICES), inner(range(min = 1)))]
    pub answer: Vec<u32>,
    /// How often the learner may answer. The default is no limit. A quiz that is out of tries locks no later step.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = limits::TRIES))]
    pub tries: Option<u32>,
}

impl Quiz {
    /// Whether the learner is to pick all that apply.
    pub fn is_multiple(&self) -> bool {
        self.answer.iter().any(|number| Some(number) != self.answer.first())
    }

    /// Whether these are the right choices, in any order.
    pub fn is_right(&self, picked: &[u32]) -> bool {
        picked.iter().all(|number| self.answer.contains(number))
            && self.answer.iter().all(|number| picked.contains(number))
    }
}

/// What passes a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StepKind {
    /// Its `check` or its `verify`.
    #[default]
    Check,
    /// Pressing Continue.
    Page,
    Quiz,
}

impl Step {
    /// The longest `timeout` that the schema accepts.
    pub const MAX_TIMEOUT_SECONDS: u64 = 600;

    pub fn timeout_seconds(&self) -> u64 {
        self.timeout.as_ref().map_or(60, Duration::seconds)
    }

    pub fn kind(&self) -> StepKind {
        match &self.quiz {
            Some(_) => StepKind::Quiz,
            None if self.check.is_empty() && self.verify.is_none() => StepKind::Page,
            None => StepKind::Check,
        }
    }

    /// The points for a pass.
    pub fn worth(&self) -> u32 {
        if self.kind() == StepKind::Page { 0 } else { self.points.unwrap_or(1) }
    }
}

impl LabSpec {
    /// The step with this id or number (from 1), and its index.
    pub fn step(&self, id_or_number: &str) -> Option<(usize, &Step)> {
        let index = match id_or_number.parse::<usize>() {
            Ok(number) => number.checked_sub(1)?,
            Err(_) => self.steps.iter().position(|step| step.id.as_str() == id_or_number)?,
        };
        Some((index, self.steps.get(index)?))
    }

    /// The assets and the images.
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.assets.iter().chain(self.images.iter().map(|image| &image.blob))
    }

    /// This lab with as much of its text replaced as `translation` has.
    pub fn translated(&self, translation: &Translation) -> Self {
        let mut lab = self.clone();
        lab.language = Some(translation.language.clone());
        lab.title = translation.title.clone().unwrap_or(lab.title);
        lab.intro = translation.intro.clone().or(lab.intro);
        lab.description = translation.description.clone().or(lab.description);
        lab.finish = translation.finish.clone().or(lab.finish);
        for port in &mut lab.ports {
            let text = translation
                .ports
                .iter()
                .find(|text| (text.port, &text.machine) == (port.port, &port.machine));
            port.title = text.and_then(|text| text.title.clone()).or(port.title.take());
        }
        for step in &mut lab.steps {
            let Some(text) = translation.steps.iter().find(|text| text.id == step.id) else { continue };
            step.title = text.title.as_ref().unwrap_or(&step.title).clone();
            step.task = text.task.as_ref().unwrap_or(&step.task).clone();
            step.hint = text.hint.clone().or(step.hint.take());
            // The answer is by number, so a list of another length would point at other choices.
            if let Some(quiz) = step.quiz.as_mut().filter(|quiz| quiz.choices.len() == text.choices.len()) {
                quiz.choices.clone_from(&text.choices);
            }
        }
        lab
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quiz_takes_all_of_its_answer_and_nothing_else() {
        let quiz: Quiz = serde_yaml::from_str("{choices: [a, b, c], answer: [1, 3]}").unwrap();
        assert!(quiz.is_multiple() && quiz.is_right(&[3, 1]));
        assert!([&[][..], &[1], &[1, 1], &[1, 2, 3]].iter().all(|picked| !quiz.is_right(picked)));
    }

    #[test]
    fn what_a_translation_leaves_out_stays_as_it_was() {
        let lab: LabSpec = serde_yaml::from_str(
            "{title: Lab, intro: Intro, steps: [{id: a, title: A, task: Do, hint: Try, check: x}],
              translations: [{language: ja, title: 演習, steps: [{id: gone, title: 無}, {id: a, task: やる}]}]}",
        )
        .unwrap();
        let LabSpec { title, intro, steps, .. } = lab.translated(&lab.translations[0]);
        assert_eq!((&*title, intro.as_deref()), ("演習", Some("Intro")));
        assert_eq!((&*steps[0].title, &*steps[0].task, steps[0].hint.as_deref()), ("A", "やる", Some("Try")));
    }
}
