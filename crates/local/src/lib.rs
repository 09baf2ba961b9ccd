//! A one-machine cluster for trying, authoring and testing labs.
//!
//! [`up`] runs a real control plane and the real operator (`control`), and a `node` that stands in
//! for KubeVirt (`kubevirt`). The node's guests come from one backend: `vm`, `sandbox` or `simulated`.

mod cluster;
mod control;
mod down;
mod files;
pub mod image;
mod kubevirt;
mod node;
mod offline;
mod overlay;
mod packet;
mod paths;
mod process;
mod progress;
mod sandbox;
mod simulated;
mod tools;
mod up;
mod vm;

pub use cluster::{Cluster, NodeKind};
pub use down::{ProcessStatus, Status, down, status};
pub use kubevirt::quantity;
pub use paths::Paths;
pub use up::{UpOptions, serve, up};

use serde_json::Value;

/// Lays `changes` over `base`, field by field. Lists are replaced whole.
fn merge(base: &mut Value, changes: Value) {
    match (base, changes) {
        (Value::Object(base), Value::Object(changes)) => {
            for (field, change) in changes {
                merge(base.entry(field).or_insert(Value::Null), change);
            }
        }
        (base, changes) => *base = changes,
    }
}
