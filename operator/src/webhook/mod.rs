//! Delivers sessions' notifications. Each receiver has a queue of its own, so a dead one delays nothing else.

mod message;
pub mod outbox;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use labyard_api::{LabSession, Webhook};
use tracing::warn;

use self::message::Message;
use crate::cluster::Cluster;
use crate::runtime::Key;
use crate::runtime::api::{Error, call};
use crate::runtime::queue::Next;

const TIMEOUT: Duration = Duration::from_secs(15);
const SECRET_FIELD: &str = "secret";

pub struct Courier {
    cluster: Arc<Cluster>,
    webhook: Webhook,
    http: reqwest::Result<reqwest::Client>,
}

impl Courier {
    pub fn new(cluster: Arc<Cluster>, webhook: Webhook) -> Self {
        // A redirect would send the message somewhere that the administrator did not name.
        let http =
            reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none()).build();
        Self { cluster, webhook, http }
    }

    async fn send(&self, message: Message) -> anyhow::Result<()> {
        let (namespace, name) = (&self.cluster.site.namespace, self.webhook.secret.as_str());
        // Read each time, so that a rotation needs no restart.
        let api = Api::<Secret>::namespaced(self.cluster.client.clone(), namespace);
        let secret = call("read the signing secret", api.get_opt(name)).await?;
        let secret = secret.and_then(|secret| String::from_utf8(secret.data?.remove(SECRET_FIELD)?.0).ok());
        let timestamp = Timestamp::now().as_second();
        let signature = secret.and_then(|secret| message.sign(&secret, timestamp)).with_context(|| {
            format!("the Secret {namespace}/{name} needs a key `{SECRET_FIELD}` that holds whsec_ and 24 or more bytes in base64")
        })?;
        let http =
            self.http.as_ref().map_err(|error| anyhow::anyhow!("cannot make an HTTP client: {error}"))?;
        let request = (http.post(&self.webhook.url).header("content-type", "application/json"))
            .header("webhook-id", message.id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", signature);
        // A URL can hold a secret of its own.
        let status = request.body(message.body).send().await.map_err(reqwest::Error::without_url)?.status();
        ensure!(status.is_success(), "the receiver answered {status}");
        Ok(())
    }
}

/// Delivers the oldest notification that a session owes this receiver. Marking it brings on the next.
pub async fn deliver(courier: Arc<Courier>, key: Key) -> Result<Next, Error> {
    let Courier { cluster, webhook, .. } = &*courier;
    let Some(session) = cluster.valid::<LabSession>(&key) else { return Ok(Next::Never) };
    let mut notifications = session.status.iter().flat_map(|status| &status.notifications);
    let Some(owed) = notifications.find(|found| outbox::is_owed(found, webhook, Timestamp::now())) else {
        return Ok(Next::Never);
    };

    let outcome = courier.send(Message::new(&session, owed)).await;
    cluster.metrics.delivered(webhook.name.as_str(), outcome.is_ok());
    if let Err(error) = outcome {
        warn!(webhook = %webhook.name, error = format!("{error:#}"), "cannot deliver; trying again");
        return Ok(Next::At(outbox::retry_time(owed, Timestamp::now())));
    }
    // A lost race is written again, and not delivered again.
    while let Some(current) =
        cluster.valid::<LabSession>(&key).filter(|current| current.metadata.uid == session.metadata.uid)
    {
        let old = current.status.clone().unwrap_or_default();
        let mut new = old.clone();
        let same =
            new.notifications.iter_mut().filter(|found| (found.kind, &found.key) == (owed.kind, &owed.key));
        same.for_each(|found| found.delivered_to.push(webhook.name.to_string()));
        match cluster.write_status(&*current, &old, &new).await {
            Err(Error::Stale) => {}
            written => return written.map(|_| Next::Never),
        }
    }
    Ok(Next::Never)
}
