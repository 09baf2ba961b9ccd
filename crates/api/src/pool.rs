//! A LabPool: machines that are booted before anybody asks for them.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{MachineSpec, ObjectName, limits};

/// How many spares to keep, and of which machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "labyard.dev",
    version = "v1",
    kind = "LabPool",
    namespaced,
    status = "LabPoolStatus",
    category = "labyard",
    derive = "PartialEq",
    doc = "Spare machines, each of which serves one session in this namespace that needs the same machine.",
    scale(spec_replicas_path = ".spec.size", status_replicas_path = ".status.spares"),
    printcolumn(name = "Lab", type_ = "string", json_path = ".spec.lab"),
    printcolumn(name = "Wanted", type_ = "integer", json_path = ".status.wanted"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.ready"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].reason"
    ),
    printcolumn(name = "Sized-By", type_ = "string", json_path = ".status.sizedBy"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Why", type_ = "string", json_path = ".status.sizeMessage", priority = 1)
)]
pub struct LabPoolSpec {
    /// The Lab whose machine the spares have. Omit it for the standard machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lab: Option<ObjectName>,
    /// Changes to that machine, such as the Persistent disk that a class's sessions have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineSpec>,
    /// How many spares to keep outside the windows. With `autoscale`, the pool keeps at least this many.
    #[serde(default)]
    #[schemars(range(min = 0, max = limits::POOL_SIZE))]
    pub size: i32,
    /// Lets the size follow demand. `size` and `windows` can raise it, also above `max`, but never lower it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscale: Option<Autoscale>,
    /// Times at which to keep another number. Start a window early enough for its spares to boot.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    #[x_kube(validation = Rule::new("self.all(a, a.end <= a.start || self.exists_one(b, a.start < b.end && b.start < a.end))")
        .message("windows must not overlap; end one before the next starts"))]
    pub windows: Vec<Window>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("self.min <= self.max")
    .message("must not be more than max; lower min or raise max").field_path(".min"))]
pub struct Autoscale {
    /// How many spares to keep when nobody comes.
    #[serde(default)]
    #[schemars(range(min = 0, max = limits::POOL_SIZE))]
    pub min: i32,
    /// The most spares that demand can ask for.
    #[schemars(range(min = 0, max = limits::POOL_SIZE))]
    pub max: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("self.start < self.end").message("must be after start").field_path(".end"))]
pub struct Window {
    /// When the window opens, such as 2027-01-11T08:45:00+09:00.
    pub start: Time,
    /// When it closes.
    pub end: Time,
    /// How many spares to keep meanwhile.
    #[schemars(range(min = 0, max = limits::POOL_SIZE))]
    pub size: i32,
}

/// What the pool holds now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LabPoolStatus {
    /// The size in force now.
    pub wanted: i32,
    /// What sets that size: Size, Window, Demand, or autoscale's Min or Max.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sized_by: Option<SizedBy>,
    /// Why the size is what it is, as a sentence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_message: Option<String>,
    /// What `autoscale` has measured. It is kept here so that a new operator carries on from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub demand: Option<Demand>,
    /// Spares that are ready or booting.
    pub spares: i32,
    /// Spares that a session could use at once.
    pub ready: i32,
    /// Ready is true when as many spares are ready as are wanted, and otherwise says why not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SizedBy {
    Size,
    Window,
    Demand,
    Min,
    Max,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Demand {
    /// The spares that demand asks for, before `min`, `max`, `size` and `windows` are applied.
    pub spares: i32,
    /// The pace of recent starts as it was at `lastStartAt`, scaled to a day.
    pub starts_per_day: i64,
    /// When a session last took a spare of this pool, or wanted its machine and found no spare.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_start_at: Option<Time>,
    /// How long recent spares took to become ready, in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot_millis: Option<i64>,
}

impl LabPoolSpec {
    /// The size that `size` and `windows` give, which `autoscale` may raise.
    pub fn size_at(&self, now: Timestamp) -> usize {
        let open = self.windows.iter().find(|window| window.start.0 <= now && now < window.end.0);
        open.map_or(self.size, |window| window.size).try_into().unwrap_or(0)
    }

    /// When a window next opens or closes.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        self.windows.iter().flat_map(|window| [window.start.0, window.end.0]).filter(|&edge| edge > now).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_holds_from_its_start_until_just_before_its_end() {
        let spec: LabPoolSpec = serde_yaml::from_str(
            "{size: 1, windows: [{start: '1970-01-01T09:00:10+09:00', end: '1970-01-01T00:00:20Z', size: 30}]}",
        )
        .unwrap();
        let at = |second| Timestamp::from_second(second).unwrap();
        assert_eq!([9, 10, 19, 20].map(|second| spec.size_at(at(second))), [1, 30, 30, 1]);
        assert_eq!(
            [9, 10, 20].map(|second| spec.next_change(at(second))),
            [Some(at(10)), Some(at(20)), None]
        );
    }
}
