//! The labs that are embedded in the binary.

use anyhow::Result;
use include_dir::{Dir, include_dir};
use labyard_api::Lab;
use labyard_content::{Folder, assemble, source};

static BUILTIN: Dir<'_> = include_dir!("$OUT_DIR/labs");

/// The labs that ship with Labyard.
pub fn builtin() -> Result<Vec<Lab>> {
    BUILTIN.dirs().map(|lab| Ok(assemble(&embedded_folder(lab)?)?.document.typed()?)).collect()
}

fn embedded_folder(root: &Dir<'_>) -> Result<Folder> {
    let mut files = Vec::new();
    let mut pending = vec![root];
    while let Some(directory) = pending.pop() {
        pending.extend(directory.dirs());
        for file in directory.files() {
            let relative = file.path().strip_prefix(root.path())?.to_string_lossy().into_owned();
            files.push((relative, source::decode(file.contents(), file.path())?));
        }
    }
    Ok(Folder::new(root.path().to_owned(), &root.path().to_string_lossy(), files))
}

#[cfg(test)]
mod tests {
    use labyard_content::compile;

    use super::*;

    #[test]
    fn the_binary_holds_the_labs_whole_but_for_their_answers() {
        let names: Vec<_> = builtin().unwrap().into_iter().filter_map(|lab| lab.metadata.name).collect();
        assert_eq!(names, ["iac-converge", "iac-drift", "iac-plan"]);
        for lab in BUILTIN.dirs() {
            let embedded = embedded_folder(lab).unwrap();
            let on_disk = Folder::read(&std::path::Path::new("../labs").join(lab.path())).unwrap();
            assert_eq!(compile(&on_disk).unwrap().document.value, compile(&embedded).unwrap().document.value);
            let secret = |path: &str| path.split('/').any(|part| matches!(part, "right" | "wrong" | "tests"));
            assert!(on_disk.files().any(|(path, _)| secret(path)));
            assert!(!embedded.files().any(|(path, _)| secret(path)));
        }
    }
}
