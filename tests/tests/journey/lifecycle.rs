//! The steps that start or end a guest. Each boots one at most, and only after the previous one was told to go.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, EvictParams, Patch};
use labyard_api::names::{NAMESPACE_POLICY, VMI_UID_LABEL};
use labyard_tests::{condition, text};
use serde_json::{Value, json};

use crate::journey::{Journey, LAB, SESSION};
use crate::learner;

const POOL: &str = "spares";
/// The kinds of which a Ready session with a Persistent disk has one object each, named after its VM.
const MACHINE_KINDS: [&str; 5] =
    ["VirtualMachine", "VirtualMachineInstance", "Secret", "Service", "PersistentVolumeClaim"];

pub async fn start(journey: &Journey) {
    journey.apply(learner::lab(&journey.settings.machine)).await;
    create_session(journey).await;
    journey.labyard_and_wait("status").await;
    assert_eq!(assert_ready(journey).await["status"]["start"], "Cold");
}

/// The start can be looked into afterwards.
pub async fn console(journey: &Journey) {
    let console = journey.labyard(&["logs", SESSION, "--console"]).await.success();
    let token = journey.bash("cat /etc/labyard/token").await;
    assert!(
        console.contains("Labyard: ") && !console.contains(token.trim()),
        "the console is not as promised"
    );

    let status = journey.labyard(&["status", SESSION]).await.success();
    say!("{status}");
    let timeline = status.split_once("Timeline").expect("the status has no timeline").1;
    for part in ["scheduling", "image pull", "boot", "disk", "isolation", "self-test", "setup", "probe"] {
        assert!(timeline.contains(part), "the timeline has no {part}");
    }
}

pub async fn stop_and_resume(journey: &Journey) {
    let before = journey.boot().await;
    // Not synced: a stop must shut the guest down cleanly.
    journey.bash("echo kept | tee before-stop /etc/before-stop; rm /var/set-up").await;

    journey.labyard_and_wait("stop").await;
    let instance = journey.get("VirtualMachineInstance", &before.vm).await;
    assert!(instance.is_none(), "the session was called Stopped while its instance was still there");
    assert_eq!(journey.session().await["status"]["phase"], "Stopped");

    journey.labyard_and_wait("resume").await;
    assert_ready(journey).await;
    assert_ne!(journey.boot().await.id, before.id, "the guest was never shut down");
    assert_eq!(
        journey.bash("cat before-stop /etc/before-stop; find /var -name set-up").await,
        "kept\nkept\n"
    );
}

pub async fn restart(journey: &Journey) {
    let before = journey.boot().await;
    journey.bash("echo kept >before-restart").await;

    journey.labyard_and_wait("restart").await;
    let session = assert_ready(journey).await;
    assert_ne!(journey.boot().await.id, before.id, "the guest was never shut down");
    assert_eq!(journey.bash("cat before-restart").await, "kept\n");
    assert_eq!(session["status"]["guestsLost"], Value::Null, "a restart is no loss");
}

pub async fn reset(journey: &Journey) {
    learner::pass_the_step(journey).await;
    journey.bash("touch before-reset").await;
    let before = journey.session().await;

    journey.labyard_and_wait("reset").await;
    let after = assert_ready(journey).await;
    assert_eq!(after["status"]["steps"], before["status"]["steps"], "a reset keeps the grades");
    assert_eq!(journey.bash("find . -name before-reset").await, "", "a reset erases the files");
    only_this_machine_remains(journey, Some(text(&after, "/status/vmName"))).await;
}

/// Replaces the session with one that starts from a pool.
pub async fn warm_claim(journey: &Journey) {
    delete_session(journey).await;
    let (metadata, spec) = (json!({"name": POOL}), json!({"lab": LAB, "size": 1}));
    let pool = json!({"apiVersion": "labyard.dev/v1", "kind": "LabPool", "metadata": metadata, "spec": spec});
    journey.apply(pool).await;
    let is_full = async || journey.get("LabPool", POOL).await.filter(|pool| pool["status"]["ready"] == 1);
    journey.wait_long("a ready spare", is_full).await;
    let [spare] = &journey.list("VirtualMachineInstance").await[..] else {
        panic!("not exactly one instance")
    };

    create_session(journey).await;
    // The status names the spare before the claim is written, and until then the pool may still remove it.
    let is_the_sessions = |vm: &Value| vm["metadata"]["ownerReferences"][0]["kind"] == "LabSession";
    let has_machine = async || journey.list("VirtualMachine").await.iter().any(is_the_sessions).then_some(());
    journey.wait("the session to get a machine", has_machine).await;
    // Emptied at once, or the pool would boot a second guest beside this one.
    let empty = Patch::Merge(json!({"spec": {"size": 0}}));
    journey.call("emptying the pool", journey.api("LabPool").patch(POOL, &Default::default(), &empty)).await;

    journey.labyard_and_wait("status").await;
    assert_eq!(assert_ready(journey).await["status"]["start"], "Warm");
    let boot = journey.boot().await;
    assert_eq!(boot.instance_uid, text(spare, "/metadata/uid"), "the session has the spare's running guest");
    only_this_machine_remains(journey, Some(&boot.vm)).await;
}

pub async fn eviction(journey: &Journey) {
    let guests_lost = async || journey.session().await["status"]["guestsLost"].as_u64().unwrap_or(0);
    let (before, lost_before) = (journey.boot().await, guests_lost().await);
    journey.bash("echo kept >before-eviction; sync before-eviction .").await;

    if journey.is_one_machine {
        say!("The one-machine cluster runs no launcher pod, so the instance is deleted instead");
        let instances = journey.api("VirtualMachineInstance");
        journey.call("deleting the instance", instances.delete(&before.vm, &DeleteParams::default())).await;
    } else {
        let selector = format!("{VMI_UID_LABEL}={}", before.instance_uid);
        let launchers = journey.list_in(&journey.namespace, "Pod", &selector).await;
        let [launcher] = &launchers[..] else { panic!("{} launcher pods, and not one", launchers.len()) };
        let name = text(launcher, "/metadata/name");
        say!("Evicting the pod {name}");
        let pods = Api::<Pod>::namespaced(journey.client.clone(), &journey.namespace);
        journey.call("the eviction", pods.evict(name, &EvictParams::default())).await;
    }

    journey
        .wait_long("the loss to be reported", async || (guests_lost().await > lost_before).then_some(()))
        .await;
    journey.labyard_and_wait("status").await;
    assert_ready(journey).await;
    let after = journey.boot().await;
    assert!(after.instance_uid != before.instance_uid && after.id != before.id, "{after:?} is no new guest");
    assert_eq!(journey.bash("cat before-eviction").await, "kept\n");
    assert_eq!(guests_lost().await, lost_before + 1, "one eviction is one lost guest");
}

/// The journey's session has one name, so its disk goes to a stopped session of another, and from there back to it.
pub async fn kept_disk(journey: &Journey) {
    const BETWEEN: &str = "between";
    let (labs, sessions) = (journey.api("Lab"), journey.api("LabSession"));
    let keep = Patch::Merge(json!({"spec": {"lifetime": {"keepDisk": "1h"}}}));
    journey.call("setting keepDisk", labs.patch(LAB, &Default::default(), &keep)).await;
    learner::pass_the_step(journey).await;
    journey.bash("echo kept >before-end").await;
    let before = journey.session().await;

    for (old, new, state) in [(SESSION, BETWEEN, "Stopped"), (BETWEEN, SESSION, "Running")] {
        journey.labyard(&["end", old, "--yes"]).await.success();
        let spec = json!({"lab": LAB, "ttl": before["spec"]["ttl"], "continues": old, "state": state});
        journey.apply(json!({"apiVersion": "labyard.dev/v1", "kind": "LabSession", "metadata": {"name": new}, "spec": spec})).await;
        let has_disk =
            async || journey.get("LabSession", new).await.filter(|new| new["status"]["inUse"] == true);
        journey.wait_long("the disk to be taken over", has_disk).await;
        journey.call("deleting the ended session", sessions.delete(old, &DeleteParams::default())).await;
    }
    journey.labyard_and_wait("status").await;
    let after = assert_ready(journey).await;
    assert_eq!(journey.bash("cat before-end").await, "kept\n");
    assert_eq!(after["status"]["score"], before["status"]["score"], "passes are taken over");
}

pub async fn delete(journey: &Journey) {
    let vm = journey.boot().await.vm;
    for kind in MACHINE_KINDS {
        assert!(journey.get(kind, &vm).await.is_some(), "the session has no {kind} to delete");
    }
    delete_session(journey).await;
    assert_eq!(journey.labyard(&["drift"]).await.success(), "OK\n");
}

/// Asserts that the session is Ready, and that its guest has had the lab's setup. Gives the session.
pub async fn assert_ready(journey: &Journey) -> Value {
    let session = journey.session().await;
    assert_eq!(condition(&session, "Ready")["status"], "True", "the session is not Ready");
    assert_eq!(journey.bash("cat set-up").await, "once\n", "the lab's setup runs once on each disk");
    session
}

async fn create_session(journey: &Journey) {
    create_session_of(journey, LAB, SESSION).await;
}

pub async fn create_session_of(journey: &Journey, lab: &str, name: &str) {
    // The ttl frees the machine even if this test is killed.
    let ttl = format!("{}s", journey.settings.boot_timeout.as_secs() * 10 + 3600);
    journey.labyard(&["start", lab, "--name", name, "--ttl", &ttl]).await.success();
}

async fn delete_session(journey: &Journey) {
    let sessions = journey.api("LabSession");
    journey.call("deleting the session", sessions.delete(SESSION, &DeleteParams::default())).await;
    let is_gone = async || journey.get("LabSession", SESSION).await.is_none().then_some(());
    journey.wait_long("the session to go", is_gone).await;
    only_this_machine_remains(journey, None).await;
}

/// Waits until the namespace holds no object of any other machine.
pub async fn only_this_machine_remains(journey: &Journey, vm: Option<&str>) {
    // A launcher pod's name has its VM's name inside.
    let may_stay = |name: &str| name == NAMESPACE_POLICY || vm.is_some_and(|vm| name.contains(vm));
    // Some clusters give each ServiceAccount a Secret.
    let is_of_an_account = |object: &Value| {
        let annotations = object["metadata"]["annotations"].as_object();
        annotations.is_some_and(|all| all.keys().any(|key| key.contains("service-account")))
    };
    for kind in MACHINE_KINDS.into_iter().chain(["NetworkPolicy", "Pod"]) {
        let is_clear = async || {
            let objects = journey.list(kind).await;
            objects
                .iter()
                .all(|it| may_stay(text(it, "/metadata/name")) || is_of_an_account(it))
                .then_some(())
        };
        journey.wait_long(&format!("every leftover {kind} to go"), is_clear).await;
    }
}
