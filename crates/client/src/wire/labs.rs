//! Labs as a learner may read them.

use labyard_api::StepKind;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LabList {
    pub items: Vec<Lab>,
}

/// What a learner may read of a lab. Its scripts are left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Lab {
    pub name: String,
    pub title: String,
    /// Markdown.
    pub intro: Option<String>,
    pub steps: Vec<LabStep>,
    /// One line of plain text, for lists.
    pub description: Option<String>,
    /// Markdown, for the last page.
    pub finish: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LabStep {
    pub id: String,
    pub title: String,
    /// Markdown.
    pub task: String,
    /// Markdown.
    pub hint: Option<String>,
    /// Its choices are Markdown.
    pub quiz: Option<Quiz>,
    #[serde(flatten)]
    pub rules: StepRules,
}

/// How a step is done, and what it counts for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StepRules {
    /// check, page or quiz.
    #[schema(value_type = String)]
    pub kind: StepKind,
    /// What a pass is worth. A page is worth nothing.
    pub points: u32,
    /// Whether it locks nothing, and its points are a bonus.
    pub optional: bool,
    /// Whether opening it runs a script in the machine.
    pub has_setup: bool,
    /// The machine that its check and its setup run on, if the lab names one. The default is the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

/// Those of every step of a gateway that knows no others.
impl Default for StepRules {
    fn default() -> Self {
        Self { kind: StepKind::Check, points: 1, optional: false, has_setup: false, machine: None }
    }
}

/// A quiz without its answer. The step's task is the question.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Quiz {
    pub choices: Vec<String>,
    /// Whether to pick all that apply, and not just one.
    pub multiple: bool,
    /// How often it can be answered. Null for no limit.
    pub tries: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LanguageQuery {
    /// Language tags, the best first, such as `ja,en`. Where the lab has none of them, its own is used.
    #[serde(default)]
    pub language: String,
}

/// A lab's text in one language. The HTML is sanitised; titles are plain text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LabText {
    pub language: String,
    /// Every language that the lab has, its own first.
    pub languages: Vec<String>,
    /// A line about this translation, such as who or what wrote it.
    pub note: Option<String>,
    pub title: String,
    /// HTML.
    pub intro: Option<String>,
    pub steps: Vec<StepText>,
    /// One line of plain text.
    pub description: Option<String>,
    /// HTML, for the last page.
    pub finish: Option<String>,
    /// The web ports that have a tab from the start.
    #[serde(default)]
    pub ports: Vec<PortText>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PortText {
    pub port: u16,
    pub title: Option<String>,
    /// The machine that has the port, if the lab names one. The default is the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StepText {
    pub id: String,
    pub title: String,
    /// HTML.
    pub task: String,
    /// HTML.
    pub hint: Option<String>,
    /// Its choices are HTML.
    pub quiz: Option<Quiz>,
    #[serde(flatten)]
    pub rules: StepRules,
}
