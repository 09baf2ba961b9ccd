//! The images that a lab's Markdown names.

use std::collections::BTreeMap;

use labyard_api::LabImage;

use crate::document::{Document, items};
use crate::folder::{Folder, is_shown};
use crate::markdown;
use crate::source::{Fault, Place};

pub struct Named {
    pub place: Place,
    /// As the text has it.
    pub name: String,
    /// From the lab's root, unless it leaves the lab.
    pub path: Option<String>,
}

pub fn named(folder: &Folder, outline: &Document) -> Vec<Named> {
    let mut named = Vec::new();
    let mut add = |within: &str, text: &str, place: &dyn Fn(&str) -> Place| {
        let image =
            |name: String| Named { place: place(&name), path: LabImage::resolve(within, &name), name };
        named.extend(markdown::images(text).into_iter().map(image));
    };
    // A longer text is refused, and is not worth searching line by line.
    let is_within_limit = |text: &str| text.trim_end().chars().count() <= labyard_api::limits::TEXT;
    for (file, text) in folder.files().filter(|(file, text)| is_shown(file) && is_within_limit(text)) {
        let within = file.rsplit_once('/').map_or("", |(within, _)| within);
        add(within, text, &|name| Place::new(folder.root.join(file), line_of(text, name)));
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
                    add(&within, choice.as_str().unwrap_or_default(), &place);
                }
            }
        }
    }
    named
}

/// The name has been decoded, so the text may have it in another spelling.
fn line_of(text: &str, name: &str) -> usize {
    let spellings = [format!("]({name}"), name.to_owned(), name.replace(' ', "%20"), "![".to_owned()];
    let offset = spellings.iter().find_map(|spelling| text.find(spelling)).unwrap_or(0);
    text[..offset].matches('\n').count() + 1
}

/// The content of each image, by its path. One that cannot be shown leaves a gap on the page, and a warning.
pub fn gather<'a>(
    folder: &'a Folder,
    outline: &Document,
    warnings: &mut Vec<Fault>,
) -> BTreeMap<String, &'a [u8]> {
    let mut images = BTreeMap::new();
    for Named { place, name, path } in named(folder, outline) {
        let Some(path) = path else {
            warnings.push(place.fault(format!(
                "the image {name:?} is outside the lab's folder, and is not shown; move it in"
            )));
            continue;
        };
        match (LabImage::media_type(&path), folder.binaries.get(&path)) {
            (None, _) => warnings.push(
                place.fault(format!("the image {name:?} is not shown; use PNG, JPEG, GIF, WebP or SVG")),
            ),
            (_, None) => {
                warnings.push(place.fault(format!("the image {name:?} is missing: there is no {path}")))
            }
            (_, Some(bytes)) => _ = images.insert(path, &bytes[..]),
        }
    }
    images
}
