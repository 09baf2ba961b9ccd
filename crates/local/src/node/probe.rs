//! The kubelet's readiness probe, which starts late as KubeVirt's does, but is prompt while it fails.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::core::v1::Probe;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use tokio::sync::watch;

use super::Guest;
use crate::kubevirt::spec::InstanceSpec;

/// What KubeVirt adds to a probe's `initialDelaySeconds`.
const KUBEVIRT_DELAY: Duration = Duration::from_secs(10);

pub async fn run(guest: &impl Guest, spec: &InstanceSpec, ready: &watch::Sender<bool>) -> Infallible {
    let Some(probe) = &spec.readiness_probe else {
        ready.send_replace(true);
        return std::future::pending().await;
    };
    let positive = |value: Option<i32>, default| value.filter(|n| *n > 0).map_or(default, |n| n as u64);
    let timeout = Duration::from_secs(positive(probe.timeout_seconds, 1));
    // A guest that an earlier node process found ready has had its delay.
    if guest.is_probed_late() && !*ready.borrow() {
        tokio::time::sleep(KUBEVIRT_DELAY + Duration::from_secs(positive(probe.initial_delay_seconds, 0)))
            .await;
    }
    let mut failures = 0;
    loop {
        let passed = tokio::time::timeout(timeout, attempt(guest, spec, probe)).await == Ok(Some(true));
        failures = if passed { 0 } else { failures + 1 };
        let is_ready = passed || *ready.borrow() && failures < positive(probe.failure_threshold, 3);
        ready.send_if_modified(|ready| std::mem::replace(ready, is_ready) != is_ready);
        if is_ready {
            tokio::time::sleep(Duration::from_secs(positive(probe.period_seconds, 10))).await;
        } else {
            guest.worth_probing().await;
        }
    }
}

async fn attempt(guest: &impl Guest, spec: &InstanceSpec, probe: &Probe) -> Option<bool> {
    match (&probe.http_get, &probe.tcp_socket) {
        (Some(http), _) => {
            guest.probe(forwarded(spec, &http.port)?, http.path.as_deref().unwrap_or("/")).await.ok()
        }
        (_, Some(tcp)) => Some(guest.connect(forwarded(spec, &tcp.port)?).await.is_ok()),
        _ => None,
    }
}

/// The guest's port behind a port of the pod, if masquerade lets it through.
fn forwarded(spec: &InstanceSpec, port: &IntOrString) -> Option<u16> {
    let number = match port {
        IntOrString::Int(number) => i64::from(*number),
        IntOrString::String(name) => spec.ports().find(|port| port.name.as_ref() == Some(name))?.port,
    };
    u16::try_from(number).ok().filter(|number| spec.forwards("TCP", *number))
}
