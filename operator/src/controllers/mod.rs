//! Builds each controller's context and runs them all, for as long as this replica leads.

mod triggers;

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use kube::Client;
use labyard_lti::http::Fetcher;
use labyard_machine::Installation;
use labyard_machine::objects::KINDS;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::triggers::{Lanes, Triggers};
use crate::availability::{Availability, Watch};
use crate::key::SigningKey;
use crate::machine::{Machines, MissingAgentRequests};
use crate::metrics::{Metrics, Sample};
use crate::notify::{self, WebhookSender};
use crate::pool::spares::Spares;
use crate::resources::Store;
use crate::results::Results;
use crate::runtime::events::Events;
use crate::runtime::lease::Term;
use crate::runtime::queue::Queue;
use crate::{class, lti, pool, session};

const SESSION_WORKERS: usize = 32;
const OTHER_WORKERS: usize = 4;

/// What a replica has whether or not it leads.
pub struct Replica {
    pub client: Client,
    pub identity: String,
    pub installation: Arc<Installation>,
    pub key: Arc<SigningKey>,
    pub missing_agent_requests: Arc<MissingAgentRequests>,
    pub metrics: Metrics,
    pub leadership: Leadership,
}

/// The leader's view, for the health check and the metrics. It is empty on other replicas.
#[derive(Clone, Default)]
pub struct Leadership(Arc<Mutex<Weak<Triggers>>>);

impl Leadership {
    fn read<T>(&self, read: impl FnOnce(&Triggers) -> T) -> Option<T> {
        let triggers = self.0.lock().upgrade()?;
        Some(read(&triggers))
    }

    /// How long the longest-failing watch has been failing.
    pub fn watches_broken_for(&self) -> Duration {
        self.read(|leader| leader.session.availability.broken_for()).unwrap_or_default()
    }

    /// Those of the setting `namespaces` that cannot be read.
    pub fn lost_namespaces(&self) -> Vec<String> {
        let lost = |Triggers { session, .. }: &Triggers| {
            let namespaces = session.installation.config.namespaces.iter();
            namespaces.filter(|namespace| session.availability.is_lost(namespace)).cloned().collect()
        };
        self.read(lost).unwrap_or_default()
    }

    pub fn sample(&self) -> Option<Sample> {
        self.read(|Triggers { session, pools, lanes }| Sample {
            phases: session
                .sessions
                .cache
                .all()
                .iter()
                .filter_map(|stored| Some(stored.valid()?.phase()))
                .collect(),
            passbacks: (session.sessions.cache.all().iter())
                .filter_map(|stored| Some(stored.valid()?.passback()?.state))
                .collect(),
            pools: pools.cache.all().iter().filter_map(|stored| stored.valid()?.status.clone()).collect(),
            queue_depths: lanes.all().map(|lane| (lane.name.clone(), lane.depth())).collect(),
        })
    }
}

/// Never returns. Dropping the future stops every watch, reconcile and guest watcher.
pub async fn run(replica: &Replica, term: Arc<Term>) {
    let Replica { client, installation, metrics, .. } = replica;
    let (config, observer) = (&installation.config, metrics.clone());
    let queue = Queue::new(move |lane, outcome, took| observer.reconciled(lane, outcome, took));
    let lane = |name: &str| queue.lane(name, OTHER_WORKERS);
    let lanes = Lanes {
        sessions: queue.lane("sessions", SESSION_WORKERS),
        pools: lane("pools"),
        spares: lane("spares"),
        classes: lane("classes"),
        events: lane("events"),
        scores: lane("scores"),
        rosters: lane("rosters"),
        webhooks: config.webhooks.iter().map(|webhook| lane(&format!("webhook/{}", webhook.name))).collect(),
    };

    let namespaces = &config.namespaces;
    let (labs, sessions) = (Store::new(client, namespaces), Store::new(client, namespaces));
    let (pools, classes) = (Store::new(client, namespaces), Store::new(client, namespaces));
    let results = Results::new(client, namespaces);
    let (changes, mut changed_vms) = mpsc::unbounded_channel();
    let (key, missing) = (replica.key.clone(), replica.missing_agent_requests.clone());
    let machines = Arc::new(Machines::new(client, installation.clone(), key, missing, changes));
    let mut watches: Vec<Arc<dyn Watch>> =
        vec![labs.cache.clone(), sessions.cache.clone(), pools.cache.clone(), results.cache.clone()];
    watches.extend([classes.cache.clone() as _, machines.objects.instances.clone() as Arc<dyn Watch>]);
    watches.extend(KINDS.map(|kind| machines.objects.cache(kind).clone() as Arc<dyn Watch>));
    let availability = Arc::new(Availability::new(term, watches));
    let events = Arc::new(Events::new(client.clone(), &replica.identity, lanes.events.clone()));

    let spares = Spares::new(
        installation.clone(),
        availability.clone(),
        machines.clone(),
        pools.clone(),
        lanes.pools.clone(),
    );
    let spares = Arc::new(spares);
    let pool = pool::Context {
        installation: installation.clone(),
        availability: availability.clone(),
        pools: pools.clone(),
        labs: labs.clone(),
        machines: machines.clone(),
        spares: spares.clone(),
        events: events.clone(),
        memory: Mutex::default(),
    };
    let class = class::Context {
        installation: installation.clone(),
        availability: availability.clone(),
        classes: classes.clone(),
        sessions: sessions.clone(),
        events: events.clone(),
    };
    let lti = lti::Context {
        client: client.clone(),
        availability: availability.clone(),
        sessions: sessions.clone(),
        classes: classes.clone(),
        labs: labs.clone(),
        registrations: Store::new(client, namespaces),
        results: results.clone(),
        metrics: metrics.clone(),
        queue: queue.clone(),
        fetcher: Fetcher::new(config).into(),
        platforms: Default::default(),
    };
    let session = Arc::new(session::Context {
        installation: installation.clone(),
        availability,
        sessions: sessions.clone(),
        labs,
        classes,
        results,
        machines,
        spares: spares.clone(),
        events: events.clone(),
        metrics: metrics.clone(),
        memory: session::Memory::default(),
    });

    let triggers = Triggers::listen(session.clone(), pools, lanes);
    *replica.leadership.0.lock() = Arc::downgrade(&triggers);
    let _watches = watch(&triggers);
    let lanes = &triggers.lanes;
    let senders = lanes.webhooks.iter().zip(&config.webhooks).map(|(lane, webhook)| {
        let sender = WebhookSender::new(
            webhook.clone(),
            client,
            &installation.namespace,
            sessions.clone(),
            metrics.clone(),
        );
        lane.run(sender.into(), notify::deliver)
    });
    tokio::join!(
        lanes.sessions.run(session, session::reconcile),
        lanes.pools.run(pool.into(), pool::reconcile),
        lanes.spares.run(spares, Spares::reconcile),
        lanes.classes.run(class.into(), class::reconcile),
        lanes.events.run(events, Events::send),
        join_all(senders),
        crate::lti_keys::keep(client, namespaces),
        lti::run(lti.into(), &lanes.scores, &lanes.rosters),
        async {
            while let Some(vm) = changed_vms.recv().await {
                triggers.wake_holder(&vm);
            }
        },
    );
}

/// Runs the watches until the set is dropped.
fn watch(triggers: &Arc<Triggers>) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    let own = triggers.clone();
    tasks.spawn(async move {
        let (Triggers { session, pools, .. }, relisted) = (&*own, || own.wake_all());
        let session::Context { labs, sessions, classes, results, .. } = &**session;
        tokio::join!(
            labs.watch(relisted),
            sessions.watch(relisted),
            pools.watch(relisted),
            classes.watch(relisted),
            results.watch(relisted)
        );
    });
    let owned = triggers.clone();
    tasks.spawn(async move { owned.session.machines.objects.watch(|| owned.wake_all()).await });
    tasks
}
