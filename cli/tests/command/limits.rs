//! Small files that describe huge values. Each is refused with its limit, by a command that has little memory.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;

use crate::{labyard, refused, succeeded};

const OBJECT: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

/// `labyard`, which aborts if it takes more than 512 MiB.
fn run(directory: &Path, args: &[&str]) -> Output {
    let command = labyard(directory, args);
    Command::new("bash")
        .args(["-c", r#"ulimit -d 524288 && exec "$@""#, "bash"])
        .arg(command.get_program())
        .args(args)
        .current_dir(directory)
        .env_clear()
        .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
        // Each thread's stack counts against the limit.
        .env("TOKIO_WORKER_THREADS", "1")
        .output()
        .unwrap()
}

fn run_on(text: impl AsRef<[u8]>, args: &[&str]) -> Output {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("file"), text).unwrap();
    run(directory.path(), &[args, &["file"]].concat())
}

fn aliases(value: &str, count: usize) -> String {
    format!("a: &a {value}\nb: [{}]\n", "*a, ".repeat(count))
}

#[test]
fn yaml_is_measured_with_its_aliases_written_out() {
    let long = "x".repeat(100_000);
    let doubling: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let files = [
        (aliases(&long, 22_000), "16 MiB of text"),
        (aliases(&format!("!tag {long}"), 22_000), "16 MiB of text"),
        (aliases(&format!("[{}]", "1,".repeat(10_000)), 10_000), "500000 values"),
        (format!("a0: &a0 x\n{doubling}"), "100 repeats"),
        ("a: &a [*a]".to_owned(), "100 levels"),
        (format!("a: {}", "[".repeat(1_000_000)), "100 levels"),
        (format!("a:\n{}x", "- ".repeat(1_000_000)), "100 levels"),
    ];
    for (yaml, limit) in files {
        refused(run_on(OBJECT.to_owned() + &yaml, &["render", "-f"]), &format!("over the limit of {limit}"));
    }
    let tags = format!("%TAG !e! {}\n---\n[{}]", &long[..1000], "!e!a 1,".repeat(22_000));
    refused(run_on(tags, &["render", "-f"]), "file:3: the YAML is over the limit of 16 MiB");
}

#[test]
fn settings_are_measured_too() {
    let error = |text: &str| labyard_api::Config::parse(text).unwrap_err().to_string();
    let namespaces = format!("namespaces: [&a {}{}]", "a".repeat(100_000), ", *a".repeat(200));
    assert!(error(&namespaces).contains("over the limit of 16 MiB"));
    assert!(error(&"#".repeat(2 << 20)).contains("over the limit of 1 MiB"));
}

#[test]
fn yaml_within_the_limits_is_read() {
    let under_a_long_key = format!("? {}\n: [{}]\n", "k".repeat(100_000), "1,".repeat(10_000));
    let loosely_indented = "a: [\n'b',\n\"c\nd\"\n]\n";
    for yaml in [&aliases("{b: c}", 100), &under_a_long_key, loosely_indented] {
        succeeded(run_on(OBJECT.to_owned() + yaml, &["render", "-f"]));
    }
}

#[test]
fn a_folders_files_are_measured_together() {
    let directory = TempDir::new().unwrap();
    let directory = directory.path();
    for name in 0..100 {
        let yaml = OBJECT.to_owned() + &aliases(&"x".repeat(10_000), 1000);
        fs::write(directory.join(format!("{name}.yaml")), yaml).unwrap();
    }
    refused(run(directory, &["render", "-f", "."]), "the files are over the limit of 64 MiB of text");

    succeeded(run(directory, &["lab", "new", "demo"]));
    fs::write(directory.join("large"), "x".repeat(4 << 20)).unwrap();
    for name in 0..200 {
        let link = directory.join(format!("demo/steps/greeting/{name}.md"));
        std::os::unix::fs::symlink(directory.join("large"), link).unwrap();
    }
    refused(run(directory, &["render", "-f", "demo"]), "or 32 MiB of them");
}

#[test]
fn a_roster_of_short_rows_is_refused_before_its_end() {
    let import = ["class", "import", "--lab=a", "--name=a", "--dry-run"];
    refused(run_on("a\n".repeat(15 << 19), &import), "over the limit of 50000 rows");
}

#[test]
fn a_saved_plan_is_measured_before_it_is_read() {
    refused(
        run_on(format!("[{}0]", "0,".repeat(20_000_000)), &["apply"]),
        "over the limit of 2000000 values",
    );
    let directory = TempDir::new().unwrap();
    fs::File::create(directory.path().join("disk")).unwrap().set_len(4 << 30).unwrap();
    refused(run(directory.path(), &["apply", "disk"]), "over the limit of 128 MiB");
}
