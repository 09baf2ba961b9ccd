//! A learning platform on loopback that is as strict as Moodle or Canvas, and differs as they do.
//!
//! It shares no code with the tool, down to its tokens. A request that a real platform would refuse is refused, and one
//! that only a faulty tool would make is also kept in [`Records::complaints`].

mod browser;
mod course;
mod grades;
mod jose;
mod launch;
mod registration;
mod services;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub use self::browser::{Browser, Entered};
pub use self::course::Course;
pub use self::grades::{Column, Grade};
pub use self::launch::{Launch, LaunchForm};

/// The prefix of LTI's own claims.
pub const CLAIM: &str = "https://purl.imsglobal.org/spec/lti/claim";
pub const LEARNER: &str = "http://purl.imsglobal.org/vocab/lis/v2/membership#Learner";
pub const INSTRUCTOR: &str = "http://purl.imsglobal.org/vocab/lis/v2/membership#Instructor";
/// The operator's settings that let it reach a platform on loopback.
pub const SETTINGS: &str = "lti: {allowHttp: true, allowedRanges: [127.0.0.0/8]}";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Moodle,
    Canvas,
}

/// What the platform's administrator has entered for the tool.
#[derive(Clone, Debug, Default)]
pub struct Tool {
    pub login_url: String,
    /// The target of launches, and the only redirect URI.
    pub launch_url: String,
    pub jwks_url: String,
    pub gets_names: bool,
    /// Moodle leaves a tool so after Dynamic Registration.
    pub is_pending: bool,
}

#[derive(Clone, Debug)]
pub struct Person {
    pub name: String,
    pub roles: Vec<String>,
    pub is_active: bool,
}

#[derive(Clone, Debug)]
pub struct Activity {
    pub course: String,
    pub title: String,
    pub custom: Value,
    /// The target that deep linking gave, if any.
    pub url: Option<String>,
}

/// How the platform's services behave. Launches are left alone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    /// Before a request is acted on. It is acted on even if its caller has given up by then.
    pub lag: Duration,
    /// Answered in place of acting.
    pub refuses_with: Option<u16>,
    /// It acts, and then answers 502.
    pub loses_replies: bool,
}

/// All that the platform holds. A test may read and change it.
#[derive(Default)]
pub struct Records {
    pub tool: Option<Tool>,
    /// The body of the tool's Dynamic Registration.
    pub registered: Option<Value>,
    /// By `sub`. Each is in every course.
    pub people: BTreeMap<String, Person>,
    /// An activity's index is its resource link's id.
    pub activities: Vec<Activity>,
    pub columns: Vec<Column>,
    pub has_ended: bool,
    pub weather: Weather,
    pub complaints: Vec<String>,
    pub tokens_issued: usize,
    /// Access tokens with their scopes. Clearing it revokes them.
    pub tokens: BTreeMap<String, String>,
    /// Requests for a service that have arrived, whatever became of them.
    pub requests: usize,
    /// Requests for a service that have not been answered yet.
    pub under_way: usize,
    seen_ids: BTreeSet<String>,
    hints: BTreeMap<String, Launch>,
    registration_tokens: BTreeSet<String>,
}

/// Cheap to clone. It serves until its test's runtime ends.
#[derive(Clone)]
pub struct Platform {
    pub flavor: Flavor,
    pub url: String,
    pub issuer: String,
    pub client_id: String,
    pub deployment: String,
    key: Arc<Mutex<Arc<jose::Key>>>,
    records: Arc<Mutex<Records>>,
}

type Refusal = (StatusCode, String);

impl Platform {
    pub async fn start(flavor: Flavor) -> Self {
        Self::serve(flavor, None).await
    }

    /// Another school under the same issuer, as hosted Canvas has them, with a client ID and a key of its own.
    pub async fn neighbor(&self) -> Self {
        Self::serve(self.flavor, Some(self.issuer.clone())).await
    }

    async fn serve(flavor: Flavor, issuer: Option<String>) -> Self {
        labyard_operator::choose_tls();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let platform = Self {
            flavor,
            issuer: issuer.unwrap_or(url.clone()),
            url,
            client_id: unique("client"),
            deployment: unique("deployment"),
            key: Arc::new(Mutex::new(jose::Key::generate().await.into())),
            records: Arc::default(),
        };
        let services = Router::new()
            .route("/token", post(services::token))
            .route("/courses/{course}/members", get(services::members))
            .route("/courses/{course}/lineitems", get(grades::columns))
            .route("/courses/{course}/lineitems/{column}/scores", post(grades::score))
            .layer(axum::middleware::from_fn_with_state(platform.clone(), services::weather));
        let keys = platform.clone();
        let router = Router::new()
            .route("/jwks", get(async move || Json(json!({"keys": [keys.key().public()]}))))
            .route("/openid-configuration", get(registration::configuration))
            .route("/register", post(registration::register))
            .merge(services)
            .layer(axum::middleware::from_fn_with_state(platform.clone(), services::require_user_agent))
            .route("/course", get(launch::course_page))
            .route("/auth", get(launch::auth_page).post(launch::auth_page))
            .route("/deep-link", post(launch::deep_link_page));
        tokio::spawn(axum::serve(listener, router.with_state(platform.clone())).into_future());
        platform
    }

    pub fn records(&self) -> MutexGuard<'_, Records> {
        self.records.lock().unwrap()
    }

    /// An LtiRegistration's `spec.platform`.
    pub fn values(&self) -> Value {
        let url = &self.url;
        json!({
            "issuer": self.issuer, "clientId": self.client_id, "deployments": [self.deployment],
            "authUrl": format!("{url}/auth"), "jwksUrl": format!("{url}/jwks"), "tokenUrl": format!("{url}/token"),
        })
    }

    /// Enters the tool by hand, as the registration `NAMESPACE/NAME`.
    pub fn trust(&self, gateway: &str, registration: &str) {
        let [login_url, launch_url, jwks_url] =
            ["login", "launch", "jwks"].map(|route| format!("{gateway}/lti/{route}/{registration}"));
        self.records().tool =
            Some(Tool { login_url, launch_url, jwks_url, gets_names: true, is_pending: false });
    }

    pub fn enroll(&self, sub: &str, name: &str, role: &str) {
        let person = Person { name: name.into(), roles: vec![role.into()], is_active: true };
        self.records().people.insert(sub.into(), person);
    }

    /// Adds an activity with one grade column, without deep linking.
    pub fn add_activity(&self, course: &str, custom: Value) -> usize {
        let activity = Activity { course: course.into(), title: "Lab".into(), custom, url: None };
        self.records().add(activity, Some(100.0))
    }

    /// The activity in a copy of its course: the same `custom`, and a new id and column.
    pub fn copy(&self, activity: usize, course: &str) -> usize {
        let mut records = self.records();
        let copy = Activity { course: course.into(), ..records.activities[activity].clone() };
        let maximum = records.columns.iter().find(|column| column.activity == activity).map(|it| it.maximum);
        records.add(copy, maximum)
    }

    /// From now on it signs with a new key, and publishes only that.
    pub async fn rotate_key(&self) {
        let key = jose::Key::generate().await;
        *self.key.lock().unwrap() = key.into();
    }

    /// A token with these claims, signed by the platform. `header` is laid over the right header.
    pub fn sign(&self, header: &Value, claims: &Value) -> String {
        self.key().sign(header, claims)
    }

    fn key(&self) -> Arc<jose::Key> {
        self.key.lock().unwrap().clone()
    }

    fn tool(&self) -> Result<Tool, Refusal> {
        let tool = self.records().tool.clone().filter(|tool| !tool.is_pending);
        tool.ok_or((StatusCode::BAD_REQUEST, json!({"error": "invalid_client"}).to_string()))
    }

    /// Refuses a request that no correct tool would make.
    fn require(&self, holds: bool, what: &str) -> Result<(), Refusal> {
        if holds { Ok(()) } else { Err(self.complain(what)) }
    }

    fn complain(&self, what: &str) -> Refusal {
        self.records().complaints.push(what.into());
        (StatusCode::BAD_REQUEST, json!({"error": what}).to_string())
    }
}

impl Records {
    fn add(&mut self, activity: Activity, maximum: Option<f64>) -> usize {
        self.activities.push(activity);
        let index = self.activities.len() - 1;
        self.columns.extend(maximum.map(|maximum| Column::new(index, maximum)));
        index
    }
}

fn unique(kind: &str) -> String {
    format!("{kind}-{:x}", fastrand::u64(..))
}
