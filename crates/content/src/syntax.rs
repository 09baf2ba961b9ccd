//! Finds shell syntax errors with `bash -n`, which runs nothing.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::document::{Document, items, last_key};
use crate::folder::Folder;
use crate::source::Fault;

const NO_BASH: &str = "cannot check shell syntax; install bash";

pub fn faults(folder: &Folder) -> Result<Vec<Fault>> {
    let mut faults = Vec::new();
    for (file, script) in folder.files().filter(|(file, _)| file.ends_with(".sh")) {
        let is_verify = matches!(file.split('/').collect::<Vec<_>>()[..], ["steps", _, "verify.sh"]);
        if (!is_verify || is_bash(script))
            && let Some((line, message)) = first_error(script).context(NO_BASH)?
        {
            faults.push(folder.fault(file, line, message));
        }
    }
    Ok(faults)
}

/// The errors in the scripts of a Lab that was written as YAML.
pub fn faults_in_yaml(lab: &Document) -> Result<Vec<Fault>> {
    let spec = &lab.value["spec"];
    let mut scripts = vec![("spec.machine.install".to_owned(), &spec["machine"]["install"])];
    scripts.extend(["setup", "library", "shell"].map(|key| (format!("spec.{key}"), &spec[key])));
    for (index, entry) in items(spec.get("machines")).enumerate() {
        scripts.push((format!("spec.machines[{index}].machine.install"), &entry["machine"]["install"]));
        scripts.push((format!("spec.machines[{index}].setup"), &entry["setup"]));
    }
    for (index, step) in items(spec.get("steps")).enumerate() {
        scripts.extend(
            ["check", "verify", "setup"].map(|key| (format!("spec.steps[{index}].{key}"), &step[key])),
        );
    }
    let mut faults = Vec::new();
    for (field, script) in scripts {
        if let Some(script) = script.as_str().filter(|script| !field.ends_with("verify") || is_bash(script))
            && let Some((line, message)) =
                first_error(script.trim_start_matches('\u{feff}')).context(NO_BASH)?
        {
            faults.push(lab.fault_within(&field, line, &format!("{}: {message}", last_key(&field))));
        }
    }
    Ok(faults)
}

/// Whether a program that may be in any language is run by bash.
fn is_bash(program: &str) -> bool {
    let interpreter = program.lines().next().and_then(|first| first.strip_prefix("#!"));
    interpreter.is_none_or(|line| line.split_whitespace().any(|word| word.rsplit('/').next() == Some("bash")))
}

/// What bash says of a script's syntax, without running any of it.
pub fn parse_with_bash(script: &str) -> std::io::Result<std::process::Output> {
    let mut bash = Command::new("bash")
        // A script may turn extglob on, which `-n` would not see.
        .args(["-O", "extglob", "-n"])
        .env("LC_ALL", "C")
        .env_remove("BASH_ENV")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    let stdin = bash.stdin.take();
    std::thread::scope(|scope| {
        // bash stops reading at the first error, so a failed write means nothing.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(script.as_bytes())));
        bash.wait_with_output()
    })
}

fn first_error(script: &str) -> std::io::Result<Option<(usize, String)>> {
    let output = parse_with_bash(script)?;
    let report = String::from_utf8_lossy(&output.stderr);
    // An unclosed here-document is only a warning to bash, yet it swallows the rest of the script.
    let located = report.lines().find_map(|line| {
        let (number, message) = line.split_once(": line ")?.1.split_once(": ")?;
        let last = script.lines().count().max(1);
        Some((
            number.parse::<usize>().ok()?.clamp(1, last),
            message.trim_start_matches("warning: ").to_owned(),
        ))
    });
    Ok(located
        .or_else(|| (!output.status.success()).then(|| (1, format!("bash refused it: {}", report.trim())))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_come_with_their_line() {
        let (line, message) = first_error("true\nif true; fi\ntrue\n").unwrap().unwrap();
        assert_eq!(line, 2);
        assert!(message.contains("syntax error"), "{message}");
        assert!(first_error("cat <<END\ntext\n").unwrap().unwrap().1.contains("here-document"));
    }

    #[test]
    fn an_error_in_a_yaml_lab_has_the_authors_line() {
        let text = r##"spec:
  setup: |
    true
    fi
  library: |

    true
    done
  steps:
    - check: if then fi (
      setup: "true\nesac"
    - verify: "#!/usr/bin/env python3\nprint(1)"
    - verify: "#!/usr/bin/env bash\nprint(1)"
"##;
        let lab = Document::parse_all(text, "f".as_ref()).unwrap().remove(0);
        let faults = faults_in_yaml(&lab).unwrap();
        assert_eq!(faults.iter().map(|fault| fault.place.line).collect::<Vec<_>>(), [4, 8, 10, 11, 13]);
        assert_eq!(faults[2].to_string(), "f:10: check: syntax error near unexpected token `then'");
        assert!(faults[3].message.ends_with("in line 2 of its text"), "{}", faults[3]);
    }

    #[test]
    fn a_sound_script_is_accepted_without_being_run() {
        assert_eq!(first_error("shopt -s extglob\nls !(a)\nexit 3\n").unwrap(), None);
    }
}
