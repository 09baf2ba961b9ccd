//! The control plane's baseline: a client that makes only the writes that a start needs, with no watch,
//! no decision and no Event. It works in a namespace that the operator does not watch, on the same node.

use std::net::SocketAddr;
use std::time::Duration;

use kube::api::{DynamicObject, Patch};
use labyard_api::{Config, LabSession, names};
use labyard_protocol::{Agent, Network};
use labyard_tests::{Namespace, text};
use serde_json::{Value, json};

pub struct Bare {
    pub ns: Namespace,
    /// The operator's own objects and final status for a session, so that the writes are as large.
    objects: String,
    template_name: String,
    status: Value,
}

pub fn session(name: &str) -> Value {
    json!({"apiVersion": "labyard.dev/v1", "kind": "LabSession", "metadata": {"name": name}, "spec": {}})
}

pub async fn create(ns: &Namespace, object: &Value) -> Value {
    let typed: DynamicObject = serde_json::from_value(object.clone()).unwrap();
    json!(ns.dynamic(text(object, "/kind")).create(&Default::default(), &typed).await.unwrap())
}

impl Bare {
    pub async fn new(ns: Namespace, status: Value) -> Self {
        let mut template = LabSession::new("template", Default::default());
        template.metadata.namespace = Some(ns.name.clone());
        let objects = labyard_operator::render(&template, None, &Config::default()).unwrap();
        create(&ns, objects.iter().find(|object| object["kind"] == "NetworkPolicy").unwrap()).await;
        Self {
            template_name: text(&objects[0], "/metadata/name").into(),
            objects: json!(objects).to_string(),
            ns,
            status,
        }
    }

    async fn write_status(&self, session: &Value, status: Value) -> Value {
        let patch = json!({"metadata": {"resourceVersion": session["metadata"]["resourceVersion"]}, "status": status});
        let (api, name) = (self.ns.dynamic("LabSession"), text(session, "/metadata/name"));
        json!(api.patch_status(name, &Default::default(), &Patch::Merge(patch)).await.unwrap())
    }

    /// Creates a session and records its VM's name.
    async fn begin(&self, name: &str, vm: &str) -> Value {
        let session = create(&self.ns, &session(name)).await;
        self.write_status(
            &session,
            json!({"phase": "Starting", "vmName": vm, "machine": self.status["machine"]}),
        )
        .await
    }

    /// One create, one patch and two status writes.
    pub async fn start_warm(&self, name: &str, spare: &Value) {
        let vm = text(spare, "/metadata/name");
        let session = self.begin(name, vm).await;
        let metadata = json!({
            "resourceVersion": spare["metadata"]["resourceVersion"],
            "ownerReferences": owner(&session),
            "labels": {names::SESSION_LABEL: name},
        });
        self.ns.patch("VirtualMachine", vm, json!({"metadata": metadata})).await;
        self.write_status(&session, self.status.clone()).await;
    }

    /// Five creates, one delete and two status writes.
    pub async fn start_cold(&self, name: &str) {
        let session = self.begin(name, name).await;
        let objects: Vec<Value> =
            serde_json::from_str(&self.objects.replace(&self.template_name, name)).unwrap();
        let make = async |mut object: Value, parent: &Value| {
            object["metadata"]["ownerReferences"] = owner(parent);
            create(&self.ns, &object).await
        };
        let vm = make(objects[0].clone(), &session).await;
        make(objects[1].clone(), &vm).await;
        let service = make(objects[2].clone(), &vm).await;
        let spec = json!({"podSelector": {"matchLabels": {names::VM_LABEL: name}}, "policyTypes": ["Egress"], "egress": [{}]});
        make(json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": spec}), &vm).await;

        let address =
            SocketAddr::new(text(&service, "/spec/clusterIP").parse().unwrap(), labyard_protocol::PORT);
        let agent = Agent::new(address, text(&objects[1], "/stringData/token"));
        while !agent.state().await.is_ok_and(|state| state.network == Network::Released) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        self.ns.delete("NetworkPolicy", name).await;
        agent.seal().await.unwrap();
        while !agent.is_ready().await.unwrap() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        self.write_status(&session, self.status.clone()).await;
    }
}

fn owner(parent: &Value) -> Value {
    let metadata = &parent["metadata"];
    json!([{"apiVersion": parent["apiVersion"], "kind": parent["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true}])
}
