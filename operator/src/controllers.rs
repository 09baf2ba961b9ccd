//! Wires the watches to the queues and runs the controllers, for as long as this replica leads.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use kube::api::{ApiResource, DynamicObject, ObjectMeta, PartialObjectMeta, Patch};
use kube::core::{DeserializeGuard, GroupVersionKind};
use kube::{Api, Client};
use labyard_api::{ConditionType, Lab, LabClass, LabPool, LabSession, OwnedKind, names};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tracing::info;

use crate::cluster::{BATCH, Cluster, Kind, OWNED_KINDS, Stored};
use crate::machine::diagnose;
use crate::machine::live::{Instance, Live};
use crate::metrics::Metrics;
use crate::runtime::Key;
use crate::runtime::api::{Error, call, patch_params};
use crate::runtime::cache::{Cache, Summary, Synced};
use crate::runtime::queue::Next;
use crate::site::Site;
use crate::webhook::{self, Courier};
use crate::{build, class, pool, session};

const SESSION_WORKERS: usize = 32;
/// Fewer, so that refilling a pool never crowds out a learner's start.
const BACKGROUND_WORKERS: usize = 4;

/// The leader's view, for the health check and the metrics. It is empty on other replicas.
#[derive(Clone, Default)]
pub struct Leadership(Arc<Mutex<Weak<Cluster>>>);

impl Leadership {
    pub fn cluster(&self) -> Option<Arc<Cluster>> {
        self.0.lock().upgrade()
    }

    /// How long the longest-failing watch has been failing.
    pub fn watches_broken_for(&self) -> Duration {
        let cluster = self.cluster();
        cluster
            .iter()
            .flat_map(|cluster| watches(cluster))
            .map(|(_, broken)| broken)
            .max()
            .unwrap_or_default()
    }
}

fn watches(cluster: &Cluster) -> Vec<(Synced, Duration)> {
    fn state<T: Summary>(cache: &Cache<T>) -> (Synced, Duration) {
        (cache.synced(), cache.broken_for())
    }
    let own =
        [state(&cluster.labs), state(&cluster.sessions), state(&cluster.pools), state(&cluster.classes)];
    own.into_iter()
        .chain([state(&cluster.instances)])
        .chain(OWNED_KINDS.map(|kind| state(cluster.owned(kind))))
        .collect()
}

/// Never returns. Dropping the future stops every watch, reconcile and attendant.
pub async fn run(
    client: Client,
    site: Arc<Site>,
    metrics: &Metrics,
    identity: &str,
    leadership: &Leadership,
) {
    let (sender, mut guest_changes) = mpsc::unbounded_channel();
    let cluster = &Arc::new(Cluster::new(client, site, metrics.clone(), sender));
    *leadership.0.lock() = Arc::downgrade(cluster);
    listen(cluster);
    let listed = Arc::new(Notify::new());
    let _watches = watch(cluster, &listed);
    // Deciding on a partial view could make a second VM for a session that has one.
    while watches(cluster).iter().any(|(synced, _)| *synced == Synced::NotYet) {
        listed.notified().await;
    }
    info!("reconciling");
    let queues = &cluster.queues;
    let couriers = queues.webhooks.iter().zip(&cluster.site.config.webhooks).map(async |(queue, webhook)| {
        let courier = Arc::new(Courier::new(cluster.clone(), webhook.clone()));
        queue.run(BACKGROUND_WORKERS, metrics, &courier, webhook::deliver).await;
    });
    tokio::join!(
        join_all(couriers),
        queues.sessions.run(SESSION_WORKERS, metrics, cluster, session::reconcile),
        queues.pools.run(BACKGROUND_WORKERS, metrics, cluster, pool::reconcile),
        queues.spares.run(BACKGROUND_WORKERS, metrics, cluster, pool::reconcile_spare),
        queues.classes.run(BACKGROUND_WORKERS, metrics, cluster, class::reconcile),
        cluster.events.publish(&cluster.client, identity, || queues.sessions.depth() > 0),
        async {
            while let Some(vm) = guest_changes.recv().await {
                cluster.wake_holder(&vm);
            }
        },
    );
}

fn watch(cluster: &Arc<Cluster>, listed: &Arc<Notify>) -> JoinSet<()> {
    async fn own<K: Kind>(cluster: Arc<Cluster>, listed: Arc<Notify>) {
        K::cache(&cluster).watch(&cluster.client, &(), None, Stored::new, || listed.notify_one()).await;
    }
    let mut tasks = JoinSet::new();
    tasks.spawn(own::<Lab>(cluster.clone(), listed.clone()));
    tasks.spawn(own::<LabSession>(cluster.clone(), listed.clone()));
    tasks.spawn(own::<LabPool>(cluster.clone(), listed.clone()));
    tasks.spawn(own::<LabClass>(cluster.clone(), listed.clone()));

    let (cluster, listed) = (cluster.clone(), listed.clone());
    tasks.spawn(async move {
        // KubeVirt may have come or gone.
        let relisted = || {
            listed.notify_one();
            cluster.sessions.keys().into_iter().for_each(|key| cluster.queues.sessions.add(key));
            cluster.pools.keys().into_iter().for_each(|key| cluster.queues.pools.add(key));
        };
        let (client, ours) = (&cluster.client, Some(names::MANAGED));
        let resources = OWNED_KINDS.map(build::resource);
        let owned = OWNED_KINDS.map(|kind| {
            let summarize = move |object: DynamicObject| Live::new(kind, &object);
            cluster.owned(kind).watch(client, &resources[kind as usize], ours, summarize, relisted)
        });
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk("kubevirt.io", "v1", "VirtualMachineInstance"));
        let summarize = |found: PartialObjectMeta<DynamicObject>| Instance::new(&found.metadata);
        let instances = cluster.instances.watch(client, &resource, ours, summarize, relisted);
        tokio::join!(join_all(owned), instances);
    });
    tasks
}

/// Says which change wakes which reconcile.
fn listen(cluster: &Arc<Cluster>) {
    fn on<T: Summary>(
        cluster: &Arc<Cluster>,
        cache: &Cache<T>,
        listener: fn(&Cluster, &Key, Option<&T>, Option<&T>),
    ) {
        let cluster = Arc::downgrade(cluster);
        cache.on_change(move |key, old, new| {
            cluster.upgrade().into_iter().for_each(|cluster| listener(&cluster, key, old, new))
        });
    }
    on(cluster, &cluster.sessions, session_changed);
    on(cluster, &cluster.labs, |cluster, key, _, _| lab_changed(cluster, key));
    on(cluster, &cluster.pools, |cluster, key, _, _| cluster.queues.pools.add(key.clone()));
    on(cluster, &cluster.classes, class_changed);
    on(cluster, &cluster.instances, |cluster, key, old, new| {
        if old != new {
            cluster.wake_holder(key);
        }
    });
    for kind in OWNED_KINDS {
        on(
            cluster,
            cluster.owned(kind),
            if kind == OwnedKind::VirtualMachine { vm_changed } else { child_changed },
        );
    }
}

fn session_changed(
    cluster: &Cluster,
    key: &Key,
    old: Option<&Stored<LabSession>>,
    new: Option<&Stored<LabSession>>,
) {
    cluster.queues.sessions.add(key.clone());
    let notifications =
        |session: Option<&Stored<LabSession>>| Some(session?.valid()?.status.as_ref()?.notifications.clone());
    if notifications(old) != notifications(new) {
        cluster.queues.webhooks.iter().for_each(|queue| queue.add(key.clone()));
    }
    for class in [old, new].into_iter().flatten().filter_map(|session| class::of(session.meta())) {
        cluster.queues.classes.add_after(class, BATCH);
    }
    session::wake_next_in_line(cluster, key, old.and_then(Stored::valid), new.and_then(Stored::valid));
}

fn lab_changed(cluster: &Cluster, lab: &Key) {
    for stored in cluster.sessions.in_namespace(&lab.namespace) {
        if stored
            .valid()
            .and_then(|session| session.spec.lab.as_ref())
            .is_some_and(|name| name.as_str() == lab.name)
        {
            cluster.queues.sessions.add(Key::of(stored.meta()));
        }
    }
    cluster
        .pools
        .in_namespace(&lab.namespace)
        .iter()
        .for_each(|pool| cluster.queues.pools.add(Key::of(pool.meta())));
}

fn class_changed(
    cluster: &Cluster,
    key: &Key,
    old: Option<&Stored<LabClass>>,
    new: Option<&Stored<LabClass>>,
) {
    cluster.queues.classes.add(key.clone());
    // Members' lifetimes and retention depend on the class's times.
    let times = |class: Option<&Stored<LabClass>>| {
        class?.valid().map(|class| (class.spec.starts_at.clone(), class.spec.ends_at.clone()))
    };
    if times(old) != times(new) {
        let members = cluster.sessions.tagged(&class::members_tag(key));
        members.iter().for_each(|session| cluster.queues.sessions.add(Key::of(session.meta())));
    }
}

fn vm_changed(cluster: &Cluster, key: &Key, old: Option<&Live>, new: Option<&Live>) {
    if new.is_none() {
        cluster.guests.dismiss(key);
    }
    [old, new].into_iter().flatten().for_each(|vm| cluster.wake_owner(vm));
}

/// A child has its VM's name.
fn child_changed(cluster: &Cluster, key: &Key, _: Option<&Live>, _: Option<&Live>) {
    if key.name == names::NAMESPACE_POLICY {
        cluster.vms().in_namespace(&key.namespace).iter().for_each(|vm| cluster.wake_owner(vm));
    } else {
        cluster.wake_holder(key);
    }
}

/// Says in its status that an object cannot be read. Only an edit can mend that, so it is not tried again.
pub async fn report_malformed<K: Kind>(
    cluster: &Cluster,
    meta: &ObjectMeta,
    error: &str,
) -> Result<Next, Error> {
    let (key, mut conditions) = (Key::of(meta), Vec::new());
    let finding = diagnose::invalid("The object cannot be read; mend or recreate it", &error);
    // A fixed time makes the same write a second time change nothing.
    let since = meta.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default();
    finding.set(&mut conditions, ConditionType::Ready, meta.generation, since);
    let patch = Patch::Merge(json!({"status": {"conditions": conditions}}));
    let api = Api::<DeserializeGuard<K>>::namespaced(cluster.client.clone(), &key.namespace);
    call("write the status", api.patch_status(&key.name, &patch_params(), &patch)).await?;
    Ok(Next::Never)
}
