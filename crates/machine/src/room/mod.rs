//! How many machines a namespace's ResourceQuotas and LimitRanges admit. Nothing here does I/O.

mod limit_range;

use std::collections::BTreeMap;

use jiff::Timestamp;
use labyard_api::{Config, LabPoolSpec, Machine};
use serde_json::Value;

pub use self::limit_range::Amounts;
use crate::Key;
use crate::kubevirt::quota_cost;
use crate::objects::{Desired, Holder};
use crate::resolve::ValidMachine;

/// What a machine has only while it runs, besides its pod's resources.
const WHILE_RUNNING: [&str; 2] = ["pods", "virtualmachineinstances.kubevirt.io"];
const ALWAYS: [&str; 3] = ["secrets", "services", "virtualmachines.kubevirt.io"];

/// What is left in one namespace.
pub struct Room {
    quotas: Vec<Value>,
    limit_ranges: Vec<Value>,
    /// By the quota's name and the line as it is written there.
    left: BTreeMap<(String, String), u64>,
}

/// The line of a quota that runs out first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fit {
    pub machines: u64,
    pub quota: String,
    pub line: String,
}

impl Room {
    pub fn new(quotas: Vec<Value>, limit_ranges: Vec<Value>) -> Self {
        let mut left = BTreeMap::new();
        for quota in quotas.iter().filter(counts_vms) {
            let name = quota["metadata"]["name"].as_str().unwrap_or_default();
            for (line, hard) in quota["spec"]["hard"].as_object().into_iter().flatten() {
                let used = limit_range::amount(line, &quota["status"]["used"][line]).unwrap_or(0);
                let free = limit_range::amount(line, hard).map(|hard| hard.saturating_sub(used));
                left.extend(free.map(|free| ((name.to_owned(), line.clone()), free)));
            }
        }
        Self { quotas, limit_ranges, left }
    }

    /// Why a LimitRange admits no such machine at all.
    pub fn refusal(&self, machine: &Machine) -> Option<String> {
        limit_range::refusal(&self.limit_ranges, &self.containers(machine), claim(machine))
    }

    /// What a running machine counts against a quota.
    pub fn cost(&self, machine: &Machine) -> Amounts {
        self.cost_of_starting(machine, false, false)
    }

    /// Likewise, beyond what it has already: its VM, Secret and Service, or its volume claim.
    pub fn cost_of_starting(&self, machine: &Machine, has_objects: bool, has_disk: bool) -> Amounts {
        let mut cost = self.cost_of_resuming(machine);
        cost.extend(ALWAYS.into_iter().filter(|_| !has_objects).map(|line| (line.to_owned(), 1)));
        let class =
            machine.disk.storage_class.iter().map(|class| format!("{class}.storageclass.storage.k8s.io/"));
        if let Some(bytes) = claim(machine).filter(|_| !has_disk) {
            for prefix in class.chain([String::new()]) {
                cost.insert(format!("{prefix}persistentvolumeclaims"), 1);
                cost.insert(format!("{prefix}requests.storage"), bytes);
            }
        }
        cost
    }

    /// What a machine counts beyond that which it keeps while it is stopped.
    pub fn cost_of_resuming(&self, machine: &Machine) -> Amounts {
        let mut cost = limit_range::total(&self.containers(machine));
        cost.extend(WHILE_RUNNING.map(|line| (line.to_owned(), 1)));
        cost
    }

    /// None if no quota counts any of `cost`.
    pub fn fit(&self, cost: &Amounts) -> Option<Fit> {
        let fit = |((quota, line), left): (&(String, String), &u64)| {
            let machines = left.checked_div(share(cost, line))?;
            Some(Fit { machines, quota: quota.clone(), line: line.clone() })
        };
        self.left.iter().filter_map(fit).min()
    }

    /// Each quota and line that has no room for all of `costs`, and how much it lacks.
    pub fn excess(&self, costs: &[Amounts]) -> Vec<(String, String, u64)> {
        let over = self.left.iter().map(|((quota, line), left)| {
            let total = costs.iter().map(|cost| share(cost, line)).fold(0, u64::saturating_add);
            (quota.clone(), line.clone(), total.saturating_sub(*left))
        });
        over.filter(|(.., over)| *over > 0).collect()
    }

    pub fn take(&mut self, cost: &Amounts, machines: u64) {
        for ((_, line), left) in &mut self.left {
            *left = left.saturating_sub(share(cost, line).saturating_mul(machines));
        }
    }

    pub fn give_back(&mut self, cost: &Amounts, machines: u64) {
        for ((_, line), left) in &mut self.left {
            *left = left.saturating_add(share(cost, line).saturating_mul(machines));
        }
    }

    /// Read from the VM that the operator would write, so that the two cannot disagree.
    fn containers(&self, machine: &Machine) -> BTreeMap<String, Amounts> {
        let holder = Holder::of_spares("", "");
        let desired =
            Desired { key: Key::new("", ""), machine: ValidMachine::recorded(machine.clone()), holder };
        // No setting changes what a pod asks for.
        let mut containers = quota_cost(
            &desired.vm(&Config::default(), true).to_json()["spec"]["template"]["spec"],
            &self.quotas,
        );
        containers.values_mut().for_each(|container| limit_range::fill_in(&self.limit_ranges, container));
        containers
    }
}

/// The most spares that a pool may keep from `now` on.
pub fn peak_size(pool: &LabPoolSpec, now: Timestamp) -> u64 {
    let ahead = pool.windows.iter().filter(|window| window.end.0 > now).map(|window| window.size);
    let by_demand = pool.autoscale.map(|autoscale| autoscale.max);
    ahead.chain(by_demand).fold(pool.size, i32::max).try_into().unwrap_or(0)
}

fn claim(machine: &Machine) -> Option<u64> {
    machine.is_persistent().then(|| machine.disk.size.bytes())
}

/// A quota may write `count/pods` for `pods`, and `memory` for `requests.memory`.
fn share(cost: &Amounts, line: &str) -> u64 {
    let amount =
        cost.get(line.trim_start_matches("count/")).or_else(|| cost.get(&format!("requests.{line}")));
    amount.copied().unwrap_or(0)
}

/// Whether a quota's scopes take in a VM's pod, which has requests, and no deadline or priority class.
fn counts_vms(quota: &&Value) -> bool {
    let holds = |scope: &Value| scope == "NotTerminating" || scope == "NotBestEffort";
    let selects = |term: &Value| {
        holds(&term["scopeName"]) || term["operator"] == "NotIn" || term["operator"] == "DoesNotExist"
    };
    let spec = &quota["spec"];
    spec["scopes"].as_array().into_iter().flatten().all(holds)
        && spec["scopeSelector"]["matchExpressions"].as_array().into_iter().flatten().all(selects)
}
