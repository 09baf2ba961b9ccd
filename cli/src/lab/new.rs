//! `labyard lab new`: writes out the example lab.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use include_dir::{Dir, include_dir};
use labyard_api::names;
use labyard_content::source;

use crate::options::object_name;
use crate::output;

static EXAMPLE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/example-lab");

#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder. Its name becomes the lab's
    dir: PathBuf,
}

pub fn run(Args { dir }: &Args) -> Result<ExitCode> {
    let shown = dir.display();
    if dir.exists() && !source::entries(dir)?.is_empty() {
        bail!("{shown} is not empty; choose a new folder");
    }
    std::fs::create_dir_all(dir)
        .and_then(|()| EXAMPLE.extract(dir))
        .with_context(|| format!("cannot write {shown}"))?;

    let folder_name = dir.canonicalize()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if object_name(&folder_name).is_err() {
        let outline = dir.join("lab.yaml");
        let name = names::hashed(&folder_name, &[&folder_name]);
        std::fs::write(&outline, format!("name: {name}\n{}", source::read_text(&outline)?))?;
    }
    output::note(format!(
        "Made a lab of two steps in {shown}. Next:\n  labyard lab test {shown}\n  labyard apply -f {shown}"
    ));
    Ok(ExitCode::SUCCESS)
}
