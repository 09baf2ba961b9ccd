//! The node's view of the cluster, kept by watches.
//!
//! Objects are filed by [`Topic`], and a change wakes only the tasks that subscribe to its topic, so
//! the cost of an event does not grow with the number of VMs.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Debug;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, ResourceQuota, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::{DynamicObject, PartialObjectMeta};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use labyard_api::names;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, mpsc, oneshot};

use super::policy::{Labels, Pod};
use crate::kubevirt;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    Name {
        namespace: String,
        name: String,
    },
    /// Objects whose selector demands this label.
    Label {
        namespace: String,
        key: String,
        value: String,
    },
    /// Objects that may concern any pod of the namespace.
    Namespace(String),
}

impl Topic {
    pub fn name(namespace: &str, name: &str) -> Self {
        Self::Name { namespace: namespace.into(), name: name.into() }
    }

    /// Every topic under which an object that selects `pod` can be.
    pub fn around(pod: &Pod) -> Vec<Self> {
        let labels = pod.labels.iter().map(|label| Self::label(&pod.namespace, label));
        labels.chain([Self::Namespace(pod.namespace.clone())]).collect()
    }

    fn label(namespace: &str, (key, value): (&String, &String)) -> Self {
        Self::Label { namespace: namespace.into(), key: key.clone(), value: value.clone() }
    }

    fn own_name(object: &impl Resource) -> Vec<Self> {
        vec![Self::name(&namespace(object), &object.name_any())]
    }

    /// Any demanded label would be right; the VM's name is the one that few pods have.
    fn selecting(object: &impl Resource, selector: Option<&Labels>) -> Vec<Self> {
        let label = selector.and_then(|all| all.get_key_value(names::VM_LABEL).or(all.first_key_value()));
        vec![label.map_or(Self::Namespace(namespace(object)), |label| Self::label(&namespace(object), label))]
    }

    /// A policy for several VMs is filed under each. No pod has two of those labels.
    fn of_policy(policy: &NetworkPolicy) -> Vec<Self> {
        let selector = policy.spec.as_ref().and_then(|spec| spec.pod_selector.as_ref());
        let mut expressions =
            selector.iter().flat_map(|selector| selector.match_expressions.iter().flatten());
        match expressions.find(|it| it.key == names::VM_LABEL && it.operator == "In") {
            Some(vms) => vms
                .values
                .iter()
                .flatten()
                .map(|vm| Self::label(&namespace(policy), (&vms.key, vm)))
                .collect(),
            None => Self::selecting(policy, selector.and_then(|selector| selector.match_labels.as_ref())),
        }
    }
}

pub fn namespace(object: &impl Resource) -> String {
    object.meta().namespace.clone().unwrap_or_default()
}

pub struct World {
    pub vms: Table<DynamicObject>,
    pub instances: Table<PartialObjectMeta<DynamicObject>>,
    pub services: Table<Service>,
    pub policies: Table<NetworkPolicy>,
    pub claims: Table<PersistentVolumeClaim>,
    pub quotas: Table<ResourceQuota>,
    /// Notified when a claim changes or falls out of use.
    pub claims_changed: Arc<Notify>,
    subscribers: Subscribers,
}

impl World {
    /// Returns once everything has been listed. Every change to a VM is also sent to the receiver.
    pub async fn watch(client: &Client) -> (Self, mpsc::UnboundedReceiver<Arc<DynamicObject>>) {
        let subscribers = Subscribers::default();
        let claims_changed = Arc::new(Notify::new());
        let (sender, receiver) = mpsc::unbounded_channel();
        let (all, notify) = (|| client.clone(), claims_changed.clone());
        let service = |s: &Service| Topic::selecting(s, s.spec.as_ref().and_then(|s| s.selector.as_ref()));
        let (vms, instances, services, policies, claims, quotas) = tokio::join!(
            subscribers.watch(
                Api::all_with(all(), &kubevirt::virtual_machines()),
                Topic::own_name,
                move |vm: &Arc<DynamicObject>| {
                    let _ = sender.send(vm.clone());
                }
            ),
            subscribers.watch(Api::all_with(all(), &kubevirt::instances()), Topic::own_name, |_| ()),
            subscribers.watch(Api::all(all()), service, |_| ()),
            subscribers.watch(Api::all(all()), Topic::of_policy, |_| ()),
            subscribers.watch(Api::all(all()), Topic::own_name, move |_| notify.notify_one()),
            subscribers.watch(Api::all(all()), |quota| vec![Topic::Namespace(namespace(quota))], |_| ()),
        );
        (Self { vms, instances, services, policies, claims, quotas, claims_changed, subscribers }, receiver)
    }

    pub fn subscribe(&self, topics: Vec<Topic>) -> Subscription {
        let notify = Arc::new(Notify::new());
        let mut subscribers = self.subscribers.0.lock();
        for topic in &topics {
            subscribers.entry(topic.clone()).or_default().insert(Arc::as_ptr(&notify).addr(), notify.clone());
        }
        Subscription { topics, notify, subscribers: self.subscribers.clone() }
    }
}

pub struct Subscription {
    topics: Vec<Topic>,
    notify: Arc<Notify>,
    subscribers: Subscribers,
}

impl Subscription {
    /// Resolves if anything has changed since it last did.
    pub async fn changed(&self) {
        self.notify.notified().await;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut subscribers = self.subscribers.0.lock();
        for topic in &self.topics {
            let Some(of_topic) = subscribers.get_mut(topic) else { continue };
            of_topic.remove(&Arc::as_ptr(&self.notify).addr());
            if of_topic.is_empty() {
                subscribers.remove(topic);
            }
        }
    }
}

type ByAddress = HashMap<usize, Arc<Notify>>;

#[derive(Clone, Default)]
struct Subscribers(Arc<Mutex<HashMap<Topic, ByAddress>>>);

impl Subscribers {
    fn wake(&self, topic: &Topic) {
        self.0.lock().get(topic).into_iter().flat_map(HashMap::values).for_each(|task| task.notify_one());
    }

    async fn watch<K>(
        &self,
        api: Api<K>,
        topics_of: fn(&K) -> Vec<Topic>,
        on_change: impl Fn(&Arc<K>) + Send + 'static,
    ) -> Table<K>
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
    {
        let rows = Arc::new(Mutex::new(Rows::new()));
        let (table, subscribers) = (Table(rows.clone()), self.clone());
        let (listed, first_list) = oneshot::channel();
        tokio::spawn(async move {
            let config = watcher::Config::default();
            let mut events = watcher(api, config).modify(|o| o.meta_mut().managed_fields = None).boxed();
            let (mut listed, mut stale) = (Some(listed), HashSet::new());
            let remove = |key: &Key| {
                let (topics, object) = rows.lock().remove(key)?;
                topics.iter().for_each(|topic| subscribers.wake(topic));
                Some(object)
            };
            while let Some(event) = events.next().await {
                match event {
                    Ok(watcher::Event::Init) => stale = rows.lock().by_key.keys().cloned().collect(),
                    Ok(watcher::Event::Apply(object) | watcher::Event::InitApply(object)) => {
                        let (key, topics, object) = (key(&object), topics_of(&object), Arc::new(object));
                        stale.remove(&key);
                        let former = rows.lock().insert(key, topics.clone(), object.clone());
                        former.iter().chain(&topics).for_each(|topic| subscribers.wake(topic));
                        on_change(&object);
                    }
                    Ok(watcher::Event::Delete(object)) => remove(&key(&object)).iter().for_each(&on_change),
                    Ok(watcher::Event::InitDone) => {
                        stale.drain().filter_map(|key| remove(&key)).for_each(|object| on_change(&object));
                        listed.take().map(|listed| listed.send(()));
                    }
                    Err(error) => {
                        tracing::warn!(%error, "a watch failed");
                        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                    }
                }
            }
        });
        let _ = first_list.await;
        table
    }
}

/// A namespace and a name.
type Key = (String, String);

fn key(object: &impl Resource) -> Key {
    (namespace(object), object.name_any())
}

pub struct Table<K>(Arc<Mutex<Rows<K>>>);

impl<K> Table<K> {
    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.0.lock().by_key.get(&(namespace.into(), name.into())).map(|(_, object)| object.clone())
    }

    pub fn under(&self, topics: &[Topic]) -> Vec<Arc<K>> {
        let rows = self.0.lock();
        topics
            .iter()
            .filter_map(|topic| rows.by_topic.get(topic))
            .flat_map(BTreeMap::values)
            .cloned()
            .collect()
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        self.0.lock().by_key.values().map(|(_, object)| object.clone()).collect()
    }
}

struct Rows<K> {
    by_key: HashMap<Key, (Vec<Topic>, Arc<K>)>,
    by_topic: HashMap<Topic, BTreeMap<String, Arc<K>>>,
}

impl<K> Rows<K> {
    fn new() -> Self {
        Self { by_key: HashMap::new(), by_topic: HashMap::new() }
    }

    /// Gives the topics that the object had before.
    fn insert(&mut self, key: Key, topics: Vec<Topic>, object: Arc<K>) -> Vec<Topic> {
        let former = self.remove(&key);
        for topic in &topics {
            self.by_topic.entry(topic.clone()).or_default().insert(key.1.clone(), object.clone());
        }
        self.by_key.insert(key, (topics, object));
        former.map(|(topics, _)| topics).unwrap_or_default()
    }

    fn remove(&mut self, key: &Key) -> Option<(Vec<Topic>, Arc<K>)> {
        let (topics, object) = self.by_key.remove(key)?;
        for topic in &topics {
            let Some(of_topic) = self.by_topic.get_mut(topic) else { continue };
            of_topic.remove(&key.1);
            if of_topic.is_empty() {
                self.by_topic.remove(topic);
            }
        }
        Some((topics, object))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_policy_for_several_vms_concerns_those_and_no_other() {
        let policies = Table(Arc::new(Mutex::new(Rows::new())));
        let apply = |vms: &[&str]| {
            let selector =
                json!({"matchExpressions": [{"key": names::VM_LABEL, "operator": "In", "values": vms}]});
            let policy =
                json!({"metadata": {"namespace": "class", "name": "p"}, "spec": {"podSelector": selector}});
            let policy: NetworkPolicy = serde_json::from_value(policy).unwrap();
            policies.0.lock().insert(key(&policy), Topic::of_policy(&policy), Arc::new(policy));
        };
        let concerns = |vm: &str| {
            let labels = [(names::VM_LABEL.into(), vm.into())].into();
            policies.under(&Topic::around(&Pod { namespace: "class".into(), labels, ..Pod::default() })).len()
        };
        apply(&["a", "b"]);
        assert_eq!(["a", "b", "c"].map(concerns), [1, 1, 0]);
        apply(&["b", "c"]);
        assert_eq!(["a", "b", "c"].map(concerns), [0, 1, 1]);
        assert_eq!(policies.all().len(), 1);
    }
}
