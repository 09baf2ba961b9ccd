//! What the editor asks of the agent's routes under `/v1/editor`. A path is absolute, or relative to `/root`.
//!
//! A file's *version* is a hash of its content. So a change of any speed or size has a new one, and a save that is
//! repeated finds that its work is done.

use serde::{Deserialize, Serialize};

/// The largest file that has a version, and so can be edited.
pub const TEXT_BYTES: u64 = 1 << 20;
/// The largest file that can be read or written.
pub const FILE_BYTES: u64 = 100 << 20;
/// Paths that one request may inspect.
pub const PATHS: usize = 64;
/// What is listed of one folder.
pub const ENTRIES: usize = 1000;
/// Gives the version of the file that is a reply's body. Not `ETag`, which proxies rewrite.
pub const VERSION_HEADER: &str = "labyard-version";
/// In place of a version: replace whatever file is there.
pub const ANY_VERSION: &str = "any";

/// What is at a path, after symbolic links.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    File,
    Folder,
    /// A pipe, a socket or a device.
    Special,
    Missing,
    /// Its name is not UTF-8, so no request can name it.
    BadName,
    #[default]
    #[serde(other)]
    Unreadable,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PathState {
    pub kind: Kind,
    pub version: Option<String>,
    /// Of a folder, in no order.
    pub entries: Vec<Entry>,
    /// The folder has more than these.
    pub truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SaveQuery {
    pub path: String,
    /// What the file must be now. Without one, it must not exist.
    pub version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rename {
    pub from: String,
    pub to: String,
}

/// Why the agent refused, as its status. None is 404, which is what an agent without these routes answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u16)]
pub enum Fault {
    ReadOnly = 403,
    Exists = 409,
    Missing = 410,
    Changed = 412,
    TooLarge = 413,
    NotAFile = 415,
    Other = 422,
    DiskFull = 507,
}

impl Fault {
    pub fn from_status(status: u16) -> Option<Self> {
        use Fault::*;
        [ReadOnly, Exists, Missing, Changed, TooLarge, NotAFile, Other, DiskFull]
            .into_iter()
            .find(|&fault| fault as u16 == status)
    }
}
