//! A guest's serial console, which KubeVirt copies to the log of a container in the launcher pod.

use futures::AsyncReadExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, LogParams};
use kube::{Api, Client, ResourceExt};
use labyard_api::names;
use labyard_machine::Key;
use labyard_protocol::printable;

/// The last lines are read, and no more than this many bytes of them.
const LINES: i64 = 500;
const BYTES: u32 = 256 << 10;

/// The end of the console of a VM's newest instance, or of the one with this UID, as plain text.
/// `None` if there is no such pod. The caller bounds the time.
pub async fn read(client: &Client, vm: &Key, instance: Option<&str>) -> kube::Result<Option<String>> {
    let pods = Api::<Pod>::namespaced(client.clone(), &vm.namespace);
    let selector = match instance {
        Some(uid) => format!("{}={uid}", names::VMI_UID_LABEL),
        None => format!("{}={}", names::VM_LABEL, vm.name),
    };
    // Any version will do, and that one is served from the API server's cache.
    let launchers = pods.list_metadata(&ListParams::default().labels(&selector).match_any()).await?;
    let Some(pod) = launchers.iter().max_by_key(|pod| pod.creation_timestamp()) else { return Ok(None) };
    let params = LogParams {
        container: Some(names::CONSOLE_CONTAINER.into()),
        tail_lines: Some(LINES),
        limit_bytes: Some(BYTES.into()),
        ..LogParams::default()
    };
    let (log, mut bytes) = (pods.log_stream(&pod.name_any(), &params).await?, Vec::new());
    log.take(BYTES.into()).read_to_end(&mut bytes).await.map_err(kube::Error::ReadEvents)?;
    Ok(Some(printable(bytes, BYTES as usize)))
}
