//! What whoever is on call reads: the metrics, what uses them, and the troubleshooting page.

use labyard_api::Reason;
use labyard_api::names::HEALTH_PORT;
use labyard_tests::{Cluster, read};

pub async fn metrics(cluster: &Cluster) -> String {
    let mut url: reqwest::Url = cluster.gateway().await.parse().unwrap();
    url.set_port(Some(HEALTH_PORT)).unwrap();
    let reply =
        reqwest::Client::builder().no_proxy().build().unwrap().get(url.join("/metrics").unwrap()).send();
    reply.await.unwrap().text().await.unwrap()
}

/// For a cluster on which one session has passed a step and ended, and another has failed its docker stage.
pub async fn assert_counts_these_sessions(cluster: &Cluster) {
    let metrics = metrics(cluster).await;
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
        .filter(|word| word.starts_with("labyard_") && *word != "labyard_operator")
    {
        assert!(metrics.contains(name), "{name} is used, but not served");
    }
}

#[test]
fn the_troubleshooting_page_has_every_problem() {
    let page = read("docs/troubleshooting.md");
    for reason in Reason::ALL.iter().filter(|reason| reason.is_problem()) {
        assert!(page.contains(&format!("`{}`", reason.as_str())), "{reason:?}");
    }
}
