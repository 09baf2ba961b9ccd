//! Leader election on a Lease.
//!
//! The leader steps down by its own clock when it cannot renew, before any other replica may take over.
//! The lease crates keep leading while the API server is out of reach, which is why this is not one of them.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::ObjectMeta;
use kube::{Api, Client};
use labyard_api::names;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::debug;

use super::api::{Error, call, post_params};

/// How long another replica waits for a lease that has stopped changing.
const TERM: Duration = Duration::from_secs(15);
/// How long the leader carries on without renewing.
const GRACE: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(1);

pub struct Election {
    api: Api<Lease>,
    identity: String,
    /// The last version that was seen and since when. No other machine's clock is trusted.
    seen: Option<(Option<String>, Instant)>,
    renewed: Instant,
}

impl Election {
    pub fn new(client: Client, namespace: &str, identity: &str) -> Self {
        let api = Api::namespaced(client, namespace);
        Self { api, identity: identity.to_owned(), seen: None, renewed: Instant::now() }
    }

    /// Returns once this replica leads.
    pub async fn win(&mut self) {
        while !matches!(timeout(GRACE, self.try_to_hold()).await, Ok(Some(true))) {
            sleep(RETRY).await;
        }
    }

    /// Renews the lease, and returns once this replica may no longer lead.
    pub async fn hold(&mut self) {
        let deadline = |election: &Self| election.renewed + GRACE;
        while let Ok(None | Some(true)) = timeout_at(deadline(self), async {
            sleep(RENEWAL).await;
            self.try_to_hold().await
        })
        .await
        {}
    }

    /// Lets another replica take over at once.
    pub async fn resign(&self) {
        let give_up = async {
            let mut lease = self.api.get(names::OPERATOR).await?;
            if lease.spec.get_or_insert_default().holder_identity.take().as_ref() == Some(&self.identity) {
                self.api.replace(names::OPERATOR, &post_params(), &lease).await?;
            }
            kube::Result::<()>::Ok(())
        };
        timeout(RENEWAL, give_up).await.ok();
    }

    /// Whether this replica holds the lease now, or `None` if the API server would not say.
    async fn try_to_hold(&mut self) -> Option<bool> {
        let asked = Instant::now();
        let holds = self.write_lease().await.inspect_err(|error| debug!(%error)).ok()?;
        if holds {
            self.renewed = asked;
        }
        Some(holds)
    }

    async fn write_lease(&mut self) -> Result<bool, Error> {
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: TERM.as_secs().try_into().ok(),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        });
        let Some(lease) = call("read the lease", self.api.get_opt(names::OPERATOR)).await? else {
            let metadata = ObjectMeta { name: Some(names::OPERATOR.into()), ..ObjectMeta::default() };
            call("create the lease", self.api.create(&post_params(), &Lease { metadata, spec })).await?;
            return Ok(true);
        };
        let version = lease.metadata.resource_version.clone();
        let unchanged = self.seen.take().filter(|(seen, _)| *seen == version);
        let (_, since) = self.seen.insert(unchanged.unwrap_or((version, Instant::now())));
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref());
        if holder.is_some_and(|holder| *holder != self.identity) && since.elapsed() < TERM {
            return Ok(false);
        }
        call("renew the lease", self.api.replace(names::OPERATOR, &post_params(), &Lease { spec, ..lease }))
            .await?;
        Ok(true)
    }
}
