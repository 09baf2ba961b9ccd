//! Holds a grant against the gateway's cache, before a request and for as long as that lasts.
//!
//! The API server is never asked, since one page can make hundreds of requests.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{LabClass, LabSession};
use labyard_protocol::Agent;
use tokio::time::{sleep, timeout};

use super::grant::Grant;
use super::notice::Notice;
use crate::Gateway;
use crate::api::CALL_TIME;
use crate::cache::{Cache, Key, Kind};

/// How long the cache has to show the version of the session that a grant was made from.
const CATCH_UP: Duration = Duration::from_secs(1);

pub async fn admit(gateway: &Gateway, grant: &Grant) -> Result<(Arc<Cache>, Agent), Notice> {
    let cache = gateway.access.cache(&grant.ns);
    timeout(CALL_TIME, cache.wait_until_current()).await.map_err(|_| Notice::Unavailable)?;
    // Versions start again if etcd has been restored, so that one may never come.
    drop(timeout(CATCH_UP, LabSession::watched(&cache).wait_for_version(grant.version)).await);

    let session = judge(gateway, &cache, grant)?;
    let agent = cache.agent(grant.machine_in(&session)?).ok_or(Notice::NotReady)?;
    Ok((cache, agent))
}

/// Resolves when the grant stops being good. While the cache is out of date, only its expiry can be known.
pub async fn lapse(gateway: Arc<Gateway>, cache: Arc<Cache>, grant: Grant) -> Notice {
    let mut sessions = LabSession::watched(&cache).subscribe(Key::Name(grant.name.clone()));
    let mut classes =
        LabClass::watched(&cache).subscribe(Key::Name(grant.class().unwrap_or_default().into()));
    loop {
        match judge(&gateway, &cache, &grant) {
            Ok(_) | Err(Notice::Unavailable) => {}
            Err(notice) => return notice,
        }
        let left = grant.expires_at.duration_since(Timestamp::now());
        tokio::select! {
            () = sessions.changed() => {}
            () = classes.changed() => {}
            () = sleep(left.try_into().unwrap_or_default()) => return Notice::NotOpen,
        }
    }
}

fn judge(gateway: &Gateway, cache: &Cache, grant: &Grant) -> Result<Arc<LabSession>, Notice> {
    let session = find::<LabSession>(cache, &grant.name)?.ok_or(Notice::Ended)?;
    let class = grant.class().map(|name| find::<LabClass>(cache, name)).transpose()?.flatten();
    grant.judge(&gateway.link_key, &session, class.as_deref(), &gateway.config.links, Timestamp::now())?;
    Ok(session)
}

fn find<K: Kind>(cache: &Cache, name: &str) -> Result<Option<Arc<K>>, Notice> {
    let stored = K::watched(cache).look_up(name).ok_or(Notice::Unavailable)?;
    stored.transpose().map_err(|_| Notice::Unavailable)
}
