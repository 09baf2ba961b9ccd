//! Every version that objects have had, for states that must never occur or that pass too quickly to poll for.

use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::Namespace;
use crate::wait::PATIENCE;

pub struct History {
    versions: watch::Receiver<Vec<Value>>,
    recorder: JoinHandle<()>,
}

impl Namespace {
    /// Records the objects of one kind from now on.
    pub async fn history(&self, kind: &str) -> History {
        let mut events = watcher::watcher(self.dynamic(kind), Default::default()).boxed();
        let (sender, versions) = watch::channel(Vec::new());
        let (listed, mut is_listed) = watch::channel(false);
        let recorder = tokio::spawn(async move {
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Apply(object) | Event::InitApply(object)) => {
                        sender.send_modify(|versions| versions.push(json!(object)));
                    }
                    Ok(Event::InitDone) => drop(listed.send(true)),
                    Ok(Event::Init | Event::Delete(_)) => {}
                    Err(_) => tokio::time::sleep(std::time::Duration::from_millis(200)).await,
                }
            }
        });
        let listed = tokio::time::timeout(PATIENCE, is_listed.wait_for(|listed| *listed)).await.is_ok();
        assert!(listed, "cannot list {kind}");
        History { versions, recorder }
    }
}

impl History {
    /// The versions of one object so far, oldest first.
    pub fn of(&self, name: &str) -> Vec<Value> {
        self.versions.borrow().iter().filter(|object| object["metadata"]["name"] == name).cloned().collect()
    }

    /// Waits until the object has had a version for which `wanted` holds, and gives the first such.
    pub async fn first(&self, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let found = crate::wait::poll(PATIENCE, async || self.of(name).into_iter().find(&wanted)).await;
        found.unwrap_or_else(|| {
            panic!("gave up waiting on {name}, last seen as {:#}", json!(self.of(name).last()))
        })
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.recorder.abort();
    }
}
