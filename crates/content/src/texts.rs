//! All the Markdown of a lab folder: its files, and the choices of its quizzes.

use crate::document::{Document, items};
use crate::folder::{Folder, is_shown};
use crate::source::Place;

/// `visit` takes a text's folder within the lab, the text, and what gives the place of a link or an image in it.
pub fn each(folder: &Folder, outline: &Document, mut visit: impl FnMut(&str, &str, &dyn Fn(&str) -> Place)) {
    // A longer text is refused, and is not worth searching line by line.
    let is_within_limit = |text: &str| text.trim_end().chars().count() <= labyard_api::limits::TEXT;
    for (file, text) in folder.files().filter(|(file, text)| is_shown(file) && is_within_limit(text)) {
        let within = file.rsplit_once('/').map_or("", |(within, _)| within);
        visit(within, text, &|name| Place::new(folder.root.join(file), line_of(text, name)));
    }
    let translations = items(outline.value.get("translations")).enumerate();
    let lists = translations.map(|(index, text)| (format!("translations[{index}].steps"), text.get("steps")));
    for (list, steps) in lists.chain([("steps".to_owned(), outline.value.get("steps"))]) {
        for (index, step) in items(steps).enumerate() {
            let within = format!("steps/{}", step["id"].as_str().unwrap_or_default());
            for (field, choices) in
                [("quiz.choices", step["quiz"].get("choices")), ("choices", step.get("choices"))]
            {
                for (number, choice) in items(choices).enumerate() {
                    let place = |_: &str| outline.origin(&format!("{list}[{index}].{field}[{number}]"));
                    visit(&within, choice.as_str().unwrap_or_default(), &place);
                }
            }
        }
    }
}

/// The name has been decoded, so the text may have it in another spelling.
fn line_of(text: &str, name: &str) -> usize {
    let spellings = [format!("]({name}"), name.to_owned(), name.replace(' ', "%20"), "![".to_owned()];
    let offset = spellings.iter().find_map(|spelling| text.find(spelling)).unwrap_or(0);
    text[..offset].matches('\n').count() + 1
}
