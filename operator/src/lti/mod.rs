//! What goes on between launches of an LTI activity: scores go to its platform, and its roster comes from there.
//!
//! The lanes `scores` and `rosters` decide what is due, and never wait for a platform. They hand that to lanes that
//! each registration has to itself, so a slow platform delays only its own learners' scores.

mod member;
mod owed;
mod roster;
mod scores;

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use labyard_api::{Lab, LabClass, LabSession, LtiActivity, LtiPlatform, LtiRegistration, PlatformReason};
use labyard_lti::http::Fetcher;
use labyard_lti::keys::ToolKeys;
use labyard_lti::services::{Failure, Services};
use labyard_machine::Key;
use parking_lot::Mutex;
use tokio::task::JoinSet;

pub use self::member::{class_affects_scores, key_of as member_key};
use crate::availability::{Availability, Moment};
use crate::metrics::Metrics;
use crate::resources::Store;
use crate::results::Results;
use crate::runtime::api::{Error, call};
use crate::runtime::cache::Synced;
use crate::runtime::queue::Priority::Normal;
use crate::runtime::queue::{Lane, Queue};

/// Scores that one platform is sent at a time, unless it asks for fewer.
const SCORES_AT_ONCE: usize = 4;

pub struct Context {
    pub client: Client,
    pub availability: Arc<Availability>,
    pub sessions: Arc<Store<LabSession>>,
    pub classes: Arc<Store<LabClass>>,
    pub labs: Arc<Store<Lab>>,
    pub registrations: Arc<Store<LtiRegistration>>,
    pub results: Arc<Results>,
    pub metrics: Metrics,
    pub queue: Arc<Queue>,
    pub fetcher: Arc<Fetcher>,
    pub platforms: Platforms,
}

/// By registration, each made when it is first needed.
#[derive(Default)]
pub struct Platforms {
    by_registration: Mutex<HashMap<Key, Arc<Platform>>>,
    tasks: Mutex<JoinSet<()>>,
}

struct Platform {
    services: Services,
    /// Keyed by member, so that each one's scores go in order.
    scores: Arc<Lane>,
    /// Keyed by class.
    rosters: Arc<Lane>,
}

/// Ends the platforms' tasks when this replica stops leading. They hold the context, so they would never end by themselves.
struct StopPlatforms(Arc<Context>);

impl Drop for StopPlatforms {
    fn drop(&mut self) {
        self.0.platforms.tasks.lock().abort_all();
    }
}

/// Runs for as long as the future is polled.
pub async fn run(context: Arc<Context>, scores: &Arc<Lane>, rosters: &Arc<Lane>) {
    let _stop = StopPlatforms(context.clone());
    let wake = {
        let (sessions, classes) = (context.sessions.clone(), context.classes.clone());
        let (scores, rosters) = (scores.clone(), rosters.clone());
        move |namespace: &str| {
            let members = sessions.valid_in(namespace).into_iter().filter_map(|session| member_key(&session));
            members.for_each(|member| scores.add(member, Normal));
            classes
                .valid_in(namespace)
                .iter()
                .for_each(|class| rosters.add(Key::of(&class.metadata), Normal));
        }
    };
    let on_change = wake.clone();
    context.registrations.cache.on_change(move |key, _, _| on_change(&key.namespace));
    let relisted = || {
        let namespaces = context.sessions.cache.keys().into_iter().chain(context.classes.cache.keys());
        let namespaces: std::collections::HashSet<_> = namespaces.map(|key| key.namespace).collect();
        namespaces.iter().for_each(|namespace| wake(namespace));
    };
    tokio::join!(
        context.registrations.watch(relisted),
        scores.run(context.clone(), scores::record),
        rosters.run(context.clone(), roster::schedule),
    );
}

impl Context {
    /// `None` until every cache holds the namespace.
    fn moment(&self, namespace: &str) -> Result<Option<Moment>, Error> {
        let has_registrations = self.registrations.cache.synced(namespace).0 == Synced::Yes;
        Ok(self.availability.moment(namespace)?.filter(|_| has_registrations))
    }

    fn platform(self: &Arc<Self>, namespace: &str, activity: &LtiActivity) -> Arc<Platform> {
        let mut platforms = self.platforms.by_registration.lock();
        let start = || {
            let platform = Arc::new(Platform {
                services: Services::new(self.fetcher.clone()),
                scores: self.queue.lane("platform/scores", SCORES_AT_ONCE),
                rosters: self.queue.lane("platform/rosters", 1),
            });
            let (own, context) = (platform.clone(), self.clone());
            self.platforms.tasks.lock().spawn(async move {
                tokio::join!(
                    own.scores.run(context.clone(), scores::send),
                    own.rosters.run(context, roster::read)
                );
            });
            platform
        };
        platforms.entry(Key::new(namespace, activity.registration.as_str())).or_insert_with(start).clone()
    }

    /// The activity's registration, unless that is gone or has come to stand for another platform.
    fn registration(&self, namespace: &str, activity: &LtiActivity) -> Option<Arc<LtiRegistration>> {
        let registration = self.registrations.valid(&Key::new(namespace, activity.registration.as_str()));
        registration.filter(|registration| activity.platform(registration).is_some())
    }

    /// What a request to the activity's platform is made with. The keys are read each time, so a rotation needs no restart.
    async fn credentials(
        &self,
        namespace: &str,
        activity: &LtiActivity,
    ) -> Result<Result<(LtiPlatform, ToolKeys), Failure>, Error> {
        let registration = self.registration(namespace, activity);
        let Some((platform, secret)) =
            registration.and_then(|it| Some((it.spec.platform.clone()?, it.key_secret())))
        else {
            let message =
                format!("the registration {} is gone, or is now another platform's", activity.registration);
            return Ok(Err(Failure::new(PlatformReason::NotRegistered, message)));
        };
        let secrets = Api::<Secret>::namespaced(self.client.clone(), namespace);
        let secret = call("read the registration's keys", secrets.get_opt(&secret)).await?;
        Ok(Ok((platform, secret.as_ref().map(ToolKeys::of).unwrap_or_default())))
    }
}
