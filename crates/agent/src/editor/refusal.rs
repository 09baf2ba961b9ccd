//! Why a file could not be read or changed, as a status for programs and a line for people.

use std::io::{self, ErrorKind};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use labyard_protocol::editor::{FILE_BYTES, Fault};

#[derive(Debug)]
pub struct Refusal {
    fault: Fault,
    message: String,
}

impl Refusal {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into() }
    }

    pub fn too_large() -> Self {
        Self::new(Fault::TooLarge, format!("a file is at most {FILE_BYTES} bytes"))
    }

    pub fn not_a_file() -> Self {
        Self::new(Fault::NotAFile, "it is a folder, a pipe, a socket or a device, and not a file")
    }

    pub fn exists() -> Self {
        Self::new(Fault::Exists, "something of that name exists already")
    }

    /// `/proc` refuses a new entry by saying that it does not exist.
    pub fn to_create(error: io::Error) -> Self {
        if error.kind() == ErrorKind::NotFound { Self::read_only() } else { error.into() }
    }

    fn read_only() -> Self {
        Self::new(Fault::ReadOnly, "the place is read-only or protected")
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => Self::new(Fault::Missing, "no such file or folder"),
            ErrorKind::AlreadyExists => Self::exists(),
            ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied => Self::read_only(),
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                Self::new(Fault::DiskFull, "the disk is full; delete something and try again")
            }
            ErrorKind::NotADirectory => Self::new(Fault::Other, "a file is where the path needs a folder"),
            ErrorKind::ExecutableFileBusy => {
                Self::new(Fault::Other, "it is a program that is running; stop it or delete it first")
            }
            ErrorKind::CrossesDevices => {
                Self::new(Fault::Other, "the new path is on another file system; use mv in a terminal")
            }
            _ => Self::new(Fault::Other, error.to_string()),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (StatusCode::from_u16(self.fault as u16).unwrap_or(StatusCode::UNPROCESSABLE_ENTITY), self.message)
            .into_response()
    }
}
