//! What lab authors write, and what becomes of it. No cluster is involved.
//!
//! [`compile()`] turns a lab [`Folder`] into a [`Manifest`], which is any resource that has been checked against its
//! schema. A [`Document`] remembers the line of each field, so that errors can point at it. [`markdown`] renders a
//! lab's text, and [`check_script`] joins a step's check to the check library.

pub mod answers;
mod assets;
mod compile;
mod document;
mod folder;
mod images;
pub mod import;
mod lab_rules;
mod library;
mod machines;
mod manifest;
pub mod markdown;
mod ports;
mod read;
mod schema;
pub mod scripts;
pub mod source;
mod strays;
mod syntax;
mod texts;
mod translations;

pub use compile::{assemble, compile};
pub use document::Document;
pub use folder::Folder;
pub use library::{check_script, in_language, locate_errors};
pub use manifest::Manifest;
pub use syntax::parse_with_bash;
