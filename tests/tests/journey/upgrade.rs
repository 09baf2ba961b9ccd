//! Replacing the operator disturbs no guest.

use kube::api::Patch;
use labyard_api::names::{APP_LABEL, OPERATOR, SYSTEM_NAMESPACE};
use labyard_tests::{condition, repository, text};
use serde_json::json;

use crate::journey::{Journey, SESSION, items};
use crate::lifecycle::assert_ready;

pub async fn upgrade(journey: &Journey) {
    let (boot, before, old) = (journey.boot().await, journey.session().await, replicas(journey).await);
    assert!(!old.is_empty(), "no operator is running");

    match &journey.settings.upgrade {
        Some(line) => {
            // The line itself is not printed, because it may hold a credential.
            let command = journey.command("sh").args(["-c", line]).current_dir(repository());
            journey.run_long("the upgrade command", command).await;
        }
        None => restart_deployment(journey).await,
    }
    let are_all_new = async || {
        let now = replicas(journey).await;
        (!now.is_empty() && now.iter().all(|replica| !old.contains(replica))).then_some(())
    };
    journey.wait_long("the upgrade to replace every replica of the operator", are_all_new).await;

    // Until the new operator has acted on the session, the status is still the old one's.
    journey.labyard(&["extend", SESSION, "1m"]).await.success();
    let is_observed = async || {
        let session = journey.session().await;
        (session["status"]["observedGeneration"] == session["metadata"]["generation"]).then_some(())
    };
    journey.wait("the new operator to act on the session", is_observed).await;

    let after = assert_ready(journey).await;
    let ready_since = |session| text(condition(session, "Ready"), "/lastTransitionTime");
    assert_eq!(ready_since(&after), ready_since(&before), "the session did not stay Ready throughout");
    assert_eq!(journey.boot().await, boot, "the guest was restarted");
    assert_eq!(journey.labyard(&["drift"]).await.success(), "OK\n");
}

/// What `kubectl rollout restart` does.
async fn restart_deployment(journey: &Journey) {
    say!("Restarting the Deployment {SYSTEM_NAMESPACE}/{OPERATOR}");
    let annotations = json!({"kubectl.kubernetes.io/restartedAt": jiff::Timestamp::now().to_string()});
    let patch = Patch::Merge(json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}));
    let deployments = journey.api_in(SYSTEM_NAMESPACE, "Deployment");
    journey.call("the restart", deployments.patch(OPERATOR, &Default::default(), &patch)).await;
}

/// The UIDs of the operator's running pods, or on the one-machine cluster the id of its process.
async fn replicas(journey: &Journey) -> Vec<String> {
    if journey.is_one_machine {
        let status = journey.labyard(&["local", "status", "--output", "json"]).await.json();
        let operators = items(&status["processes"]).iter().filter(|process| process["name"] == "operator");
        return operators.map(|process| process["pid"].to_string()).collect();
    }
    let pods = journey.list_in(SYSTEM_NAMESPACE, "Pod", &format!("{APP_LABEL}={OPERATOR}")).await;
    let running = pods.iter().filter(|pod| pod["status"]["phase"] == "Running");
    running.map(|pod| text(pod, "/metadata/uid").into()).collect()
}
