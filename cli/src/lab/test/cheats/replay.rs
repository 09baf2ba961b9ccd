//! Writes a script that does no work, and only repeats what another was recorded to print.

use serde::Deserialize;

use crate::text::shell_word;

/// One run of the learner's script.
#[derive(Deserialize)]
struct Call {
    arguments: String,
    output: String,
    code: u8,
}

/// From a line of JSON for each call. Arguments that were not recorded get the reply to the first call.
pub fn script(path: &str, recording: &str) -> Option<String> {
    let calls: Vec<Call> = recording.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let first = calls.first()?;
    // A check may well name the interpreter itself. A JSON string is also one in Python.
    if path.ends_with(".py") {
        let quote = |text: &str| serde_json::Value::from(text).to_string();
        let reply = |call: &Call| format!("({}, {})", quote(&call.output), call.code);
        let replies: Vec<_> =
            calls.iter().rev().map(|call| format!("{}: {}", quote(&call.arguments), reply(call))).collect();
        return Some(format!(
            "#!/usr/bin/env python3\nimport sys\noutput, code = {{{}}}.get(' '.join(sys.argv[1:]), {})\n\
             sys.stdout.write(output)\nsys.exit(code)",
            replies.join(", "),
            reply(first)
        ));
    }
    let reply = |call: &Call| format!("printf %s {}; exit {}", shell_word(&call.output), call.code);
    let mut script = String::from("#!/bin/sh\n");
    for call in calls.iter().filter(|call| call.arguments != first.arguments) {
        script += &format!("if [ \"$*\" = {} ]; then {}; fi\n", shell_word(&call.arguments), reply(call));
    }
    Some(script + &reply(first))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn each_call_gets_its_recorded_output_and_exit_code() {
        let recording = r#"{"arguments": "a", "output": "it's $(one) \\n\n", "code": 0}
                           {"arguments": "b *", "output": "語", "code": 2}"#;
        for (path, interpreter) in [("x.sh", "sh"), ("x.py", "python3")] {
            let run = |arguments: &[&str]| {
                let mut command = Command::new(interpreter);
                command.arg("-c").arg(script(path, recording).unwrap());
                let output = command.args((path == "x.sh").then_some(path)).args(arguments).output().unwrap();
                (String::from_utf8(output.stdout).unwrap(), output.status.code().unwrap())
            };
            assert_eq!(run(&["b", "*"]), ("語".to_owned(), 2));
            assert_eq!(run(&["unseen"]), ("it's $(one) \\n\n".to_owned(), 0));
        }
    }
}
