//! The soak's LTI activity, whose platform fails and lags while its learners' scores go up and down.

use std::collections::BTreeMap;
use std::time::Duration;

use labyard_tests::platform::{Course, Flavor, LEARNER, SETTINGS, Weather};
use labyard_tests::{Cluster, text};
use serde_json::json;

use super::Run;

/// Longer than `lti.timeout`, so the platform takes such a score after the operator has given up on it.
const TOO_LATE: Duration = Duration::from_millis(2500);

pub fn settings() -> String {
    SETTINGS.replace('}', ", timeout: 2s}")
}

pub struct Activity {
    course: Course,
    run: Run,
}

impl Activity {
    pub async fn new(cluster: &Cluster, flavor: Flavor) -> Self {
        let course = Course::new(cluster, flavor).await;
        Self {
            run: Run::within(cluster.namespace_named(&course.ns.name).await, "labyard-instructor").await,
            course,
        }
    }

    /// Never returns.
    pub async fn upset_platform(&self, mut random: fastrand::Rng) {
        loop {
            let calm = Weather::default();
            self.course.platform.records().weather = match random.u8(..10) {
                0 => Weather { refuses_with: random.choice([500, 503, 429]), ..calm },
                1 => Weather { loses_replies: true, ..calm },
                2 => Weather { lag: TOO_LATE, ..calm },
                3 | 4 => Weather { lag: Duration::from_millis(random.u64(..500)), ..calm },
                _ => calm,
            };
            if random.u8(..20) == 0 {
                self.course.platform.records().tokens.clear();
            }
            tokio::time::sleep(Duration::from_millis(random.u64(100..1000))).await;
        }
    }

    pub fn calm_platform(&self) {
        self.course.platform.records().weather = Weather::default();
    }

    async fn launch(&self, sub: &str) -> String {
        self.run.retry("a launch", async || self.course.try_launch(sub).await).await;
        self.run.retry("a session", async || self.course.ready_session(sub).await?.metadata.name).await
    }

    /// Gives the points that the learner ends with.
    pub async fn take_part(&self, sub: &str, mut random: fastrand::Rng) -> usize {
        let Self { run, course } = self;
        course.platform.enroll(sub, sub, LEARNER);
        let mut session = self.launch(sub).await;
        let mut points = random.usize(1..=Course::STEPS.len());
        for step in &Course::STEPS[..points] {
            run.check(&session, step).await;
        }
        for (verdict, change) in [("Fail", -1), ("Pass", 1)].into_iter().take(random.usize(1..=2)) {
            run.patch(&session, json!({"state": "Ended"})).await;
            run.status(&session, |status| status["phase"] == "Ended").await;
            if random.bool() {
                session = self.launch(sub).await;
            }
            let (path, decision) = (
                format!("sessions/{session}/steps/one/override"),
                json!({"verdict": verdict, "reason": "soak"}),
            );
            run.post(&path, decision, |session| session["points"].is_number()).await;
            points = points.saturating_add_signed(change);
        }
        points
    }

    /// Nobody sends anything again by hand.
    pub async fn verify(&self, points: &BTreeMap<String, usize>) {
        let Self { run, course } = self;
        let rows = run.retry("every score to be delivered, and none to be on its way", async || {
            let rows = course.rows().await;
            let is_delivered = rows.iter().all(|row| row["passback"]["state"] == "Delivered");
            (is_delivered && course.platform.records().under_way == 0).then_some(rows)
        });
        let rows = rows.await;
        assert_eq!(rows.len(), points.len());
        let mut taken = 0;
        for row in rows {
            let sub = text(&row, "/user").split_once(':').unwrap().1;
            let grade = course.platform.grade(course.activity, sub);
            assert_eq!(row["points"], points[sub], "{sub}'s result");
            assert_eq!(
                grade.shown,
                Some(format!("{}/{}", row["points"], row["maxPoints"])),
                "{sub}: {grade:?}"
            );
            taken += grade.history.len();
        }
        let records = course.platform.records();
        assert_eq!(records.complaints, [""; 0]);
        let (flavor, learners, requests) = (course.platform.flavor, points.len(), records.requests);
        println!(
            "soak: a failing {flavor:?} has the results of {learners} learners, from {taken} scores in {requests} requests"
        );
    }
}
