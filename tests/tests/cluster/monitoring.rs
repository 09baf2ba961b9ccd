//! The metrics, and the alert rules and dashboard that read them.

use labyard_api::Reason;
use labyard_api::names::HEALTH_PORT;
use labyard_local::{Paths, tools};
use labyard_tests::{Cluster, Command, repository};
use serde_json::{Value, json};

fn read(file: &str) -> String {
    std::fs::read_to_string(repository().join(file)).unwrap()
}

/// For a cluster on which one session has passed a step and ended, and another has failed its docker stage.
pub async fn assert_counts_these_sessions(cluster: &Cluster) {
    let mut url: reqwest::Url = cluster.gateway().await.parse().unwrap();
    url.set_port(Some(HEALTH_PORT)).unwrap();
    let reply =
        reqwest::Client::builder().no_proxy().build().unwrap().get(url.join("/metrics").unwrap()).send();
    let metrics = reply.await.unwrap().text().await.unwrap();
    for line in [
        r#"labyard_starts_total{start="Cold"} 2"#,
        r#"labyard_start_seconds_count{start="Cold"} 1"#,
        r#"labyard_stage_seconds_count{stage="docker"} 1"#,
        r#"labyard_failures_total{reason="DockerStageFailed"} 1"#,
        r#"labyard_checks_total{result="Passed"} 1"#,
        r#"labyard_sessions{phase="Ended"} 1"#,
        "labyard_leader 1",
    ] {
        assert!(metrics.lines().any(|found| found == line), "no {line} in\n{metrics}");
    }
    let users =
        read("monitoring/alerts.yaml") + &read("monitoring/dashboard.json") + &read("docs/monitoring.md");
    for name in users
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| word.starts_with("labyard_"))
    {
        assert!(metrics.contains(name), "{name} is used, but not served");
    }
}

#[tokio::test]
async fn the_alerts_fire_when_they_should_and_the_dashboards_queries_parse() {
    let promtool = match tools::find("promtool") {
        Some(promtool) => promtool,
        None => {
            tools::conda(&Paths::from_env().unwrap(), &["prometheus"]).await.unwrap().join("bin/promtool")
        }
    };
    let promtool =
        |args: [&str; 3]| Command::new(&promtool).args(args).current_dir(repository().join("monitoring"));
    promtool(["check", "rules", "alerts.yaml"]).await.success();
    promtool(["test", "rules", "alerts.test.yaml"]).await.success();

    let dashboard: Value = serde_json::from_str(&read("monitoring/dashboard.json")).unwrap();
    let targets =
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rules: Vec<_> = targets
        .zip(0..)
        .map(|(target, n)| json!({"record": format!("query{n}"), "expr": target["expr"]}))
        .collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string()).unwrap();
    promtool(["check", "rules", file.path().to_str().unwrap()]).await.success();
}

#[test]
fn the_troubleshooting_page_has_every_problem() {
    let page = read("docs/troubleshooting.md");
    for reason in Reason::ALL.iter().filter(|reason| reason.is_problem()) {
        assert!(page.contains(&format!("`{}`", reason.as_str())), "{reason:?}");
    }
}
