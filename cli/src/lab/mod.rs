//! Lab folders: compiling one into a Lab, making a new one, and proving that its graders are fair.

mod answers;
mod compile;
mod folder;
mod new;
mod syntax;
mod test;
mod translations;

use std::process::ExitCode;

use anyhow::Result;
use include_dir::{Dir, include_dir};
use labyard_api::Lab;

pub use self::folder::Folder;
use crate::manifest::Manifest;
use crate::options::Options;
use crate::source;

static BUILTIN: Dir<'_> = include_dir!("$OUT_DIR/labs");

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a small lab that works, to start from
    New(new::Args),
    /// Prove that a lab's graders refuse its wrong answers and pass its right ones
    Test(test::Args),
}

pub async fn run(command: Command, options: &Options) -> Result<ExitCode> {
    match command {
        Command::New(args) => new::run(&args),
        Command::Test(args) => test::run(args, options).await,
    }
}

/// The Lab that a folder describes, once every script in it is known to parse.
pub fn compile(folder: &Folder) -> Result<Manifest> {
    let manifest = compile::assemble(folder)?;
    source::refuse(syntax::faults(folder)?)?;
    Ok(manifest)
}

/// The labs that ship with Labyard.
pub fn builtin() -> Result<Vec<Lab>> {
    BUILTIN.dirs().map(|lab| Ok(compile::assemble(&Folder::embedded(lab)?)?.document.typed()?)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_binary_holds_the_labs_whole_but_for_their_answers() {
        let names: Vec<_> = builtin().unwrap().into_iter().filter_map(|lab| lab.metadata.name).collect();
        assert_eq!(names, ["iac-converge", "iac-drift", "iac-plan"]);
        for lab in BUILTIN.dirs() {
            let embedded = Folder::embedded(lab).unwrap();
            let on_disk = Folder::read(&std::path::Path::new("../labs").join(lab.path())).unwrap();
            assert_eq!(compile(&on_disk).unwrap().document.value, compile(&embedded).unwrap().document.value);
            let secret = |path: &str| path.split('/').any(|part| matches!(part, "right" | "wrong" | "tests"));
            assert!(on_disk.files().any(|(path, _)| secret(path)));
            assert!(!embedded.files().any(|(path, _)| secret(path)));
        }
    }
}
