//! A platform that is registered in a namespace, with an activity for a lab of three steps.

use std::time::Duration;

use labyard_api::LabSession;
use serde_json::{Value, json};

use super::{Browser, Flavor, LEARNER, Launch, Platform};
use crate::{Cluster, Namespace, eventually};

/// The registration's name, and so the prefix of its users.
const NAME: &str = "lms";

pub struct Course {
    pub ns: Namespace,
    pub platform: Platform,
    pub activity: usize,
}

impl Course {
    pub const STEPS: [&str; 3] = ["one", "two", "three"];

    pub async fn new(cluster: &Cluster, flavor: Flavor) -> Self {
        let (ns, platform) = (cluster.namespace().await, Platform::start(flavor).await);
        let steps = Self::STEPS.map(|id| json!({"id": id, "title": id, "task": "", "check": "true"}));
        ns.resource("Lab", "intro", json!({"title": "Intro", "steps": steps})).await;
        let activity = platform.add_activity("Networks", json!({"lab": "intro"}));
        let course = Self { ns, platform, activity };
        course.register().await;
        course
    }

    /// Makes the namespace and the platform know each other.
    pub async fn register(&self) {
        Browser::register(&self.ns, &self.platform, NAME).await;
    }

    pub fn user(sub: &str) -> String {
        format!("{NAME}:{sub}")
    }

    /// Launches as somebody who is enrolled, and gives the address of their page. Unlike a [`Browser`], it
    /// puts up with a gateway that is away.
    pub async fn try_launch(&self, sub: &str) -> Option<String> {
        let (platform, http) = (&self.platform, reqwest::Client::builder().no_proxy().build().unwrap());
        let data = async |request: reqwest::RequestBuilder| {
            let page = request.timeout(Duration::from_secs(60)).send().await.ok()?.text().await.ok()?;
            let data = page.split_once(r#"id="data">"#).and_then(|(_, rest)| rest.split_once("</script>"));
            serde_json::from_str::<Value>(data.map_or(&page, |(data, _)| data)).ok()
        };
        let launch = Launch { sub: sub.into(), activity: Some(self.activity) };
        let login =
            data(http.get(platform.tool().unwrap().login_url).query(&platform.login(&launch))).await?;
        let form = platform.authorize(login["url"].as_str()?).unwrap();
        let proof = json!({"idToken": form.id_token, "state": form.state, "secret": login["secret"]});
        let entered =
            data(http.post(form.redirect_uri.replace("/lti/launch/", "/lti/enter/")).json(&proof)).await?;
        Some(reqwest::Url::parse(&form.redirect_uri).ok()?.join(entered["url"].as_str()?).ok()?.into())
    }

    /// The learner's live session, once it is Ready.
    pub async fn ready_session(&self, sub: &str) -> Option<LabSession> {
        let sessions = self.ns.api::<LabSession>().list(&Default::default()).await.ok()?;
        let is_theirs = |it: &LabSession| it.spec.user == Some(Self::user(sub)) && !it.is_ended();
        sessions.into_iter().find(|it| is_theirs(it) && it.phase() == labyard_api::Phase::Ready)
    }

    /// Enrols a learner and launches as them. Gives their session's name, once it is Ready.
    pub async fn join(&self, sub: &str) -> String {
        self.platform.enroll(sub, &format!("Learner {sub}"), LEARNER);
        eventually("a launch", async || self.try_launch(sub).await).await;
        eventually("a session", async || self.ready_session(sub).await?.metadata.name).await
    }

    /// The name of the activity's class, after the first launch.
    pub async fn class(&self) -> String {
        crate::text(&self.ns.list("LabClass").await[0], "/metadata/name").into()
    }

    /// The grid's rows.
    pub async fn rows(&self) -> Vec<Value> {
        let grades = self.ns.labyard(["class", "grades", &self.class().await, "-o", "json"]).await.json();
        grades["learners"].as_array().unwrap().clone()
    }

    /// Waits until the learner's row has this state and reason, and gives its `passback`.
    pub async fn shows(&self, sub: &str, state: &str, reason: Option<&str>) -> Value {
        eventually(&format!("{sub}'s score to be {state} for {reason:?}"), async || {
            let passback =
                self.rows().await.into_iter().find(|row| row["user"] == Self::user(sub))?["passback"].take();
            (passback["state"] == state && passback["reason"].as_str() == reason).then_some(passback)
        })
        .await
    }

    /// Waits until the platform's gradebook has this for the learner.
    pub async fn holds(&self, sub: &str, score: &str) {
        let has = async || self.platform.grade(self.activity, sub).shown.filter(|shown| shown == score);
        eventually(&format!("the platform to have {score} for {sub}"), has).await;
        assert_eq!(self.platform.records().complaints, [""; 0]);
    }
}
