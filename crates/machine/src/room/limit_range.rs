//! What LimitRanges do to a pod and a volume claim: the limits that they fill in, and what they refuse.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::kubevirt::quantity;

/// Counts, bytes or thousandths of a CPU, under the names that a quota uses, such as `requests.memory`.
pub type Amounts = BTreeMap<String, u64>;

pub fn amount(resource: &str, quantity: &Value) -> Option<u64> {
    if resource.ends_with("cpu") { quantity::millis(quantity) } else { quantity::bytes(quantity) }
}

pub fn total(containers: &BTreeMap<String, Amounts>) -> Amounts {
    let mut total = Amounts::new();
    for (line, amount) in containers.values().flatten() {
        let sum = total.entry(line.clone()).or_default();
        *sum = sum.saturating_add(*amount);
    }
    total
}

pub fn fill_in(ranges: &[Value], container: &mut Amounts) {
    for (_, rule) in rules(ranges).filter(|(_, rule)| rule["type"] == "Container") {
        for (field, part) in [("default", "limits"), ("defaultRequest", "requests")] {
            for (resource, quantity) in rule[field].as_object().into_iter().flatten() {
                let Some(default) = amount(resource, quantity) else { continue };
                container.entry(format!("{part}.{resource}")).or_insert(default);
            }
        }
    }
}

/// The first rule that is broken, by containers that have been through [`fill_in`] or by a claim of so many bytes.
pub fn refusal(
    ranges: &[Value],
    containers: &BTreeMap<String, Amounts>,
    claim: Option<u64>,
) -> Option<String> {
    rules(ranges).find_map(|(range, rule)| {
        let judge = |subject: &str, amounts: &Amounts| {
            Some(format!("LimitRange {range} refuses {subject}: {}", breach(rule, amounts)?))
        };
        match rule["type"].as_str()? {
            "Container" => {
                containers.iter().find_map(|(name, it)| judge(&format!("the container {name}"), it))
            }
            "Pod" => judge("the pod", &total(containers)),
            "PersistentVolumeClaim" => {
                let bytes = claim?;
                judge(
                    "the disk",
                    &["requests.storage", "limits.storage"].map(|line| (line.into(), bytes)).into(),
                )
            }
            _ => None,
        }
    })
}

/// Each rule, with its LimitRange's name.
fn rules(ranges: &[Value]) -> impl Iterator<Item = (&str, &Value)> {
    ranges.iter().flat_map(|range| {
        let name = range["metadata"]["name"].as_str().unwrap_or_default();
        range["spec"]["limits"].as_array().into_iter().flatten().map(move |rule| (name, rule))
    })
}

fn breach(rule: &Value, amounts: &Amounts) -> Option<String> {
    let bounds = ["min", "max", "default", "maxLimitRequestRatio"].into_iter().flat_map(|field| {
        rule[field].as_object().into_iter().flatten().map(move |(resource, bound)| (field, resource, bound))
    });
    let mut broken = bounds.filter_map(|(field, resource, written)| {
        let [request, limit] =
            ["requests", "limits"].map(|part| amounts.get(&format!("{part}.{resource}")).copied());
        let (request, bound) = (request.unwrap_or(0), amount(resource, written)?);
        let is_broken = match field {
            "min" => request < bound,
            "max" => limit.is_none_or(|limit| limit.max(request) > bound),
            "default" => limit.is_some_and(|limit| request > limit),
            _ => {
                let allowed = u128::from(quantity::millis(written)?) * u128::from(request);
                limit.is_none_or(|limit| u128::from(limit) * 1000 > allowed)
            }
        };
        let limit =
            limit.map_or("no limit".to_owned(), |limit| format!("a limit of {}", show(resource, limit)));
        let (request, written) =
            (show(resource, request), written.as_str().map_or(written.to_string(), String::from));
        is_broken
            .then(|| format!("it requests {request} of {resource} with {limit}, and {field} is {written}"))
    });
    broken.next()
}

fn show(resource: &str, amount: u64) -> String {
    if resource == "cpu" { format!("{amount}m") } else { format!("{}Mi", amount.div_ceil(1 << 20)) }
}
