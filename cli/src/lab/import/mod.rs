//! `labyard lab import`: turns Killercoda and Katacoda scenarios into lab folders.
//!
//! [`tree`] reads the scenarios, [`labyard_content::import`] converts them, [`write`] makes the folders and
//! [`report`] says what became of each.

mod report;
mod tree;
mod write;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use labyard_content::import::{self, Imported, Note};
use labyard_content::{Folder, compile};

use self::report::{Report, Scenario};
use self::tree::Directory;
use crate::options::{Options, object_name};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A scenario's folder, or a folder with scenarios at any depth
    dir: PathBuf,
    /// The lab's folder, or for several scenarios the folder to make their labs in
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn run(Args { dir, out }: &Args, options: &Options) -> Result<ExitCode> {
    let tree = Directory::open(dir)?;
    let found = tree.search(out);
    if found.scenarios.is_empty() && found.unreadable.is_empty() {
        bail!(
            "{} holds no scenario: there is no index.json with `details` or `backend` in it",
            dir.display()
        );
    }
    let is_alone = found.scenarios == [""];
    let paths =
        found.scenarios.iter().map(|folder| if folder.is_empty() { tree.name() } else { folder.clone() });
    let names = import::lab_names(&Vec::from_iter(paths));

    let mut report = Report::new(found.notes, dir);
    for (folder, name) in found.scenarios.iter().zip(&names) {
        let lab = if is_alone { out.clone() } else { out.join(name) };
        let outcome = import_one(&tree, folder, name, &lab, is_alone);
        report.add(Scenario::new(dir, folder, lab, outcome));
    }
    for (folder, error) in found.unreadable {
        report.add(Scenario::new(dir, &folder, PathBuf::new(), Err(error)));
    }
    match options.output {
        Some(format) => format.print(&report)?,
        None => output::print(report.text())?,
    }
    Ok(report.exit_code())
}

/// Nothing is written unless it compiles.
fn import_one(tree: &Directory, folder: &str, name: &str, lab: &Path, is_alone: bool) -> Result<Vec<Note>> {
    let whole = std::path::absolute(lab).with_context(|| format!("cannot write {}", lab.display()))?;
    let folder_name = whole.file_name().unwrap_or_default().to_string_lossy();
    let own_name = object_name(&folder_name).is_err().then_some(name);
    let imported = import::convert(tree, folder, own_name)?;
    compile(&as_folder(&imported, lab, &folder_name)).context("the lab would be refused")?;
    write::lab(lab, &imported.files, is_alone)?;
    Ok(imported.notes)
}

fn as_folder(imported: &Imported, root: &Path, name: &str) -> Folder {
    let is_binary =
        |(path, _): &(String, Vec<u8>)| path.starts_with("assets/") || path.starts_with("images/");
    let (binaries, texts): (Vec<_>, Vec<_>) = imported.files.clone().into_iter().partition(is_binary);
    let texts = texts.into_iter().map(|(path, text)| (path, String::from_utf8_lossy(&text).into_owned()));
    Folder::new(root.to_owned(), name, texts).with_binaries(binaries)
}
