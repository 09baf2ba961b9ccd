//! A lab's text as the learner's page shows it: in one language, and as HTML that cannot act.

use std::sync::{Arc, Weak};

use axum::body::Bytes;
use labyard_api::{Lab, LabPort, LabSpec, Language, Translation};
use labyard_content::markdown;
use parking_lot::Mutex;

use crate::view;
use crate::wire::{LabText, PortText, StepText};

/// Each lab's text, rendered once for all its learners and kept for as long as the cache keeps that version of it.
#[derive(Default)]
pub struct Texts(Mutex<Vec<Rendered>>);

struct Rendered {
    lab: Weak<Lab>,
    translation: Option<Language>,
    json: Bytes,
}

impl Texts {
    /// The [`LabText`] as JSON.
    pub fn json(&self, lab: &Arc<Lab>, wanted: &str) -> Bytes {
        let translation = choose(&lab.spec, wanted).map(|translation| translation.language.clone());
        let is_it =
            |text: &&Rendered| text.lab.as_ptr() == Arc::as_ptr(lab) && text.translation == translation;
        if let Some(text) = self.0.lock().iter().find(is_it) {
            return text.json.clone();
        }
        let json = Bytes::from(serde_json::json!(lab_text(&lab.spec, wanted)).to_string());
        let mut texts = self.0.lock();
        texts.retain(|text| text.lab.strong_count() > 0);
        texts.push(Rendered { lab: Arc::downgrade(lab), translation, json: json.clone() });
        json
    }
}

/// `wanted` is a list of language tags with commas between them, the best first.
fn lab_text(lab: &LabSpec, wanted: &str) -> LabText {
    let original = language(lab);
    let translations = lab.translations.iter().map(|translation| translation.language.to_string());
    let languages = std::iter::once(original.to_owned()).chain(translations).collect();
    let translation = choose(lab, wanted);
    let lab = translation.map_or_else(|| lab.clone(), |translation| lab.translated(translation));
    let steps = lab.steps.iter().map(|step| {
        let html = |text: &str| markdown::to_html_in(&format!("steps/{}", step.id), text);
        StepText {
            id: step.id.to_string(),
            title: step.title.clone(),
            task: html(&step.task),
            hint: step.hint.as_deref().map(html),
            quiz: view::quiz(step, html),
            rules: view::rules(step),
        }
    });
    let ports = lab.ports.iter().cloned().map(|LabPort { port, title, machine }| PortText {
        port,
        title,
        machine: machine.map(|name| name.to_string()),
    });
    LabText {
        language: language(&lab).to_owned(),
        languages,
        note: translation.and_then(|translation| translation.note.clone()),
        intro: lab.intro.as_deref().map(markdown::to_html),
        steps: steps.collect(),
        finish: lab.finish.as_deref().map(markdown::to_html),
        ports: ports.collect(),
        description: lab.description,
        title: lab.title,
    }
}

fn language(lab: &LabSpec) -> &str {
    lab.language.as_ref().map_or("en", Language::as_str)
}

/// The language of the text that this reader is shown.
pub fn best_language<'a>(lab: &'a LabSpec, wanted: &str) -> &'a str {
    choose(lab, wanted).map_or(language(lab), |translation| translation.language.as_str())
}

/// The translation that suits the reader best, unless the original does.
pub fn choose<'a>(lab: &'a LabSpec, wanted: &str) -> Option<&'a Translation> {
    let translations = lab.translations.iter().map(|text| (text.language.as_str(), Some(text)));
    let offers: Vec<_> = std::iter::once((language(lab), None)).chain(translations).collect();
    let primary = |tag: &str| tag.split('-').next().unwrap_or(tag).to_ascii_lowercase();
    let best = wanted.split(',').map(str::trim).find_map(|tag| {
        let exact = offers.iter().find(|(offer, _)| offer.eq_ignore_ascii_case(tag));
        exact.or_else(|| offers.iter().find(|(offer, _)| primary(offer) == primary(tag)))
    });
    best?.1
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_wanted_language_that_the_lab_has_is_chosen() {
        let translations = ["ja", "pt-PT", "pt-BR"].map(|language| json!({"language": language}));
        let lab = serde_json::from_value(json!({"translations": translations})).unwrap();
        for (wanted, chosen) in
            [("fr, ja-JP, en", "ja"), ("en-GB,ja", "en"), ("pt-br", "pt-BR"), ("pt", "pt-PT"), ("", "en")]
        {
            assert_eq!(lab_text(&lab, wanted).language, chosen, "{wanted}");
        }
    }
}
