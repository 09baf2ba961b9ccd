//! A Lab's assets and images. They are too large for the Lab itself, which names the ConfigMaps that hold them.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{MachineName, limits, names};

/// A client-side `kubectl apply` repeats an object, with its data as base64, in an annotation of at most 256 KiB.
const PART_BYTES: usize = 180 * 1024;
/// Enough for [`limits::ASSET_BYTES`] that do not compress, and the archive's headers.
const MAX_PARTS: usize = 128;
const PART_PREFIX: &str = "labyard-blob-";
const PART_KEY: &str = "data";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LabFile {
    /// A file or a folder among the assets, or . for all of them.
    #[schemars(length(min = 1, max = limits::PATH))]
    pub from: String,
    /// The absolute path that it gets in the machine. Missing parents are made.
    #[schemars(length(max = limits::PATH), pattern("^/"))]
    pub to: String,
    /// The mode of each file, as octal text such as "0755". The default is 0755 for a script with a #! line or a compiled program, and 0644 for others.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4), pattern("^[0-7]{3,4}$"))]
    pub mode: Option<String>,
    /// Which of the Lab's `machines` gets it. The default is the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LabImage {
    /// Where the image is in the lab's folder, such as steps/one/diagram.svg.
    #[schemars(length(min = 1, max = limits::PATH))]
    pub path: String,
    /// Its content.
    pub blob: Blob,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Blob {
    /// The SHA-256 of the whole, in hexadecimal.
    #[schemars(length(max = 64), pattern("^[a-f0-9]{64}$"))]
    pub digest: String,
    /// Its size in bytes.
    #[schemars(range(max = Blob::MAX_BYTES))]
    pub size: u64,
    /// The immutable ConfigMaps in the Lab's namespace that hold it, in order. Each is named by its own digest.
    #[schemars(length(max = MAX_PARTS), inner(length(max = 77), pattern("^labyard-blob-[a-f0-9]{64}$")))]
    pub parts: Vec<String>,
}

impl LabImage {
    /// The media type of an image at `path`, if it is of a kind that a lab can show.
    pub fn media_type(path: &str) -> Option<&'static str> {
        match &*path.rsplit_once('.')?.1.to_ascii_lowercase() {
            "png" => Some("image/png"),
            "jpg" | "jpeg" => Some("image/jpeg"),
            "gif" => Some("image/gif"),
            "webp" => Some("image/webp"),
            "svg" => Some("image/svg+xml"),
            _ => None,
        }
    }

    /// The path from the lab's root of what a text in `folder` calls `relative`, unless that leaves the lab.
    pub fn resolve(folder: &str, relative: &str) -> Option<String> {
        let mut parts = Vec::new();
        for part in folder.split('/').chain(relative.split('/')) {
            match part {
                "" | "." => {}
                ".." => _ = parts.pop()?,
                name => parts.push(name),
            }
        }
        (!relative.starts_with('/')).then(|| parts.join("/"))
    }
}

impl Blob {
    /// The label that every part has.
    pub const LABEL: &str = "labyard.dev/blob";
    pub const MAX_BYTES: usize = MAX_PARTS * PART_BYTES;

    /// The blob of these bytes, and the ConfigMaps that hold it.
    pub fn split(bytes: &[u8]) -> (Self, Vec<ConfigMap>) {
        let maps: Vec<_> = bytes.chunks(PART_BYTES).map(Self::part).collect();
        let parts = maps.iter().filter_map(|map| map.metadata.name.clone()).collect();
        (Self { digest: digest(bytes), size: bytes.len() as u64, parts }, maps)
    }

    /// The ConfigMap that holds these bytes.
    pub fn part(bytes: &[u8]) -> ConfigMap {
        let labels = [(Self::LABEL, "true"), (names::MANAGED_BY, names::MANAGER)];
        ConfigMap {
            metadata: ObjectMeta {
                name: Some(format!("{PART_PREFIX}{}", digest(bytes))),
                labels: Some(labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into()),
                ..ObjectMeta::default()
            },
            immutable: Some(true),
            binary_data: Some([(PART_KEY.to_owned(), ByteString(bytes.to_vec()))].into()),
            data: None,
        }
    }

    /// Whether a ConfigMap of this name is meant as a part.
    pub fn is_part_name(name: &str) -> bool {
        let is_hex = |digest: &str| digest.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        name.strip_prefix(PART_PREFIX).is_some_and(|digest| digest.len() == 64 && is_hex(digest))
    }

    /// What a part holds, unless that is not what its name says.
    pub fn content(part: &ConfigMap) -> Option<&[u8]> {
        let bytes = &*part.binary_data.as_ref()?.get(PART_KEY)?.0;
        (part.metadata.name.as_ref()?.strip_prefix(PART_PREFIX)? == digest(bytes)).then_some(bytes)
    }

    /// Whether these are the blob's bytes.
    pub fn matches(&self, bytes: &[u8]) -> bool {
        bytes.len() as u64 == self.size && digest(bytes) == self.digest
    }
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
