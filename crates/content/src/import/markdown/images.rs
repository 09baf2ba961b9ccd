//! Copies the images that the texts show into the lab's `images` folder, once each.

use std::collections::BTreeMap;

use labyard_api::{LabImage, limits};
use percent_encoding::percent_decode_str;

use crate::import::names::{Taken, slug};
use crate::import::reader::{Reader, Unread, base_name, join};
use crate::import::text::Text;

pub(in crate::import) struct Images {
    /// By their paths in the lab.
    pub files: BTreeMap<String, Vec<u8>>,
    /// The bytes that the lab's assets have left.
    room: usize,
    names: Taken,
}

impl Images {
    pub fn new(room: usize) -> Self {
        Self { files: BTreeMap::new(), room, names: Taken::default() }
    }

    /// The path in the lab of the image that `text` calls `url` at `offset`.
    pub(super) fn copy(
        &mut self,
        url: &str,
        text: &Text,
        offset: usize,
        reader: &mut Reader<'_>,
    ) -> Option<String> {
        let place = text.place(offset);
        let name = percent_decode_str(url.split(['?', '#']).next()?).decode_utf8_lossy();
        let beside = join(&join(&text.file, ".."), &name);
        // Katacoda looks from the scenario's folder, and has absolute addresses for its assets.
        let from_assets =
            name.rfind("assets/").filter(|_| name.starts_with('/')).map_or(&*name, |at| &name[at..]);
        let bytes = reader.tree.read_image(&beside).or_else(|unread| match unread {
            Unread::Missing => reader.tree.read(&join(reader.folder, from_assets)).map_err(|_| unread),
            _ => Err(unread),
        });
        let bytes =
            bytes.map_err(|unread| reader.note_unread(&place, &format!("the image {name}"), &unread)).ok()?;
        let Some((stem, extension)) =
            base_name(&beside).rsplit_once('.').filter(|_| LabImage::media_type(&name).is_some())
        else {
            reader
                .notes
                .left_out(&place, format!("the image {name}, which is not PNG, JPEG, GIF, WebP or SVG"));
            return None;
        };
        if bytes.is_empty() {
            reader.notes.warn(&place, format!("the image {name} is empty"));
            return None;
        }
        let path = match self.files.iter().find(|(_, known)| **known == bytes) {
            Some((path, _)) => path.clone(),
            None if bytes.len() > self.room || self.files.len() == limits::IMAGES => {
                let limit = format!(
                    "{} images, and {} MiB of assets and images",
                    limits::IMAGES,
                    limits::ASSET_BYTES >> 20
                );
                reader.notes.left_out(&place, format!("the image {name}, since a lab holds at most {limit}"));
                return None;
            }
            None => {
                let stem =
                    Some(slug(stem)).filter(|stem| !stem.is_empty()).unwrap_or_else(|| "image".to_owned());
                let path = format!("images/{}.{}", self.names.claim(&stem), extension.to_lowercase());
                self.room -= bytes.len();
                self.files.insert(path.clone(), bytes);
                path
            }
        };
        reader.notes.changed(&place, format!("the image {name} became {path}"));
        Some(path)
    }
}
