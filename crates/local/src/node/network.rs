//! kube-proxy's and the network plugin's part, for one guest: its Services' listeners, its egress and its plug.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use kube::api::DynamicObject;
use labyard_api::names;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use super::policy::{self, Pod};
use super::switch::{Plug, Route};
use super::world::{Subscription, Topic, namespace};
use super::{Backend, Egress, Guest, Node, Udp};
use crate::kubevirt::spec::InstanceSpec;

pub struct Network<B: Backend> {
    node: Arc<Node<B>>,
    pod: Pod,
    plug: Plug,
    topics: Vec<Topic>,
    subscription: Subscription,
    egress: watch::Sender<Egress>,
    listeners: HashMap<Route, AbortOnDropHandle<()>>,
    /// Connections outlive their Service, as tracked connections do, but not their guest.
    unplugged: CancellationToken,
    _unplug: DropGuard,
}

impl<B: Backend> Network<B> {
    pub fn new(node: &Arc<Node<B>>, vmi: &DynamicObject, spec: &InstanceSpec) -> Self {
        let mut labels = vmi.labels().clone();
        labels.extend([
            ("kubevirt.io".into(), "virt-launcher".into()),
            (names::VMI_UID_LABEL.into(), vmi.uid().unwrap_or_default()),
            ("vmi.kubevirt.io/id".into(), vmi.name_any()),
            ("vm.kubevirt.io/name".into(), spec.hostname(&vmi.name_any())),
        ]);
        let named_ports =
            spec.ports().filter_map(|p| Some((p.name.clone()?, p.port.try_into().ok()?))).collect();
        let pod = Pod { namespace: namespace(vmi), labels, named_ports };
        let (topics, unplugged) = (Topic::around(&pod), CancellationToken::new());
        let network = Self {
            node: node.clone(),
            plug: node.switch.plug_in(pod.clone(), !spec.listed_ports("UDP").is_empty()),
            pod,
            subscription: node.world.subscribe(topics.clone()),
            topics,
            egress: watch::Sender::default(),
            listeners: HashMap::new(),
            _unplug: unplugged.clone().drop_guard(),
            unplugged,
        };
        network.update_egress();
        network
    }

    pub fn egress(&self) -> watch::Receiver<Egress> {
        self.egress.subscribe()
    }

    pub fn udp(&self) -> Udp {
        self.plug.udp()
    }

    pub async fn changed(&self) {
        self.subscription.changed().await;
    }

    pub fn update_egress(&self) {
        let policies = self.node.world.policies.under(&self.topics);
        let policies: Vec<_> = policies.iter().filter_map(|policy| policy.spec.as_ref()).collect();
        let egress = policy::egress(&policies, &self.pod, &self.node.operator);
        self.egress.send_if_modified(|current| std::mem::replace(current, egress.clone()) != egress);
    }

    /// Follows the Services and policies. False if an address could not be listened on yet.
    pub fn update(&mut self, guest: &Arc<B::Guest>, spec: &InstanceSpec, ready: bool) -> bool {
        self.update_egress();
        let policies = self.node.world.policies.under(&self.topics);
        let services = self.node.world.services.under(&self.topics);
        let forwarded = |protocol| -> Vec<_> {
            (services.iter())
                .flat_map(|service| routes(service, &self.pod, protocol, ready))
                .filter(|(address, port)| address.ip().is_loopback() && spec.forwards(protocol, *port))
                .collect()
        };
        self.plug.update(policies.clone(), forwarded("UDP"));

        let policies: Vec<_> = policies.iter().filter_map(|policy| policy.spec.as_ref()).collect();
        // Every caller on loopback is taken for the operator.
        let wanted: Vec<_> = (forwarded("TCP").into_iter())
            .filter(|(_, port)| policy::admits(&policies, &self.pod, &self.node.operator, *port))
            .collect();
        self.listeners.retain(|route, _| wanted.contains(route));
        for route @ (address, port) in wanted.iter().copied() {
            if self.listeners.contains_key(&route) {
                continue;
            }
            match listen(address) {
                Ok(listener) => {
                    let relay = tokio::spawn(relay(listener, guest.clone(), port, self.unplugged.clone()));
                    self.listeners.insert(route, AbortOnDropHandle::new(relay));
                }
                Err(error) => {
                    tracing::warn!(namespace = self.pod.namespace, %address, %error, "cannot listen")
                }
            }
        }
        self.listeners.len() == wanted.len()
    }
}

fn routes(service: &Service, pod: &Pod, protocol: &str, ready: bool) -> Vec<Route> {
    let Some(spec) = &service.spec else { return Vec::new() };
    let selected = (spec.selector.as_ref()).is_some_and(|all| {
        !all.is_empty() && all.iter().all(|(key, value)| pod.labels.get(key) == Some(value))
    });
    if !selected || !ready && spec.publish_not_ready_addresses != Some(true) {
        return Vec::new();
    }
    let ports =
        spec.ports.iter().flatten().filter(|port| port.protocol.as_deref().unwrap_or("TCP") == protocol);
    ports
        .filter_map(|port| {
            let address =
                SocketAddr::new(spec.cluster_ip.as_ref()?.parse().ok()?, port.port.try_into().ok()?);
            let target = match port.target_port.as_ref()? {
                IntOrString::Int(number) => (*number).try_into().ok()?,
                IntOrString::String(name) => *pod.named_ports.get(name)?,
            };
            Some((address, target))
        })
        .collect()
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(128)
}

/// The next caller.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((caller, _)) => return caller,
            // Out of file descriptors, most likely.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn relay(listener: TcpListener, guest: Arc<impl Guest>, port: u16, unplugged: CancellationToken) {
    loop {
        let mut caller = accept(&listener).await;
        let guest = guest.clone();
        tokio::spawn(unplugged.clone().run_until_cancelled_owned(async move {
            caller.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut caller, &mut guest.connect(port).await?).await
        }));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn ports(changes: Value, ready: bool) -> Vec<u16> {
        let mut spec = json!({
            "clusterIP": "127.0.0.9", "selector": {"vm": "a"}, "ports": [{"port": 80, "targetPort": "grading"}],
        });
        crate::merge(&mut spec, changes);
        let pod = Pod {
            labels: [("vm".into(), "a".into())].into(),
            named_ports: [("grading".into(), 8080)].into(),
            ..Pod::default()
        };
        let service = serde_json::from_value(json!({"spec": spec})).unwrap();
        routes(&service, &pod, "TCP", ready).into_iter().map(|(_, port)| port).collect()
    }

    #[test]
    fn a_service_reaches_only_a_selected_pod_that_is_ready_or_published() {
        assert_eq!(ports(json!({}), true), [8080]);
        assert_eq!(ports(json!({"publishNotReadyAddresses": true}), false), [8080]);
        assert!(ports(json!({}), false).is_empty());
        assert!(ports(json!({"selector": {"session": "b"}}), true).is_empty());
        assert!(ports(json!({"ports": [{"port": 80, "targetPort": "other"}]}), true).is_empty());
        assert!(
            ports(json!({"ports": [{"port": 80, "targetPort": 80, "protocol": "UDP"}]}), true).is_empty()
        );
    }
}
