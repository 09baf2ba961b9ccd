use labyard_api::{Config, DriftIgnore, LabSession, Machine};

use super::*;
use crate::objects::{Builder, Desired, Holder, Part};
use crate::resolve::ValidMachine;
use crate::{Installation, Key};

fn with_builder<T>(build: impl FnOnce(Builder<'_>) -> T) -> T {
    let desired = &Desired {
        key: Key::new("labs", "vm"),
        machine: ValidMachine::recorded(Machine::standard()),
        holder: Holder::session(&LabSession::new("alice", Default::default())),
    };
    let installation = &Installation::placeholder(Config::default());
    build(Builder { installation, desired, vm_uid: "uid", token: "hunter2" })
}

fn object(part: Part) -> Object {
    with_builder(|builder| builder.build(&part).unwrap().unwrap())
}

fn secret(user_data: &str) -> Object {
    with_builder(|builder| builder.secret(user_data))
}

fn stored(object: &Object, edit: impl FnOnce(&mut Value)) -> ObservedObject {
    let mut json = object.to_json();
    edit(&mut json);
    ObservedObject::new(object.kind, &serde_json::from_value(json).unwrap())
}

/// Makes a VM look as if an earlier version had written it.
fn from_earlier_version(vm: &mut Value) {
    vm["spec"]["template"]["spec"]["hostname"] = json!("earlier");
    vm["metadata"]["annotations"][RENDERED] = json!(objects::content_hash(&vm["spec"]));
}

fn add_cores(vm: &mut Value) {
    vm["spec"]["template"]["spec"]["domain"]["cpu"]["cores"] = json!(8);
}

fn add_defaults(vm: &mut Value) {
    let domain = &mut vm["spec"]["template"]["spec"]["domain"];
    domain["machine"] = json!({"type": "q35"});
    domain["devices"]["disks"][0]["cache"] = json!("none");
}

fn paths(differences: &[Difference]) -> Vec<String> {
    differences.iter().map(Difference::path).collect()
}

fn patched(plan: &Plan) -> Vec<String> {
    if let Write::Patch(changes) = &plan.write { paths(changes) } else { vec![] }
}

fn plan_under(drift: &str, desired: &Object, observed: &ObservedObject) -> Plan {
    plan(desired, Some(observed), Rules { drift: Some(&serde_yaml::from_str(drift).unwrap()), in_use: true })
}

#[test]
fn report_leaves_a_hand_edit_but_never_blocks_a_stop() {
    let vm = stored(&object(Part::Vm { running: true }), add_cores);
    let plan = plan_under("policy: Report", &object(Part::Vm { running: false }), &vm);
    assert_eq!(patched(&plan), ["metadata.annotations.labyard.dev/rendered", "spec.runStrategy"]);
    assert_eq!(plan.drifted.unwrap().to_string(), "VirtualMachine/vm (spec.template.spec.domain.cpu.cores)");
}

#[test]
fn a_new_template_after_an_upgrade_is_written_and_is_not_drift() {
    let desired = object(Part::Vm { running: true });
    let old = stored(&desired, |vm| {
        from_earlier_version(vm);
        add_cores(vm);
    });
    for policy in ["Repair", "Report"] {
        let ignore = "[{kind: VirtualMachine, path: spec.template.spec.domain.cpu}]";
        let plan = plan_under(&format!("{{policy: {policy}, ignore: {ignore}}}"), &desired, &old);
        assert_eq!(
            patched(&plan),
            ["metadata.annotations.labyard.dev/rendered", "spec.template.spec.hostname"]
        );
        assert_eq!(plan.drifted, None);
    }
}

#[test]
fn an_earlier_versions_object_matches_its_own_hash_until_it_is_edited() {
    let desired = object(Part::Vm { running: true });
    let matches = |edit: fn(&mut Value)| {
        let old = stored(&desired, |vm| {
            from_earlier_version(vm);
            edit(vm);
        });
        matches_own_hash(&desired, &old)
    };
    assert_eq!([matches(add_defaults), matches(add_cores)], [true, false]);

    let service = object(Part::Service);
    let exposed = stored(&service, |service| service["spec"]["externalIPs"] = json!(["192.0.2.1"]));
    assert_eq!(
        [&stored(&service, |_| {}), &exposed].map(|found| matches_own_hash(&service, found)),
        [true, false]
    );
}

#[test]
fn new_user_data_after_an_upgrade_is_written_and_is_not_drift() {
    let old = stored(&secret("old agent"), |_| {});
    let plan = plan_under("{policy: Report, ignore: [{kind: Secret}]}", &secret("new agent"), &old);
    assert!(patched(&plan).contains(&"data".to_owned()));
    assert_eq!(plan.drifted, None);
}

#[test]
fn an_object_that_we_did_not_make_is_foreign() {
    let desired = object(Part::Service);
    let write = |edit: fn(&mut Value)| plan(&desired, Some(&stored(&desired, edit)), Rules::default()).write;
    assert_eq!(write(|_| {}), Write::Nothing);
    assert_eq!(write(|service| service["metadata"] = json!({"name": "vm"})), Write::Foreign);
    assert!(matches!(
        write(|service| service["metadata"]["ownerReferences"][0]["uid"] = json!("old")),
        Write::Patch(_)
    ));
}

#[test]
fn what_kubevirt_fills_in_is_no_difference_but_a_second_port_is() {
    let desired = object(Part::Vm { running: true });
    let vm = stored(&desired, |vm| {
        add_defaults(vm);
        let ports = &mut vm["spec"]["template"]["spec"]["domain"]["devices"]["interfaces"][0]["ports"];
        ports.as_array_mut().unwrap().push(json!({"port": 22}));
        vm["metadata"]["labels"]["team"] = json!("blue");
    });
    assert_eq!(paths(&differences(&desired, &vm)), ["spec.template.spec.domain.devices.interfaces"]);
}

#[test]
fn a_field_added_to_a_service_is_removed_again() {
    let desired = object(Part::Service);
    let service = stored(&desired, |service| {
        service["spec"]["clusterIP"] = json!("10.0.0.1");
        service["spec"]["externalIPs"] = json!(["192.0.2.1"]);
        service["spec"]["selector"]["app"] = json!("other");
    });
    let patch = patch(&desired, &service, &differences(&desired, &service));
    assert_eq!(patch["spec"], json!({"externalIPs": null, "selector": {"app": null}}));
}

#[test]
fn a_secrets_difference_shows_no_secret_and_its_patch_restores_it() {
    let desired = secret("#cloud-config");
    let edited = stored(&desired, |secret| secret["data"]["token"] = json!("eA=="));
    let differences = differences(&desired, &edited);
    assert_eq!(paths(&differences), ["data"]);
    assert!(!format!("{differences:?}").contains(desired.content["token"].as_str().unwrap()));
    assert_eq!(patch(&desired, &edited, &differences)["data"], desired.content);
}

#[test]
fn an_ignore_rule_covers_whole_fields_only() {
    let desired = object(Part::Service);
    let difference =
        &differences(&desired, &stored(&desired, |service| service["spec"]["ports"] = json!([])))[0];
    let ignored = |kind, path: Option<&str>| {
        difference.is_ignored_by(OwnedKind::Service, &DriftIgnore { kind, path: path.map(Into::into) })
    };
    for path in ["spec", "spec.ports", ".spec.ports", "/spec/ports", "spec.ports[0].port"] {
        assert!(ignored(OwnedKind::Service, Some(path)), "{path}");
    }
    assert!(ignored(OwnedKind::Service, None));
    assert!(!ignored(OwnedKind::Service, Some("spec.port")));
    assert!(!ignored(OwnedKind::Secret, None));
}
