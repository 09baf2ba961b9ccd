//! Which cheats to try on one step.

use anyhow::Result;
use labyard_content::answers::Answer;

use super::accepted::Reasons;
use super::omit::{self, Omission};
use crate::lab::test::guest::label;

/// Each costs several runs of the check.
pub const MOST_FILES: usize = 20;
/// What tools write for themselves.
const NOT_TYPED: [&str; 9] = [
    "/.ansible/",
    "/.terraform/",
    "/.terraform.d/",
    "/.git/",
    "/.cache/",
    "/__pycache__/",
    "/var/cache/",
    "/var/lib/dpkg/",
    "/var/lib/apt/",
];

#[derive(Debug, PartialEq, Eq)]
pub struct Plan {
    /// The right answers, each with those of its omissions that are wanted.
    pub answers: Vec<(Answer, Vec<Omission>)>,
    pub accepted: Reasons,
    /// The starts of the names that are wanted, or none for all.
    prefixes: Vec<String>,
}

/// A file that a right answer wrote.
#[derive(Debug, PartialEq, Eq)]
pub struct Written {
    pub path: String,
    pub is_script: bool,
}

impl Plan {
    /// None if no cheat can be among the cases that start with one of `prefixes`.
    pub fn new(rights: &[Answer], prefixes: &[String], accepted: Reasons) -> Result<Option<Self>> {
        let mut plan = Self { answers: Vec::new(), accepted, prefixes: prefixes.to_vec() };
        if !plan.may_want("cheat/") {
            return Ok(None);
        }
        for answer in rights {
            let omissions =
                omit::omissions(answer)?.into_iter().filter(|omission| plan.wants(&omission.name));
            plan.answers.push((answer.clone(), omissions.collect()));
        }
        Ok(Some(plan))
    }

    pub fn wants(&self, name: &str) -> bool {
        self.prefixes.is_empty() || self.prefixes.iter().any(|prefix| name.starts_with(prefix))
    }

    /// Whether a name that starts so can be wanted.
    pub fn may_want(&self, start: &str) -> bool {
        self.wants(start) || self.prefixes.iter().any(|prefix| prefix.starts_with(start))
    }
}

impl Written {
    /// From lines of `script|file<TAB>PATH`: those that a learner might have typed, with /root first.
    pub fn parse_all(lines: &str) -> Vec<Self> {
        let is_typed = |path: &str| {
            !NOT_TYPED.iter().any(|part| path.contains(part))
                && (!path.starts_with("/usr/") || path.starts_with("/usr/local/"))
        };
        let files = lines.lines().filter_map(|line| line.split_once('\t')).filter(|(_, path)| is_typed(path));
        let mut files: Vec<_> =
            files.map(|(kind, path)| Self { path: path.to_owned(), is_script: kind == "script" }).collect();
        files.sort_by_key(|file| !file.path.starts_with("/root/"));
        files
    }

    /// The name of a cheat of this kind on the file, which is on that machine.
    pub fn cheat(&self, kind: &str, machine: Option<&str>) -> String {
        format!("cheat/{kind}:{}", label(machine, self.path.strip_prefix("/root/").unwrap_or(&self.path)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_named_from_root_and_those_of_tools_are_left_alone() {
        let lines = "file\t/etc/x\nscript\t/usr/bin/jq\nfile\t/root/a/.terraform/b\nscript\t/root/a/b.sh\n";
        let names: Vec<_> = Written::parse_all(lines).iter().map(|file| file.cheat("paste", None)).collect();
        assert_eq!(names, ["cheat/paste:a/b.sh", "cheat/paste:/etc/x"]);
    }
}
