//! Reads what is needed to find hand edits and strays from outside the operator. It changes nothing.

use std::collections::BTreeSet;

use anyhow::Result;
use kube::api::{DynamicObject, ListParams};
use kube::core::DeserializeGuard;
use kube::{Api, Client};
use labyard_api::{LabSession, names};
pub use labyard_machine::audit::{Deviation, Edit, Problem};
use labyard_machine::audit::{StoredObjects, deviations, expected};
use labyard_machine::objects::{KINDS, resource};
use labyard_machine::{Installation, Key};

use crate::decode::Listing;
use crate::settings::{read, read_config};

/// The deviations in one namespace or in all, sorted. A session that cannot be decoded is left out, and whatever
/// else cannot be read is an error.
pub async fn audit(client: &Client, namespace: Option<&str>) -> Result<Vec<Deviation>> {
    Ok(listing(client, namespace).await?.items)
}

/// As [`audit`], with the sessions that were left out.
pub async fn listing(client: &Client, namespace: Option<&str>) -> Result<Listing<Deviation>> {
    let installation = Installation::placeholder(read_config(client, names::SYSTEM_NAMESPACE).await?);
    let api: Api<DeserializeGuard<LabSession>> =
        namespace.map_or_else(|| Api::all(client.clone()), |name| Api::namespaced(client.clone(), name));
    let sessions = async || -> Result<Listing<LabSession>> {
        Ok(read("list LabSessions", api.list(&ListParams::default())).await?.into_iter().collect())
    };
    let Listing { items: before, undecodable } = sessions().await?;
    let objects = read_objects(client, namespace, &before).await?;
    // A session that was reset or ended meanwhile has lost its objects, but not to a hand edit.
    let state = |session: &LabSession| (session.metadata.uid.clone(), expected(session));
    let after: BTreeSet<_> = sessions().await?.items.iter().map(state).collect();
    let steady: Vec<_> = before.into_iter().filter(|session| after.contains(&state(session))).collect();
    Ok(Listing { items: deviations(&installation, &steady, &objects), undecodable })
}

async fn read_objects(
    client: &Client,
    namespace: Option<&str>,
    sessions: &[LabSession],
) -> Result<StoredObjects> {
    let api = |kind, namespace: Option<&str>| match namespace {
        Some(namespace) => Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource(kind)),
        None => Api::all_with(client.clone(), &resource(kind)),
    };
    let (mut objects, ours) = (StoredObjects::new(), ListParams::default().labels(names::MANAGED));
    for kind in KINDS {
        let listed =
            read(&format!("list {}", resource(kind).plural), api(kind, namespace).list(&ours)).await?;
        objects.extend(listed.into_iter().map(|object| ((kind, Key::of(&object.metadata)), object)));
    }
    // An object that has lost our label is missing from the list, but not from the cluster.
    let unlisted: BTreeSet<_> =
        sessions.iter().flat_map(expected).filter(|id| !objects.contains_key(id)).collect();
    for (kind, key) in unlisted {
        let object = read(&format!("read {key}"), api(kind, Some(&key.namespace)).get_opt(&key.name)).await?;
        objects.extend(object.map(|object| ((kind, key), object)));
    }
    Ok(objects)
}
