//! Runs the examples of `docs/api.md`: its `sh` blocks in one shell, each followed by what it must print.

use labyard_tests::repository;

const MARK: &str = "--- next example ---\n";

#[tokio::test]
async fn the_examples_print_what_the_guide_says() {
    let guide = std::fs::read_to_string(repository().join("docs/api.md")).unwrap();
    let mut examples: Vec<(&str, Option<&str>)> = Vec::new();
    for block in guide.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) => examples.push((script, None)),
            ("text", output) => examples.last_mut().unwrap().1 = Some(output),
            _ => {}
        }
    }
    assert!(examples.iter().filter(|(_, output)| output.is_some()).count() >= 5);

    let script: String = examples.iter().map(|(script, _)| format!("{script}printf %s '{MARK}'\n")).collect();
    let dir = tempfile::tempdir().unwrap();
    let bash =
        labyard_tests::Cluster::sandbox().await.command("bash").args(["-euo", "pipefail", "-c", &script]);
    let printed = bash.env("no_proxy", "*").current_dir(&dir).await.success();
    assert_eq!(printed.matches(MARK).count(), examples.len());
    for ((script, expected), printed) in examples.iter().zip(printed.split(MARK)) {
        assert_eq!(printed, expected.unwrap_or(printed), "from:\n{script}");
    }
}
