//! Prometheus metrics. No label holds the name of a session, a user or a lab.

use std::time::Duration;

use labyard_api::{LabPoolStatus, LabSessionStatus, PassbackState, Phase, PlatformReason, StageState, Start};
use labyard_machine::recorded;
use labyard_protocol::{JOIN, SETUP, STAGES};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::runtime::events::Notice;

type Labels<const N: usize> = [(&'static str, String); N];
type Histograms = Family<Labels<1>, Histogram, fn() -> Histogram>;

const PHASES: [Phase; 7] = [
    Phase::Pending,
    Phase::Starting,
    Phase::Provisioning,
    Phase::Ready,
    Phase::Stopped,
    Phase::Ended,
    Phase::Failed,
];

/// What the gauges are set from.
pub struct Sample {
    pub phases: Vec<Phase>,
    pub passbacks: Vec<PassbackState>,
    pub pools: Vec<LabPoolStatus>,
    /// By controller.
    pub queue_depths: Vec<(String, usize)>,
}

#[derive(Clone)]
pub struct Metrics {
    start_seconds: Histograms,
    stage_seconds: Histograms,
    reconcile_seconds: Histograms,
    starts: Family<Labels<1>, Counter>,
    problems: Family<Labels<1>, Counter>,
    failures: Family<Labels<1>, Counter>,
    reconciles: Family<Labels<2>, Counter>,
    deliveries: Family<Labels<2>, Counter>,
    score_attempts: Family<Labels<1>, Counter>,
    scores: Family<Labels<1>, Gauge>,
    sessions: Family<Labels<1>, Gauge>,
    spares: Family<Labels<1>, Gauge>,
    queue_depth: Family<Labels<1>, Gauge>,
    leader: Gauge,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            registry: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        // From 10 ms, which a warm start takes, to 20 minutes, which an emulated boot can.
        let histograms =
            || Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.01, 2.0, 18)));
        Self {
            start_seconds: add(registry, "start_seconds", "Time from taking a slot to Ready", histograms()),
            stage_seconds: add(
                registry,
                "stage_seconds",
                "Time of each stage of a machine that became Ready",
                histograms(),
            ),
            reconcile_seconds: add(registry, "reconcile_seconds", "Time of one reconcile", histograms()),
            starts: add(
                registry,
                "starts",
                "Machines given to sessions; Warm ones came from a pool",
                Family::default(),
            ),
            problems: add(registry, "problems", "Warnings raised on sessions", Family::default()),
            failures: add(registry, "failures", "Sessions that became Failed", Family::default()),
            reconciles: add(registry, "reconciles", "Reconciles by outcome", Family::default()),
            deliveries: add(
                registry,
                "webhook_deliveries",
                "Attempts to deliver a webhook",
                Family::default(),
            ),
            score_attempts: add(
                registry,
                "lti_score_attempts",
                "Attempts to send a score to a learning platform",
                Family::default(),
            ),
            scores: add(
                registry,
                "lti_scores",
                "Learners' scores by whether their platform has them",
                Family::default(),
            ),
            sessions: add(registry, "sessions", "Sessions by phase", Family::default()),
            spares: add(registry, "spares", "Spares that pools want, and have ready", Family::default()),
            queue_depth: add(registry, "queue_depth", "Objects waiting to be reconciled", Family::default()),
            leader: add(registry, "leader", "1 on the replica that reconciles", Gauge::default()),
        }
    }

    /// Counts what is new in a session's stored status. `waited` is the time since its start began.
    pub fn session_changed(
        &self,
        old: &LabSessionStatus,
        new: &LabSessionStatus,
        notices: &[Notice],
        waited: Duration,
    ) {
        let became = |phase| new.phase == Some(phase) && old.phase != new.phase;
        for notice in notices.iter().filter(|notice| notice.is_warning) {
            self.problems.get_or_create(&[("reason", notice.reason.as_str().to_owned())]).inc();
        }
        if let Some(notice) = notices.first().filter(|_| became(Phase::Failed)) {
            self.failures.get_or_create(&[("reason", notice.reason.as_str().to_owned())]).inc();
        }
        let Some(start) = new.start.map(start_label) else { return };
        // A spare is named before it is claimed, and the claim may be lost.
        let starts =
            new.machines.iter().map(|entry| entry.start).chain(new.machines.is_empty().then_some(new.start));
        for (start, entry) in starts.zip(recorded::machines(new)) {
            let is_new = |name| !recorded::vm_names(old).any(|known| known == name);
            if start == Some(Start::Cold) && entry.vm_name.is_some_and(is_new) {
                self.starts.get_or_create(&start_label(Start::Cold)).inc();
            }
        }
        if became(Phase::Ready) && old.in_use != Some(true) {
            self.start_seconds.get_or_create(&start).observe(waited.as_secs_f64());
            // A guest chooses its stages' names, and must not choose ours.
            let is_known = |name: &str| STAGES.contains(&name) || name == SETUP || name == JOIN;
            let stages = new.stages.iter().chain(new.machines.iter().skip(1).flat_map(|entry| &entry.stages));
            for stage in stages.filter(|stage| stage.state == StageState::Succeeded && is_known(&stage.name))
            {
                let seconds = stage.millis.unwrap_or(0) as f64 / 1000.0;
                self.stage_seconds.get_or_create(&[("stage", stage.name.clone())]).observe(seconds);
            }
        }
    }

    pub fn spare_claimed(&self) {
        self.starts.get_or_create(&start_label(Start::Warm)).inc();
    }

    pub fn reconciled(&self, controller: &str, outcome: &str, took: Duration) {
        self.reconciles
            .get_or_create(&[("controller", controller.to_owned()), ("outcome", outcome.to_owned())])
            .inc();
        self.reconcile_seconds
            .get_or_create(&[("controller", controller.to_owned())])
            .observe(took.as_secs_f64());
    }

    pub fn delivered(&self, webhook: &str, succeeded: bool) {
        let outcome = if succeeded { "ok" } else { "error" };
        self.deliveries
            .get_or_create(&[("webhook", webhook.to_owned()), ("outcome", outcome.to_owned())])
            .inc();
    }

    pub fn score_sent(&self, failure: Option<PlatformReason>) {
        let outcome = failure.map_or("Delivered".to_owned(), |reason| format!("{reason:?}"));
        self.score_attempts.get_or_create(&[("outcome", outcome)]).inc();
    }

    /// Sets the gauges, just before a scrape. Only the leader has a view of the cluster.
    pub fn sample(&self, sample: Option<Sample>) {
        self.leader.set(sample.is_some().into());
        let Some(Sample { phases, passbacks, pools, queue_depths }) = sample else {
            return [&self.sessions, &self.scores, &self.spares, &self.queue_depth]
                .into_iter()
                .for_each(Family::clear);
        };
        let set = |family: &Family<Labels<1>, Gauge>, label, value: &str, count: i64| {
            family.get_or_create(&[(label, value.to_owned())]).set(count);
        };
        for phase in PHASES {
            set(
                &self.sessions,
                "phase",
                &phase.to_string(),
                phases.iter().filter(|&&found| found == phase).count() as i64,
            );
        }
        for state in [PassbackState::Owed, PassbackState::Delivered, PassbackState::Refused] {
            let count = passbacks.iter().filter(|&&found| found == state).count();
            set(&self.scores, "state", &format!("{state:?}"), count as i64);
        }
        // So that a rate of failures has something to be a share of from the start.
        drop(self.score_attempts.get_or_create(&[("outcome", "Delivered".to_owned())]));
        set(&self.spares, "state", "wanted", pools.iter().map(|pool| i64::from(pool.wanted)).sum());
        set(&self.spares, "state", "ready", pools.iter().map(|pool| i64::from(pool.ready)).sum());
        for (controller, depth) in queue_depths {
            set(&self.queue_depth, "controller", &controller, depth as i64);
        }
    }
}

fn start_label(start: Start) -> Labels<1> {
    [("start", format!("{start:?}"))]
}

#[cfg(test)]
mod tests {
    use labyard_api::{Machine, MachineStatus};

    use super::*;

    #[test]
    fn a_session_that_loses_its_claim_counts_as_one_cold_start() {
        let metrics = Metrics::register(&mut Registry::default());
        let statuses: [LabSessionStatus; 3] =
            ["{}", "{start: Warm, vmName: spare}", "{start: Cold, vmName: own}"]
                .map(|status| serde_yaml::from_str(status).unwrap());
        for pair in statuses.windows(2) {
            metrics.session_changed(&pair[0], &pair[1], &[], Duration::ZERO);
        }
        let count = |start| metrics.starts.get_or_create(&start_label(start)).get();
        assert_eq!([Start::Warm, Start::Cold].map(count), [0, 1]);
    }

    #[test]
    fn each_named_machine_that_starts_cold_counts_once() {
        let metrics = Metrics::register(&mut Registry::default());
        let entry = |(name, start): (&str, Start)| MachineStatus {
            start: Some(start),
            vm_name: Some(name.into()),
            ..MachineStatus::new(0, name.parse().unwrap(), Machine::standard())
        };
        let machines = [("a", Start::Warm), ("b", Start::Cold), ("c", Start::Cold)].map(entry).into();
        let new = LabSessionStatus { start: Some(Start::Warm), machines, ..Default::default() };
        for old in [&LabSessionStatus::default(), &new] {
            metrics.session_changed(old, &new, &[], Duration::ZERO);
        }
        assert_eq!(metrics.starts.get_or_create(&start_label(Start::Cold)).get(), 2);
    }
}
