//! Runs steps' setups for a learner who has no page to open their steps.
//!
//! A failure is only a warning: it must cost neither a verdict nor a shell, and the step's check tries again.

use labyard_api::{LabSessionStatus, LabSpec, Phase, Step};

use crate::cluster::Cluster;
use crate::gateway::Gateway;
use crate::{output, session};

/// Opens the steps that the learner can work on now.
pub async fn current(cluster: &Cluster, gateway: &Gateway, name: &str) {
    // Whoever may use a terminal need not be allowed to read the session or its Lab.
    let Ok(session) = session::get(cluster, name).await else { return };
    let Ok(Some(lab)) = session::lab_of(cluster, &session).await else { return };
    if let Some(status) = session.status.as_ref().filter(|_| session.phase() == Phase::Ready) {
        // Opening the last one opens those before it.
        let steps = up_to_required(&lab.spec.steps, status);
        open(gateway, name, steps.iter().rfind(|step| step.setup.is_some())).await;
    }
}

/// Opens the steps that follow the one at `index`, which has been settled since `status` was read.
pub async fn next(gateway: &Gateway, name: &str, lab: &LabSpec, index: usize, status: &LabSessionStatus) {
    // A step that was settled out of turn unlocks nothing.
    if !status.is_locked(lab, index) {
        let steps = up_to_required(lab.steps.get(index + 1..).unwrap_or_default(), status);
        open(gateway, name, steps.iter().filter(|step| step.setup.is_some())).await;
    }
}

/// The steps as far as the first required one that is still to do.
fn up_to_required<'a>(steps: &'a [Step], status: &LabSessionStatus) -> &'a [Step] {
    let required = steps.iter().position(|step| !step.optional && !status.is_step_settled(step));
    &steps[..required.map_or(steps.len(), |index| index + 1)]
}

async fn open(gateway: &Gateway, name: &str, steps: impl IntoIterator<Item = &Step>) {
    for step in steps {
        if let Err(error) = gateway.open(name, step.id.as_str()).await {
            output::warn(format!("the step {} is not set up yet: {error:#}", step.id));
        }
    }
}
