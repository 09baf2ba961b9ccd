//! Finds shell syntax errors with `bash -n`, which runs nothing.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::folder::Folder;
use crate::source::Fault;

pub fn faults(folder: &Folder) -> Result<Vec<Fault>> {
    let mut faults = Vec::new();
    for (file, script) in folder.files().filter(|(file, _)| file.ends_with(".sh")) {
        if let Some((line, message)) =
            first_error(script).context("cannot check shell syntax; install bash")?
        {
            faults.push(folder.fault(file, line, message));
        }
    }
    Ok(faults)
}

fn first_error(script: &str) -> std::io::Result<Option<(usize, String)>> {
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
    let output = std::thread::scope(|scope| {
        // bash stops reading at the first error, so a failed write means nothing.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(script.as_bytes())));
        bash.wait_with_output()
    })?;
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
    fn a_sound_script_is_accepted_without_being_run() {
        assert_eq!(first_error("shopt -s extglob\nls !(a)\nexit 3\n").unwrap(), None);
    }
}
