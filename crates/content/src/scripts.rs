//! The bash that puts a lab into a machine and runs its scripts there. It needs nothing of the agent but to be run,
//! so it works in images that were baked long ago.

use labyard_api::{LabSpec, Step};

/// Where the archive of a lab's assets must be uploaded before [`install_files`] or [`setup`] runs.
pub const ASSETS_PATH: &str = "/data/labyard/assets.tar.gz";

/// Holds a folder for each step, from which its setup is run.
pub const STEP_FOLDER: &str = "/run/labyard/steps";

const RECORD_FOLDER: &str = "/data/labyard/steps";
const SHELL_PATH: &str = "/data/labyard/shell.sh";
const TERMINAL_PATH: &str = "/data/labyard/terminal.sh";

/// Copies the lab's `files` into place, over whatever is there. Empty if it has none.
pub fn install_files(lab: &LabSpec) -> String {
    install_files_on(lab, 0)
}

/// [`install_files`] for the machine at this place in the lab's list.
pub fn install_files_on(lab: &LabSpec, index: usize) -> String {
    if lab.files_on(index).next().is_none() {
        return String::new();
    }
    let places = lab.files_on(index).map(|file| {
        let mode = file.mode.as_deref().unwrap_or_default();
        format!("place {} {} {}\n", quote(&file.from), quote(&file.to), quote(mode))
    });
    let places: String = places.collect();
    format!("(\n{}unpack {ASSETS_PATH}\n{places}) || exit\n", include_str!("scripts/files.sh"))
}

/// Makes new terminals source the lab's `shell.sh`, or if it has none, stops them from sourcing an earlier one.
pub fn install_shell(lab: &LabSpec) -> String {
    let Some(shell) = &lab.shell else { return format!("rm -f {SHELL_PATH} {TERMINAL_PATH}\n") };
    let (shell, terminal) = (quote_script(shell), quote(include_str!("scripts/terminal.sh")));
    let line = quote(&format!("if [ -r {TERMINAL_PATH} ]; then . {TERMINAL_PATH}; fi"));
    format!(
        "printf '%s\\n' {shell} >{SHELL_PATH} && printf %s {terminal} >{TERMINAL_PATH} || exit\n\
         grep -qsxF {line} /root/.bashrc || printf '\\n%s\\n' {line} >>/root/.bashrc || exit\n"
    )
}

/// All that a new disk needs before its session is Ready, if it needs anything.
pub fn setup(lab: &LabSpec) -> Option<String> {
    setup_on(lab, 0)
}

/// [`setup`] for the machine at this place in the lab's list.
pub fn setup_on(lab: &LabSpec, index: usize) -> Option<String> {
    let (files, setups) = (install_files_on(lab, index), lab.setups_on(index).collect::<Vec<_>>());
    let is_first = index == 0;
    if files.is_empty() && !(is_first && lab.shell.is_some()) && setups.len() < 2 {
        return setups.first().map(ToString::to_string);
    }
    let own = setups.into_iter().map(|text| {
        // A file of its own keeps its line numbers, its options and its `exit` to itself.
        format!(
            "(folder=$(mktemp -d) && printf '%s\\n' {} >\"$folder/setup.sh\" || exit\n\
             trap 'rm -rf \"$folder\"' EXIT\n\
             bash \"$folder/setup.sh\") || exit\n",
            quote_script(text)
        )
    });
    // The shell comes last, since the files and the setup may replace .bashrc.
    Some([files, own.collect(), if is_first { install_shell(lab) } else { String::new() }].concat())
}

/// Fails with this message, in place of a [`setup`] that cannot be run.
pub fn failure(message: &str) -> String {
    format!("printf '%s\\n' {} >&2\nexit 1\n", quote(message))
}

/// Runs those of these steps' setups that have not succeeded on the disk, in order and for `seconds` each. It stops at
/// the first that fails and is marked as required. [`SetupFailure::parse`] reads its output.
pub fn step_setups<'a>(steps: impl IntoIterator<Item = (&'a Step, bool)>, seconds: u64) -> String {
    format!("records={RECORD_FOLDER} work={STEP_FOLDER}\n{}", run_steps(steps, seconds))
}

/// Runs a step's setup as [`step_setups`] does, but every time. It keeps its files in `folder`, which it empties first,
/// so the session's own setups are neither skipped nor repeated because of it.
pub fn trial_step_setup(step: &Step, seconds: u64, folder: &str) -> String {
    let folder = quote(folder);
    format!("rm -rf {folder}\nrecords={folder} work={folder}\n{}", run_steps([(step, true)], seconds))
}

fn run_steps<'a>(steps: impl IntoIterator<Item = (&'a Step, bool)>, seconds: u64) -> String {
    let calls = steps.into_iter().filter_map(|(step, is_required)| {
        let (id, text) = (quote(step.id.as_str()), quote_script(step.setup.as_ref()?));
        Some(format!("step {id} {seconds} {} {text}\n", if is_required { "required" } else { "optional" }))
    });
    include_str!("scripts/steps.sh").to_owned() + &calls.collect::<String>()
}

/// Makes [`step_setups`] run this step's setup again.
pub fn forget_step_setup(step: &Step) -> String {
    let id = quote(step.id.as_str());
    format!("rm -f {RECORD_FOLDER}/{id}.done {STEP_FOLDER}/{id}/failed\n")
}

/// What [`step_setups`] says when it fails. These are an untrusted guest's words.
#[derive(Debug, PartialEq, Eq)]
pub struct SetupFailure<'a> {
    /// The step's id.
    pub step: &'a str,
    /// The rest of a sentence that begins with the setup, such as "exited with 3".
    pub how: &'a str,
    pub log: &'a str,
}

impl<'a> SetupFailure<'a> {
    pub fn parse(stdout: &'a str) -> Option<Self> {
        let (step, rest) = stdout.split_once('\n')?;
        let (how, log) = rest.split_once('\n')?;
        Some(Self { step, how, log })
    }
}

/// A grader that runs `text` by its shebang, or by bash if it has none.
pub(crate) fn verify(text: &str) -> String {
    let first = text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default();
    let command = first.strip_prefix("#!").map(str::trim).filter(|line| !line.is_empty()).unwrap_or("bash");
    // As the kernel reads it: a program, and at most one argument.
    let words: Vec<_> = command.splitn(2, [' ', '\t']).map(|word| quote(word.trim())).collect();
    format!("{}verify {} {}\n", include_str!("scripts/verify.sh"), quote_script(text), words.join(" "))
}

/// One word for bash.
pub(crate) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn quote_script(text: &str) -> String {
    quote(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end_matches('\n'))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_lab_with_neither_files_nor_a_shell_has_its_setup_sent_as_it_is() {
        let lab = LabSpec { setup: Some("echo 'as released'".into()), ..LabSpec::default() };
        assert_eq!((setup(&lab), setup(&LabSpec::default())), (lab.setup, None));
    }

    #[test]
    fn each_machine_has_its_own_setup_and_files_and_the_first_has_the_labs() {
        let lab: LabSpec = serde_yaml::from_str(
            "{setup: echo lab, files: [{from: a, to: /a, machine: db}],
              machines: [{name: one, setup: 'echo one; exit 0'}, {name: web, setup: echo web}, {name: db}, {name: idle}]}",
        )
        .unwrap();
        let first = setup_on(&lab, 0).unwrap().replace(&install_shell(&lab), "");
        assert_eq!(Command::new("bash").args(["-c", &first]).output().unwrap().stdout, b"one\nlab\n");
        assert_eq!((setup_on(&lab, 1).as_deref(), setup_on(&lab, 3)), (Some("echo web"), None));
        assert!(setup_on(&lab, 2).unwrap().contains("place 'a' '/a'"));
    }

    #[test]
    fn a_folder_is_merged_through_a_linked_folder() {
        let trial =
            "assets=$PWD; mkdir -p from/lib to/usr; ln -s usr to/lib; echo new >from/lib/a; chmod 700 to
                     place from \"$PWD/to\"; cat to/usr/a; stat -c '%F %a' to to/lib";
        let folder = tempfile::tempdir().unwrap();
        let script = format!("{}{trial}", include_str!("scripts/files.sh"));
        let output = Command::new("bash").args(["-c", &script]).current_dir(&folder).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), "new\ndirectory 700\nsymbolic link 777\n");
    }

    #[test]
    fn quoted_text_reaches_bash_unchanged() {
        let text = "it's $(echo no) `no` \\ \"語\"\n'' !x *";
        let output = Command::new("bash").arg("-c").arg(failure(text)).output().unwrap();
        assert_eq!(String::from_utf8(output.stderr).unwrap(), format!("{text}\n"));
    }
}
