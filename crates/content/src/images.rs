//! The images that a lab's Markdown names.

use std::collections::BTreeMap;

use labyard_api::LabImage;

use crate::document::Document;
use crate::folder::Folder;
use crate::source::{Fault, Place};
use crate::{markdown, texts};

pub struct Named {
    pub place: Place,
    /// As the text has it.
    pub name: String,
    /// From the lab's root, unless it leaves the lab.
    pub path: Option<String>,
}

pub fn named(folder: &Folder, outline: &Document) -> Vec<Named> {
    let mut named = Vec::new();
    texts::each(folder, outline, |within, text, place| {
        let image =
            |name: String| Named { place: place(&name), path: LabImage::resolve(within, &name), name };
        named.extend(markdown::images(text).into_iter().map(image));
    });
    named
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
