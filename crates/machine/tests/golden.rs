//! Every object that the operator writes, pinned with its `labyard.dev/rendered` hash.
//!
//! A changed hash makes an upgraded operator rewrite that object in every live session.

use std::collections::BTreeMap;
use std::path::Path;

use labyard_api::{Config, LabPool, LabSession, MachineSpec};
use labyard_machine::objects::{Builder, Desired, Egress, Holder, Part};
use labyard_machine::resolve::resolve;
use labyard_machine::{Installation, Key};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Deserialize)]
struct Case {
    holder: String,
    config: Config,
    machine: MachineSpec,
}

fn read<T: DeserializeOwned>(name: &str) -> Result<T> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/golden/{name}.yaml"));
    Ok(serde_yaml::from_str(&std::fs::read_to_string(path)?)?)
}

fn objects(case: Case) -> Result<Value> {
    let owner =
        json!({"metadata": {"name": "alice", "uid": "owner-uid"}, "spec": {"lab": "intro", "user": "Alice"}});
    let holder = match &*case.holder {
        "LabPool" => Holder::pool(&LabPool::deserialize(owner)?),
        _ => Holder::session(&LabSession::deserialize(owner)?),
    };
    let machine = resolve(&case.config, None, Some(&case.machine))?;
    let desired = &Desired { key: Key::new("labs", "vm"), machine, holder };
    let installation = &Installation::placeholder(case.config);
    let builder = Builder { installation, desired, vm_uid: "vm-uid", token: "token" };
    let build = |part| builder.build(&part).map(|object| object.map(|object| object.to_json()));
    Ok(json!({
        "namespacePolicy": build(Part::NamespacePolicy)?,
        "haltedVm": build(Part::Vm { running: false })?,
        "runningVm": build(Part::Vm { running: true })?,
        "secret": builder.secret("#cloud-config").to_json(),
        "service": build(Part::Service)?,
        "volumeClaim": build(Part::VolumeClaim)?,
        "provisioningPolicy": build(Part::EgressPolicy(Egress::Provisioning("instance-uid".into())))?,
        "readyPolicy": build(Part::EgressPolicy(Egress::Closed))?,
    }))
}

#[test]
fn objects_and_their_hashes_are_as_pinned() -> Result<()> {
    let cases: BTreeMap<String, Case> = read("cases")?;
    assert_eq!(cases.len(), 3);
    for (name, case) in cases {
        assert_eq!(objects(case)?, read::<Value>(&name)?, "{name}");
    }
    Ok(())
}
