//! No reason of the check library, or of a lab that comes in Japanese, reaches the page in English.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use labyard_tests::repository;
use serde_json::Value;

/// How the comment above a shell function names an argument that ends up in a reason.
const WORDED: [&str; 3] = ["WHAT", "WHEN", "SITUATION"];

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn join(files: impl IntoIterator<Item = PathBuf>) -> String {
    files.into_iter().filter(|file| file.exists()).map(|file| fs::read_to_string(file).unwrap()).collect()
}

/// Splits a script into its code, without comments, and its Japanese by English text.
fn split(script: &str) -> (String, BTreeMap<&str, &str>) {
    let (before, rest) = script.split_once("translate ja <<'END'\n").unwrap_or((script, "\nEND\n"));
    let (table, after) = rest.split_once("\nEND\n").unwrap();
    let code = before.lines().chain(after.lines()).filter(|line| !line.trim_start().starts_with('#'));
    let lines: Vec<_> = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let pairs = lines.chunks(2).map(|pair| (pair[0], pair[1].strip_prefix("  ").expect(pair[0])));
    (code.collect::<Vec<_>>().join("\n"), pairs.collect())
}

/// What follows each call of a function.
fn calls<'a>(code: &'a str, function: &str) -> Vec<&'a str> {
    let is_call = |at: usize| {
        let before = code[..at].trim_end_matches(' ');
        ["\n", "||", "&&", "(", ")", ";", "then", "else"].iter().any(|start| before.ends_with(start))
    };
    let call = format!("{function} ");
    code.match_indices(&call).filter(|(at, _)| is_call(*at)).map(|(at, _)| &code[at + call.len()..]).collect()
}

/// The text that each word of a command spells out, apart from its variables and its `$(...)`.
fn literals(command: &str) -> Vec<String> {
    let (mut words, mut open) = (vec![String::new()], Vec::new());
    let mut chars = command.chars().peekable();
    while let Some(c) = chars.next() {
        match (open.last().copied(), c) {
            (Some('\''), '\'') | (Some('"'), '"') | (Some('('), ')') | (Some('{'), '}') => drop(open.pop()),
            (Some('\''), _) if open.contains(&'(') => {}
            (Some('\''), _) => words.last_mut().unwrap().push(c),
            (_, '\\') => drop(chars.next()),
            (_, '$') => {
                open.extend(chars.next_if(|next| "({".contains(*next)));
                while chars.next_if(|next| next.is_ascii_alphanumeric() || *next == '_').is_some() {}
            }
            (Some('('), '(') | (_, '"') | (None | Some('(' | '{'), '\'') => open.push(c),
            (None, '\n' | ';' | '|' | '&' | ')') => break,
            (None, ' ') if chars.peek().is_some_and(|next| !" \\".contains(*next)) => {
                words.push(String::new())
            }
            _ if open.contains(&'(') => {}
            _ => words.last_mut().unwrap().push(c),
        }
    }
    words
}

fn is_english(literal: &str) -> bool {
    let mut words = literal.split([' ', ',', ':']).map(|word| word.trim_start_matches('-'));
    words.any(|word| word.len() > 1 && word.chars().all(|c| c.is_ascii_lowercase()))
}

/// The functions that these scripts describe, each with the position of an argument that is a reason.
fn worded_arguments(scripts: &str) -> Vec<(&str, usize)> {
    let mut found = vec![("fail", 0), ("fail", 1), ("_fail_on_state", 0), ("_fail_on_state", 1)];
    for usage in scripts.lines().filter_map(|line| line.strip_prefix("# ")?.split(':').next()) {
        let Some((function, arguments)) = usage.split_once(' ') else { continue };
        let position = arguments.split(' ').position(|name| WORDED.contains(&name.trim_matches(['[', ']'])));
        found.extend(position.map(|position| (function, position)));
    }
    found
}

/// What keeps a script's reasons from being all in Japanese. `library` may describe functions and translate texts.
fn faults(script: &str, library: &str) -> Vec<String> {
    let ((code, japanese), (_, shared)) = (split(script), split(library));
    let (mut faults, mut said) = (Vec::new(), BTreeSet::new());
    for call in [calls(&code, "say"), calls(&code, "_say")].concat() {
        match call.strip_prefix('\'').and_then(|rest| rest.split_once('\'')) {
            Some((text, _)) => drop(said.insert(text)),
            None => faults.push(format!("not a literal: {}", call.lines().next().unwrap())),
        }
    }
    let untranslated =
        said.iter().filter(|text| !japanese.contains_key(*text) && !shared.contains_key(*text));
    faults.extend(untranslated.map(|text| format!("no Japanese: {text}")));
    for (text, translation) in &japanese {
        let values = |text: &str| (1..=9).filter(|n| text.contains(&format!("{{{n}}}"))).collect::<Vec<_>>();
        if !said.contains(text) {
            faults.push(format!("never said: {text}"));
        } else if translation.is_ascii() || values(text) != values(translation) {
            faults.push(format!("badly translated: {text}"));
        }
    }

    let described = format!("{library}{script}");
    let arguments = worded_arguments(&described).into_iter().flat_map(|(function, position)| {
        calls(&code, function).into_iter().filter_map(move |call| literals(call).into_iter().nth(position))
    });
    let variables = [" expected=", "\nexpected=", "when=", "_trouble="]
        .into_iter()
        .flat_map(|variable| code.split(variable).skip(1).map(|value| literals(value).swap_remove(0)));
    let bare = arguments.chain(variables).filter(|literal| is_english(literal));
    faults.extend(bare.map(|literal| format!("not said: {literal}")));
    faults
}

#[test]
fn every_reason_has_its_japanese() {
    let labs = repository().join("labs");
    let library = join(entries(&labs.join("lib")));
    assert_eq!(faults(&library, ""), [""; 0], "the library");

    let is_japanese = |lab: &PathBuf| {
        let outline: Value = serde_yaml::from_str(&join([lab.join("lab.yaml")])).unwrap();
        outline["translations"].as_array().is_some_and(|all| all.iter().any(|one| one["language"] == "ja"))
    };
    let japanese: Vec<_> = entries(&labs).into_iter().filter(is_japanese).collect();
    assert!(japanese.len() >= 3, "{japanese:?}");
    for lab in japanese {
        let checks = entries(&lab.join("steps")).into_iter().map(|step| step.join("check.sh"));
        let scripts = join([lab.join("lib.sh")].into_iter().chain(checks));
        assert_eq!(faults(&scripts, &library), [""; 0], "{}", lab.display());
    }
}

#[test]
fn each_way_to_miss_a_translation_is_noticed() {
    let script = r#"
# probe FILE WHEN
probe 'a file' 'at first'
true || fail "$(say 'one {1}' "$(cat 'a file')")" \
  "${found:-nothing}"
true || fail "$(say "$found")" "$(say 'two')"
expected="three $x"
translate ja <<'END'
one {1}
  一
four
  四
END
"#;
    let expected = [
        r#"not a literal: "$found")" "$(say 'two')""#,
        "no Japanese: two",
        "never said: four",
        "badly translated: one {1}",
        "not said: :-nothing",
        "not said: at first",
        "not said: three ",
    ];
    assert_eq!(faults(script, ""), expected);
}
