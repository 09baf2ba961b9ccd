//! A LabClass: one session of a lab for each member of a roster.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{LtiActivity, MachineSpec, ObjectName, limits, names, stored_time};

/// Who takes which lab, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "labyard.dev",
    version = "v1",
    kind = "LabClass",
    plural = "labclasses",
    namespaced,
    status = "LabClassStatus",
    category = "labyard",
    derive = "PartialEq",
    doc = "One session for each member. Removing a member or deleting the class ends sessions, and never deletes them.",
    printcolumn(name = "Lab", type_ = "string", json_path = ".spec.lab"),
    printcolumn(name = "Members", type_ = "integer", json_path = ".status.members"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.ready"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].reason"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(
    validation = Rule::new("self.lab == oldSelf.lab").message("is immutable; create a new class to change it").field_path(".lab"),
    validation = Rule::new("!has(self.startsAt) || !has(self.endsAt) || self.startsAt < self.endsAt")
        .message("must be after startsAt").field_path(".endsAt")
)]
#[serde(rename_all = "camelCase")]
pub struct LabClassSpec {
    /// The Lab that every member takes. Immutable.
    pub lab: ObjectName,
    /// The members, at most 3000. They are told apart by `user`, so their order means nothing.
    #[serde(default)]
    #[schemars(length(max = limits::MEMBERS), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["user"]))]
    pub members: Vec<Member>,
    /// Changes to the Lab's machine, for sessions made from now on. The disk is Persistent unless this says otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineSpec>,
    /// When the machines must be ready. They are started ahead of it. Omit it to start them now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starts_at: Option<Time>,
    /// When every session ends. Grades stay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends_at: Option<Time>,
    /// The learning platform's activity, if a launch made this class. Its members get a machine only when they launch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lti: Option<LtiActivity>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Member {
    /// The member's `user`, exactly as their session has it.
    #[schemars(length(min = 1, max = limits::USER))]
    pub user: String,
    /// Their name, which is shown and searched. It identifies nobody.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::LABEL))]
    pub name: Option<String>,
    /// Their section or team, which is shown and searched.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::LABEL))]
    pub group: Option<String>,
}

/// How the class's sessions are doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LabClassStatus {
    /// Members on the roster.
    pub members: i32,
    /// Members whose session is Ready.
    pub ready: i32,
    /// Ready is true when every member's session is Ready or has ended, and otherwise says why not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// For an activity: how the latest reading of the platform's roster went.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roster: Option<crate::RosterStatus>,
}

/// Whole seconds, as a session's status has them, so that a class and its sessions agree on the moment.
impl LabClassSpec {
    pub fn start(&self) -> Option<Timestamp> {
        self.starts_at.as_ref().map(|time| stored_time(time.0).0)
    }

    pub fn end(&self) -> Option<Timestamp> {
        self.ends_at.as_ref().map(|time| stored_time(time.0).0)
    }
}

impl LabClass {
    pub fn member(&self, user: &str) -> Option<&Member> {
        self.spec.members.iter().find(|member| member.user == user)
    }

    pub fn has_ended(&self, now: Timestamp) -> bool {
        self.spec.end().is_some_and(|end| end <= now)
    }

    /// If the class was ended ahead of its time, and that time has not come: the `endsAt` that it had, if any.
    pub fn planned_end(&self, now: Timestamp) -> Option<Option<Timestamp>> {
        let (ended, planned) = names::annotation(&self.metadata, names::ENDED_EARLY)?.split_once('/')?;
        let planned = planned.parse::<Timestamp>().ok();
        (ended.parse().ok() == self.spec.end() && planned.is_none_or(|end| now < end)).then_some(planned)
    }
}
