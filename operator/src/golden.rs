//! Every object that the operator writes, pinned with its `labyard.dev/rendered` hash.
//!
//! A changed hash makes an upgraded operator rewrite that object in every live session.

use labyard_api::{Config, LabPool, LabSession};
use serde_json::{Value, json};

use crate::build::{self, Blueprint, Holder};
use crate::runtime::Key;
use crate::site::Site;

fn objects(case: &Value) -> Value {
    let config: Config = serde_json::from_value(case["config"].clone()).unwrap();
    let machine = config.machine_for(None, Some(&serde_json::from_value(case["machine"].clone()).unwrap()));
    let site = Site::placeholder(config, "labyard-system");
    let owner =
        json!({"metadata": {"name": "alice", "uid": "owner-uid"}, "spec": {"lab": "intro", "user": "Alice"}});
    let holder = match case["holder"].as_str().unwrap() {
        "LabPool" => Holder::pool(&serde_json::from_value::<LabPool>(owner).unwrap()),
        _ => Holder::session(&serde_json::from_value::<LabSession>(owner).unwrap()),
    };
    let key = Key::new("labs", "vm");
    let blueprint = Blueprint { key: key.clone(), machine: &machine, holder };
    json!({
        "namespacePolicy": build::namespace_policy(&site, "labs"),
        "haltedVm": build::virtual_machine(&blueprint, false),
        "runningVm": build::virtual_machine(&blueprint, true),
        "secret": build::secret(&key, "vm-uid", "#cloud-config", "token"),
        "service": build::service(&key, "vm-uid"),
        "volumeClaim": build::volume_claim(&key, "vm-uid", &machine),
        "provisioningPolicy": build::egress_policy(&site, &key, "vm-uid", &machine, Some("instance-uid")),
        "readyPolicy": build::egress_policy(&site, &key, "vm-uid", &machine, None),
    })
}

#[test]
fn objects_and_their_hashes_are_those_of_the_release() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden");
    let cases: std::collections::BTreeMap<String, Value> =
        serde_yaml::from_str(&std::fs::read_to_string(folder.join("cases.yaml")).unwrap()).unwrap();
    assert_eq!(cases.len(), 3);
    for (name, case) in cases {
        let path = folder.join(format!("{name}.yaml"));
        let pinned: Value = serde_yaml::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
        assert_eq!(objects(&case), pinned, "{name}");
    }
}
