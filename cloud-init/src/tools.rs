//! The tools in `guest/tools`, whose README says what a tool's folder holds.

use include_dir::{Dir, File, include_dir};

use crate::{Error, UserData};

pub static FOLDERS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/guest/tools");

pub const STANDARD: [&str; 2] = ["docker", "opentofu"];
/// The stage with this number installs every package.
const PACKAGE_STAGE: u8 = 10;

/// A machine's tools, by name and each once, and the stages that they bring.
pub struct Tools {
    pub names: Vec<String>,
    /// In the order in which they are reported.
    stages: Vec<Stage>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Stage {
    number: u8,
    name: &'static str,
    /// It needs no package, so it need not wait for them.
    is_beside: bool,
}

impl Tools {
    pub fn of(data: &UserData) -> Result<Self, Error> {
        let mut names = data.tools.clone().unwrap_or_else(|| STANDARD.map(String::from).into());
        names.sort();
        names.dedup();
        let mut stages = Vec::new();
        for name in &names {
            let unknown =
                || Error::Invalid { field: "a tool", value: name.clone(), expected: "one of Labyard's" };
            let folder = FOLDERS.get_dir(name).ok_or_else(unknown)?;
            let is_beside = !folder.files().any(|file| file_name(file) == "packages.sh");
            stages.extend(folder.files().filter_map(stage_of).map(|(number, name)| Stage {
                number,
                name,
                is_beside,
            }));
        }
        if stages.iter().all(|stage| stage.number != PACKAGE_STAGE) {
            stages.push(Stage { number: PACKAGE_STAGE, name: "packages", is_beside: false });
        }
        stages.sort();
        Ok(Self { names, stages })
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|tool| tool == name)
    }

    pub fn stages(&self) -> impl Iterator<Item = &'static str> {
        self.stages.iter().map(|stage| stage.name)
    }

    /// The stages that run one after another, either with the packages or beside them.
    pub fn lane(&self, is_beside: bool) -> impl Iterator<Item = &'static str> {
        self.stages.iter().filter(move |stage| stage.is_beside == is_beside).map(|stage| stage.name)
    }
}

/// Every tool's scripts: the tool's name, the script's path below `/usr/local/lib/labyard`, and its text.
pub fn scripts() -> impl Iterator<Item = (&'static str, String, &'static [u8])> {
    FOLDERS.dirs().flat_map(|folder| {
        let tool = folder.path().to_str().unwrap_or_default();
        folder.files().filter(|file| file_name(file).ends_with(".sh")).map(move |file| {
            let path = match stage_of(file) {
                Some((_, stage)) => format!("stages/{stage}.sh"),
                None => format!("tools/{tool}/{}", file_name(file)),
            };
            (tool, path, file.contents())
        })
    })
}

fn file_name(file: &File<'static>) -> &'static str {
    file.path().file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The number and the name of a file called `NN-NAME.sh`.
fn stage_of(file: &File<'static>) -> Option<(u8, &'static str)> {
    let (number, name) = file_name(file).strip_suffix(".sh")?.split_once('-')?;
    Some((number.parse().ok()?, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stages(tools: Option<&[&str]>) -> [Vec<&'static str>; 2] {
        let tools = tools.map(|names| names.iter().map(ToString::to_string).collect());
        let tools = Tools::of(&UserData { tools, ..UserData::default() }).unwrap();
        [tools.stages().collect(), tools.lane(true).collect()]
    }

    #[test]
    fn stages_follow_the_tools_however_those_are_listed() {
        let standard = [vec!["docker", "opentofu", "providers", "images"], vec!["opentofu", "providers"]];
        assert_eq!(stages(None), standard);
        assert_eq!(stages(Some(&["opentofu", "docker", "docker"])), standard);
        assert_eq!(stages(Some(&[])), [vec!["packages"], vec![]]);
        assert_eq!(stages(Some(&["ssh"])), [vec!["packages", "ssh"], vec![]]);
    }

    #[test]
    fn the_catalog_lists_every_folder_and_no_other() {
        let catalog = FOLDERS.get_file("catalog").unwrap().contents_utf8().unwrap();
        let mut listed: Vec<_> = catalog
            .lines()
            .filter(|line| !line.starts_with('#'))
            .filter_map(|line| line.split(' ').next())
            .collect();
        listed.sort_unstable();
        let folders: Vec<_> = FOLDERS.dirs().map(|folder| folder.path().to_str().unwrap()).collect();
        assert_eq!(listed, folders);
    }
}
