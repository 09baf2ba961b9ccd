//! Makes a right answer's versions with one command left out. bash itself says where a command ends.

use std::ops::Range;

use anyhow::{Context, Result};
use labyard_content::answers::Answer;

/// These only serve other commands. Without them the rest would wait for nothing, or work on other files than meant.
const KEPT: &[&str] = &[
    ".", ":", "alias", "cd", "declare", "exit", "export", "function", "mapfile", "popd", "pushd", "read",
    "readonly", "return", "set", "shopt", "sleep", "source", "trap", "true", "unset", "wait",
];
const SLUG_BYTES: usize = 48;

#[derive(Debug, PartialEq, Eq)]
pub struct Omission {
    pub name: String,
    /// What is left out.
    pub command: String,
    /// What is left.
    pub script: String,
}

pub fn omissions(answer: &Answer) -> Result<Vec<Omission>> {
    let script = &answer.script;
    let commands = commands(script).context("cannot find an answer's commands; install bash")?;
    let mut omissions: Vec<Omission> = Vec::new();
    // Without its only command an answer is the untouched case.
    for range in commands.iter().filter(|range| commands.len() > 1 && acts(&script[(*range).clone()])) {
        let command = script[range.clone()].to_owned();
        let stem = format!("cheat/omit:{}:{}", answer.name.trim_start_matches("right/"), slug(&command));
        let mut name = stem.clone();
        for number in 2.. {
            if omissions.iter().all(|other| other.name != name) {
                break;
            }
            name = format!("{stem}:{number}");
        }
        omissions.push(Omission {
            name,
            command,
            script: format!("{}:{}", &script[..range.start], &script[range.end..]),
        });
    }
    Ok(omissions)
}

/// Where the commands at the top level are. `a; b` and `a && b` are two.
fn commands(script: &str) -> std::io::Result<Vec<Range<usize>>> {
    let mut separators: Vec<_> =
        ["\n", ";", "&&"].iter().flat_map(|text| script.match_indices(text)).collect();
    separators.push((script.len(), ""));
    separators.sort_unstable();
    let (mut commands, mut start) = (Vec::new(), 0);
    for (at, separator) in separators {
        let Some(text) = script.get(start..at) else { continue };
        // `fi` is an error only where a new command begins: not in a comment, nor after a backslash.
        if !parses(text)? || (!separator.is_empty() && parses(&format!("{text}{separator} fi"))?) {
            continue;
        }
        let command = text.trim();
        if !command.is_empty() && !command.starts_with('#') {
            let from = start + text.len() - text.trim_start().len();
            commands.push(from..from + command.len());
        }
        start = at + separator.len();
    }
    Ok(commands)
}

/// An unclosed here-document is only a warning, so anything that bash says counts.
fn parses(text: &str) -> std::io::Result<bool> {
    let output = labyard_content::parse_with_bash(text)?;
    Ok(output.status.success() && output.stderr.is_empty())
}

/// Whether a command is more than a definition or a setting of the shell's.
fn acts(command: &str) -> bool {
    let is_name =
        |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let assigned = |word: &str| word.find(['=', '[', '+']).is_some_and(|at| is_name(&word[..at]));
    let is_plain = |word: &str| !word.contains(['\'', '"', '(', '`', '{', '\\']);
    let is_function = command
        .split_once('(')
        .is_some_and(|(name, rest)| is_name(name.trim()) && rest.trim_start().starts_with(')'));
    // In `A=1 make`, the command is the first word that is no assignment.
    let program = command.split_whitespace().find(|word| !(assigned(word) && is_plain(word)));
    !is_function
        && program.is_some_and(|word| !assigned(word) && !word.starts_with('#') && !KEPT.contains(&word))
}

/// The command's first words, which stay the same when other lines are edited.
fn slug(command: &str) -> String {
    let words = command.lines().next().unwrap_or_default().split(|c: char| !c.is_alphanumeric());
    let slug = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    match slug[..slug.floor_char_boundary(SLUG_BYTES)].trim_end_matches('-') {
        "" => "command".to_owned(),
        slug => slug.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(script: &str) -> Vec<Omission> {
        omissions(&Answer { name: "right/a".into(), script: script.into(), expect: Vec::new() }).unwrap()
    }

    #[test]
    fn only_whole_commands_are_left_out_and_the_rest_still_parses() {
        let commands = [
            "cat >f <<'END' && chmod +x f\none; two && three\n\nEND",
            "tofu plan \\\n  -out=x",
            "ls |\n  sort",
            "for x in a b; do\n  touch $x && echo\ndone",
            "if [[ a && b ]]; then c; fi",
            "case $x in a) b ;; esac",
            "echo 'a;\nb' \"$(c; d)\" 語 # e; f",
            r"find . -exec rm {} \; -print",
            "(cd x; make) || true",
            "nohup server &>log &",
            "TF_VAR_x=1 tofu apply",
        ];
        let omissions = of(&format!("#!/bin/bash\n# a; b \\\n{}", commands.join("\n")));
        assert_eq!(omissions.iter().map(|omission| &omission.command).collect::<Vec<_>>(), commands);
        assert!(omissions.iter().all(|omission| parses(&omission.script).unwrap()));
    }

    #[test]
    fn a_list_is_split_and_repeated_commands_get_their_own_names() {
        let shown: Vec<_> =
            of("make &&\n  make; make\n").into_iter().map(|it| (it.name, it.script)).collect();
        let expected = [
            ("cheat/omit:a:make", ": &&\n  make; make\n"),
            ("cheat/omit:a:make:2", "make &&\n  :; make\n"),
            ("cheat/omit:a:make:3", "make &&\n  make; :\n"),
        ];
        assert_eq!(shown, expected.map(|(name, script)| (name.to_owned(), script.to_owned())));
    }

    #[test]
    fn what_says_where_the_other_commands_work_is_never_left_out() {
        let script = "set -e\ncd /x\ndir=/y\na=1 b=2 # c\nlist=(a b)\nz=$(pwd -P)\nf() {\n  g\n}\nfunction h { i; }\nrm -r $dir/*";
        assert_eq!(of(script).into_iter().map(|it| it.name).collect::<Vec<_>>(), ["cheat/omit:a:rm-r-dir"]);
        assert_eq!(of("# Only one.\ntouch x\n"), []);
    }
}
