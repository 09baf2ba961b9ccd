//! Checks of Labyard's own installation, and of the classes and pools that are planned on it.

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use labyard_api::names::{KEY_REPLACED_AT, KEY_SECRET, OPERATOR, SYSTEM_NAMESPACE};
use labyard_api::{ImageRef, LabClass, MachineSpec, ObjectName};
use serde_json::Value;

use super::Verdict;
use super::facts::{Facts, Seen};
use crate::gateway::OWN_DEPLOYMENT;
use crate::room::peak_size;

const INSTALL: &str = "Install Labyard with its chart, or with `kubectl apply -k manifests`.";
/// Many renewals, with room for this machine's clock to differ from the cluster's.
const STALE_LEASE: SignedDuration = SignedDuration::from_secs(60);
/// Where the stock disks come from. Any other may have been baked, which nothing outside it shows.
const STOCK_DISKS: &str = "quay.io/containerdisks/";

pub fn resources(facts: &Facts) -> Seen<Verdict> {
    Ok(match facts.missing_kinds.as_ref()?.as_slice() {
        [] => Verdict::ok("the cluster knows every labyard.dev kind"),
        missing => Verdict::failed(format!("the cluster does not know {}", missing.join(", ")), INSTALL),
    })
}

pub fn settings(facts: &Facts) -> Seen<Verdict> {
    Ok(match facts.settings()? {
        Err(error) => Verdict::failed(
            format!("the settings are not valid: {error}"),
            format!(
                "Mend them where you install from; they end up in the ConfigMap {SYSTEM_NAMESPACE}/{OPERATOR}."
            ),
        ),
        Ok(config) if config.network.allow_unenforced_policies => Verdict::warning(
            "sessions become Ready even if their guests can reach the cluster",
            "Use a network plugin that enforces policies, and unset network.allowUnenforcedPolicies.",
        ),
        Ok(_) => Verdict::ok("the settings are valid"),
    })
}

pub fn operator(facts: &Facts) -> Seen<Verdict> {
    let deployment = facts.deployment.as_ref()?;
    if deployment.is_null() {
        return Ok(Verdict::failed(format!("there is no Deployment {SYSTEM_NAMESPACE}/{OPERATOR}"), INSTALL));
    }
    let fix = match facts.is_local() {
        true => "Restart it with `labyard local up`.".to_owned(),
        false => format!("See why with `kubectl -n {SYSTEM_NAMESPACE} describe pods`, and in their logs."),
    };
    let lease = &facts.lease.as_ref()?["spec"];
    let renewed = lease["renewTime"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    let is_fresh = renewed.is_some_and(|renewed| facts.now.duration_since(renewed) < STALE_LEASE);
    let leader = lease["holderIdentity"].as_str().filter(|leader| is_fresh && !leader.is_empty());
    let (available, wanted) = replicas(deployment);
    Ok(match leader {
        None => Verdict::failed("no replica is leading, so no session can start or end", fix),
        Some(_) if available < wanted && !facts.is_local() => {
            Verdict::warning(format!("only {available} of {wanted} replicas are available"), fix)
        }
        Some(leader) => Verdict::ok(format!("{leader} is leading")),
    })
}

/// How many are available, and how many are wanted.
fn replicas(deployment: &Value) -> (u64, u64) {
    let available = deployment["status"]["availableReplicas"].as_u64().unwrap_or(0);
    (available, deployment["spec"]["replicas"].as_u64().unwrap_or(1))
}

/// The command's call can reach an operator pod, and so says nothing of the pods that learners reach.
fn own_deployment_trouble(facts: &Facts) -> Option<Verdict> {
    let deployment = facts.gateway_deployment.as_ref().ok().filter(|found| found.is_object())?;
    if let Some(denied) = facts.denied_to_gateway.as_ref().ok().filter(|denied| !denied.is_empty()) {
        return Some(Verdict::failed(
            format!("in {}, {OWN_DEPLOYMENT} may not {}", facts.namespace, denied.join(", ")),
            "If the setting `namespaces` confines it, add the namespace there. Otherwise install it again.",
        ));
    }
    let (available, wanted) = replicas(deployment);
    let message = format!("{available} of {wanted} replicas of {OWN_DEPLOYMENT} are available");
    let fix = format!("See why with `kubectl -n {SYSTEM_NAMESPACE} describe pods`, and in their logs.");
    match available {
        0 => Some(Verdict::failed(message + ", so no link opens", fix)),
        _ if available < wanted && facts.gateway.is_ok() => Some(Verdict::warning(message, fix)),
        _ => None,
    }
}

pub fn gateway(facts: &Facts) -> Seen<Verdict> {
    if let Some(trouble) = own_deployment_trouble(facts) {
        return Ok(trouble);
    }
    let Err(error) = &facts.gateway else { return Ok(Verdict::ok("it answers, and accepts you")) };
    let (cause, fix) =
        error.split_once('\n').unwrap_or((error, "Mend the operator and the permissions first."));
    Ok(Verdict::failed(cause, fix))
}

pub fn operator_permissions(facts: &Facts) -> Seen<Verdict> {
    let namespace = &facts.namespace;
    let watched = facts.config().namespaces;
    if !watched.is_empty() && !watched.contains(namespace) {
        return Ok(Verdict::failed(
            format!("the operator does not watch {namespace}, only {}", watched.join(", ")),
            format!("Add {namespace} to the setting `namespaces`, or choose one of those with -n."),
        ));
    }
    Ok(match facts.denied_to_operator.as_ref()?.as_slice() {
        [] => Verdict::ok(format!("the operator may run sessions in {namespace}")),
        denied => Verdict::failed(
            format!("in {namespace}, the operator may not {}", denied.join(", ")),
            format!(
                "If the setting `namespaces` confines it, add {namespace} there. Otherwise install it again."
            ),
        ),
    })
}

pub fn namespaces(facts: &Facts) -> Seen<Verdict> {
    Ok(match facts.lost_namespaces.as_ref()?.as_slice() {
        [] => Verdict::ok("the operator has lost no namespace that it is confined to"),
        lost => Verdict::failed(
            format!("the operator cannot read {}, and carries on without", lost.join(", ")),
            "Take each out of the setting `namespaces`, or create it and install again to restore its RoleBinding.",
        ),
    })
}

pub fn key(facts: &Facts) -> Seen<Verdict> {
    let (key, secret) = (facts.key.as_ref()?, format!("{SYSTEM_NAMESPACE}/{KEY_SECRET}"));
    if key.is_null() {
        return Ok(match facts.lease.as_ref()?.is_null() {
            true => Verdict::skipped("the operator makes its key when it first starts"),
            false => Verdict::warning(
                format!(
                    "the Secret {secret} is missing, so every link stops working when a replica next starts"
                ),
                "Restore it from a backup. Or, to revoke every link, restart the operator.",
            ),
        });
    }
    let Some(replaced) =
        key["annotations"][KEY_REPLACED_AT].as_str().and_then(|time| time.parse::<Timestamp>().ok())
    else {
        return Ok(Verdict::ok("the key that signs links is in place"));
    };
    let history = format!("the Secret {secret} was deleted, and was replaced with a new key at {replaced}");
    // By then, links of the usual lifetime would have expired anyway.
    let matters_until = replaced.checked_add(facts.config().links.lifetime.to_std());
    Ok(match matters_until.is_ok_and(|until| until <= facts.now) {
        true => Verdict::ok(history),
        false => Verdict::warning(
            format!("{history}; earlier links no longer work"),
            "Hand out new links, or replace the Secret with its backup. Running guests are not affected.",
        ),
    })
}

pub fn your_permissions(facts: &Facts) -> Seen<Verdict> {
    let namespace = &facts.namespace;
    Ok(match facts.denied_to_you.as_ref()?.as_slice() {
        [] => Verdict::ok(format!("you may run sessions in {namespace}")),
        denied => Verdict::failed(
            format!("in {namespace}, you may not {}", denied.join(", ")),
            format!(
                "Ask an administrator to run\n`kubectl -n {namespace} create rolebinding NAME \
                 --clusterrole=labyard-instructor --user=USER`."
            ),
        ),
    })
}

fn is_on_docker_hub(image: &ImageRef) -> bool {
    let host = image.as_str().split_once('/').map(|(host, _)| host);
    let host = host.filter(|host| host.contains(['.', ':']) || *host == "localhost");
    host.is_none_or(|host| host == "docker.io" || host.ends_with(".docker.io"))
}

pub fn docker_hub(facts: &Facts) -> Seen<Verdict> {
    let (config, labs) = (facts.config(), facts.labs.as_ref()?);
    let pulls = |name: String, lab: Option<&ObjectName>, own: Option<&MachineSpec>, machines: u64| {
        let lab = labs.iter().find(|it| lab.is_some_and(|lab| it.name_any() == lab.as_str()));
        let seeding = config.machines_for(lab, own).into_iter().filter(|(_, machine)| {
            config.mirrors.registry.is_none() && machine.image.as_str().starts_with(STOCK_DISKS)
        });
        let each = seeding.flat_map(|(_, machine)| machine.images).filter(is_on_docker_hub).count();
        let all = each as u64 * machines;
        (all > 0).then(|| format!("{name} ({all} pulls)"))
    };
    let is_ahead = |class: &&LabClass| class.spec.ends_at.as_ref().is_none_or(|end| end.0 > facts.now);
    let classes = facts.classes.as_ref()?.iter().filter(is_ahead).filter_map(|class| {
        let (name, spec) = (format!("class {}", class.name_any()), &class.spec);
        pulls(name, Some(&spec.lab), spec.machine.as_ref(), spec.members.len() as u64)
    });
    let pools = facts.pools.as_ref()?.iter().filter_map(|pool| {
        let (name, spec) = (format!("pool {}", pool.name_any()), &pool.spec);
        pulls(name, spec.lab.as_ref(), spec.machine.as_ref(), peak_size(spec, facts.now))
    });
    let users: Vec<_> = classes.chain(pools).collect();
    Ok(match users.is_empty() {
        true => Verdict::ok("no class or pool on a stock disk pulls from Docker Hub"),
        false => Verdict::warning(
            format!("Docker Hub limits pulls by address, and these use it: {}", users.join(", ")),
            "Bake their machine with `labyard image build`, or set mirrors.registry.",
        ),
    })
}

#[cfg(test)]
mod tests {
    use labyard_api::LabPool;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_gateways_own_deployment_needs_its_replicas_and_its_permissions() {
        let mut facts = Facts::healthy();
        for (available, troubles) in [(0, &["gateway Failed"][..]), (1, &["gateway Warning"]), (2, &[])] {
            facts.gateway_deployment =
                Ok(json!({"spec": {"replicas": 2}, "status": {"availableReplicas": available}}));
            assert_eq!(facts.troubles(), troubles);
        }
        facts.denied_to_gateway = Ok(vec!["watch secrets".into()]);
        assert_eq!(gateway(&facts).unwrap().message, "in labs, labyard-gateway may not watch secrets");
    }

    #[test]
    fn a_class_is_warned_of_until_it_has_a_mirror_or_a_baked_disk() {
        let mut facts = Facts::healthy();
        let spec = serde_yaml::from_str("{lab: intro, members: [{user: a}, {user: b}]}").unwrap();
        facts.classes = Ok(vec![LabClass::new("monday", spec)]);
        facts.set_config(
            "machine: {images: [alpine, team/app, docker.io/library/nginx, 'localhost:5000/a', a.b/c]}",
        );
        assert!(docker_hub(&facts).unwrap().message.ends_with("monday (6 pulls)"));
        for mended in ["mirrors: {registry: 'http://mirror'}", "machine: {image: registry.example.com/baked}"]
        {
            facts.set_config(mended);
            assert_eq!(facts.troubles(), [""; 0]);
        }
    }

    #[test]
    fn a_pool_is_warned_of_at_the_largest_size_that_is_still_to_come() {
        let mut facts = Facts::healthy();
        let window = "{start: '1970-01-01T01:00:00Z', end: '1970-01-01T02:00:00Z', size: 30}";
        let spec = format!("{{machine: {{images: [alpine, nginx]}}, windows: [{window}]}}");
        facts.pools = Ok(vec![LabPool::new("warm", serde_yaml::from_str(&spec).unwrap())]);
        assert!(docker_hub(&facts).unwrap().message.ends_with("pool warm (60 pulls)"));
        facts.now += SignedDuration::from_hours(2);
        assert!(docker_hub(&facts).unwrap().fix.is_none());
        let spec = "{machine: {images: [alpine, nginx]}, autoscale: {max: 40}}";
        facts.pools = Ok(vec![LabPool::new("warm", serde_yaml::from_str(spec).unwrap())]);
        assert!(docker_hub(&facts).unwrap().message.ends_with("pool warm (80 pulls)"));
    }

    #[test]
    fn the_operator_needs_a_fresh_lease_and_should_have_every_replica() {
        let mut facts = Facts::healthy();
        facts.deployment = Ok(json!({"spec": {"replicas": 2}, "status": {"availableReplicas": 1}}));
        assert_eq!(facts.troubles(), ["operator Warning"]);
        facts.now += STALE_LEASE;
        assert_eq!(facts.troubles(), ["operator Failed"]);
    }

    #[test]
    fn a_missing_key_is_warned_of_and_a_replaced_one_until_its_links_would_have_expired() {
        let mut facts = Facts::healthy();
        facts.key = Ok(json!(null));
        assert_eq!(facts.troubles(), ["key Warning"]);
        for (hours_ago, troubles) in [(23, vec!["key Warning"]), (24, vec![])] {
            let replaced = facts.now - SignedDuration::from_hours(hours_ago);
            facts.key = Ok(json!({"annotations": {KEY_REPLACED_AT: replaced}}));
            assert_eq!(facts.troubles(), troubles);
            assert!(key(&facts).unwrap().message.contains(&replaced.to_string()));
        }
    }

    #[test]
    fn a_misspelt_setting_is_named() {
        let mut facts = Facts::healthy();
        facts.set_config("startDedline: 1m");
        assert_eq!(facts.troubles(), ["settings Failed"]);
        assert!(settings(&facts).unwrap().message.contains("startDedline"));
    }

    #[test]
    fn a_namespace_that_the_operator_does_not_watch_fails() {
        let mut facts = Facts::healthy();
        facts.set_config("namespaces: [other]");
        assert_eq!(facts.troubles(), ["operator-permissions Failed"]);
        facts.set_config("namespaces: [other, labs]");
        assert_eq!(facts.troubles(), [""; 0]);
    }
}
