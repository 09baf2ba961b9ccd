//! The labs that are embedded in the binary.

use anyhow::Result;
use include_dir::{Dir, include_dir};
use labyard_api::{Lab, LabImage};
use labyard_content::{Folder, Manifest, assemble, source};

static BUILTIN: Dir<'_> = include_dir!("$OUT_DIR/labs");

/// The labs that ship with Labyard.
pub fn builtin() -> Result<Vec<Lab>> {
    builtin_manifests()?.iter().map(|lab| Ok(lab.document.typed()?)).collect()
}

/// Those labs with the ConfigMaps that must be installed beside them.
pub fn builtin_manifests() -> Result<Vec<Manifest>> {
    BUILTIN.dirs().map(|lab| assemble(&embedded_folder(lab)?)).collect()
}

fn embedded_folder(root: &Dir<'_>) -> Result<Folder> {
    let (mut texts, mut binaries) = (Vec::new(), Vec::new());
    let mut pending = vec![root];
    while let Some(directory) = pending.pop() {
        pending.extend(directory.dirs());
        for file in directory.files() {
            let relative = file.path().strip_prefix(root.path())?.to_string_lossy().into_owned();
            if relative.starts_with("assets/") || LabImage::media_type(&relative).is_some() {
                binaries.push((relative, file.contents().to_vec()));
            } else if [".yaml", ".md", ".sh"].iter().any(|ending| relative.ends_with(ending)) {
                texts.push((relative, source::decode(file.contents(), file.path())?));
            }
        }
    }
    Ok(Folder::new(root.path().to_owned(), &root.path().to_string_lossy(), texts).with_binaries(binaries))
}

#[cfg(test)]
mod tests {
    use labyard_content::compile;

    use super::*;

    #[test]
    fn the_binary_holds_the_labs_whole_but_for_their_answers() {
        let mut paths = source::entries("../labs".as_ref()).unwrap();
        paths.retain(|path| Folder::is_lab(path));
        assert!(paths.len() >= 3);
        assert_eq!(BUILTIN.dirs().count(), paths.len());
        for path in paths {
            let embedded = embedded_folder(BUILTIN.get_dir(path.file_name().unwrap()).unwrap()).unwrap();
            let on_disk = Folder::read(&path).unwrap();
            let [read, held] = [&on_disk, &embedded].map(|folder| compile(folder).unwrap());
            assert_eq!(read.document.value, held.document.value);
            assert!(read.config_maps == held.config_maps);
            assert_eq!(read.warnings, []);
            let secret = |path: &str| path.split('/').any(|part| matches!(part, "right" | "wrong" | "tests"));
            assert!(on_disk.files().any(|(path, _)| secret(path)));
            assert!(!embedded.files().any(|(path, _)| secret(path)));
        }
    }
}
