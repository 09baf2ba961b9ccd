//! Feeds a cache from the API server, and starts again after each kind of failure.

use std::fmt::Debug;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use kube::core::{DynamicResourceScope, NamespaceResourceScope};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use tracing::warn;

use super::{ALL, Cache, State, Summary, Synced};

/// Small pages keep a list of thousands of Secrets from setting the operator's peak memory.
const PAGE_SIZE: u32 = 100;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(2);

impl<T: Summary> Cache<T> {
    /// Keeps the cache current for as long as the future is polled. `relisted` is called when it first
    /// holds everything, again after each relist, and when the kind or a namespace turns out to be missing.
    pub async fn watch<K>(
        &self,
        client: &Client,
        kind: &K::DynamicType,
        labels: Option<&str>,
        summarize: impl Fn(K) -> T,
        relisted: impl Fn(),
    ) where
        K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
        K::Scope: Namespaced<K>,
    {
        let mut config = watcher::Config::default().page_size(PAGE_SIZE);
        config.label_selector = labels.map(str::to_owned);
        let follow = async |(namespace, shard): (&String, &RwLock<State<T>>)| {
            let api = match namespace.as_str() {
                ALL => Api::all_with(client.clone(), kind),
                namespace => K::Scope::api(client.clone(), namespace, kind),
            };
            let url = api.resource_url().to_owned();
            let begin = || watcher::watcher(api.clone(), config.clone()).boxed();
            let mut events = begin();
            let mut retry = FIRST_RETRY;
            while let Some(event) = events.next().await {
                let before = shard.read().sync;
                let (is_list_end, failed) = (matches!(event, Ok(Event::InitDone)), event.is_err());
                match event {
                    Ok(event) => self.apply(shard, event, &summarize),
                    Err(error) if namespace != ALL && status_code(&error) == Some(403) => {
                        if before != Synced::Forbidden {
                            warn!(url, %error, "cannot read this namespace; carrying on without it");
                        }
                        shard.write().sync = Synced::Forbidden;
                        events = begin();
                    }
                    Err(error) if status_code(&error) == Some(404) => {
                        shard.write().sync = Synced::NoSuchKind;
                        // A watch that resumed would say nothing. Only a list shows that the kind is back.
                        events = begin();
                    }
                    Err(error) => {
                        warn!(url, %error, "watch failed; trying again");
                        shard.write().note_error();
                    }
                }
                if is_list_end || before != shard.read().sync {
                    retry = FIRST_RETRY;
                    relisted();
                }
                if failed {
                    tokio::time::sleep(retry).await;
                    retry = (retry * 2).min(LAST_RETRY);
                }
            }
        };
        let mut watches = Vec::new();
        for shard in &self.shards {
            watches.push(follow(shard));
        }
        join_all(watches).await;
    }
}

/// kube builds a namespaced `Api` one way for typed objects and another for dynamic ones.
pub trait Namespaced<K: Resource> {
    fn api(client: Client, namespace: &str, kind: &K::DynamicType) -> Api<K>;
}

impl<K: Resource<Scope = Self, DynamicType = ()>> Namespaced<K> for NamespaceResourceScope {
    fn api(client: Client, namespace: &str, (): &()) -> Api<K> {
        Api::namespaced(client, namespace)
    }
}

impl<K: Resource<Scope = Self>> Namespaced<K> for DynamicResourceScope {
    fn api(client: Client, namespace: &str, kind: &K::DynamicType) -> Api<K> {
        Api::namespaced_with(client, namespace, kind)
    }
}

fn status_code(error: &watcher::Error) -> Option<u16> {
    use watcher::Error::{InitialListFailed, WatchError, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchError(status) => Some(status.code),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};

    use axum::http::{StatusCode, Uri};
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;

    #[tokio::test]
    async fn a_kind_that_was_missing_for_one_watch_is_found_again() {
        let has_failed = Arc::new(AtomicBool::new(false));
        let server = axum::Router::new().fallback(async move |uri: Uri| {
            if !uri.query().is_some_and(|query| query.contains("watch=true")) {
                (StatusCode::OK, r#"{"metadata": {"resourceVersion": "1"}, "items": []}"#)
            } else if !has_failed.swap(true, Ordering::Relaxed) {
                (StatusCode::NOT_FOUND, r#"{"status": "Failure", "code": 404}"#)
            } else {
                std::future::pending().await
            }
        });
        let (client, cache) = (Client::new(server, "default"), Cache::<u64>::new(&[]));
        let (sender, states) = futures::channel::mpsc::unbounded();
        let relisted = || sender.unbounded_send(cache.synced("").0).unwrap();
        let seen = tokio::select! {
            () = cache.watch(&client, &(), None, |_: ConfigMap| 0, relisted) => Vec::new(),
            () = tokio::time::sleep(Duration::from_secs(60)) => Vec::new(),
            seen = states.take(3).collect() => seen,
        };
        assert_eq!(seen, [Synced::Yes, Synced::NoSuchKind, Synced::Yes]);
    }
}
