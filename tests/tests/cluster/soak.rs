//! Random use while processes are killed and frozen, and what must hold afterwards.
//!
//! `make soak` sets `LABYARD_SOAK` to "SESSIONS KILLS SEED". A seed fixes what is asked for, not how it interleaves.

mod activity;
mod class;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use futures::{StreamExt, stream};
use kube::api::{DynamicObject, Patch};
use labyard_tests::platform::Flavor;
use labyard_tests::{Cluster, Namespace, Node, eventually_within, text};
use serde_json::{Value, json};
use tokio::time::sleep;

const STEPS: usize = 3;
/// Sessions outside the class for each member of it.
const SESSIONS_PER_MEMBER: usize = 6;
/// One session in this many has three machines.
const ONE_OF_SEVERAL_IN: usize = 5;
const LEARNERS_AT_ONCE: usize = 12;
const PATIENCE: Duration = Duration::from_secs(600);

/// On either side of the 10 s for which a leader carries on without renewing its lease.
const WITHIN_GRACE: Duration = Duration::from_secs(2);
const PAST_GRACE: Duration = Duration::from_secs(11);

#[derive(Clone, Copy)]
enum Fault {
    Kill(&'static [&'static str]),
    Freeze(&'static str, Duration),
}

/// The kills of the operator, with five freezes and one restart of the API server to every ten.
fn schedule(kills: usize) -> Vec<Fault> {
    let faults_of = |kill: usize| {
        let control_plane = if kill % 20 < 10 { WITHIN_GRACE } else { PAST_GRACE };
        let freeze = match kill % 10 {
            0 => Some(Fault::Freeze("operator", WITHIN_GRACE)),
            1 => Some(Fault::Freeze("node", WITHIN_GRACE)),
            2 => Some(Fault::Freeze("operator", PAST_GRACE)),
            3 => Some(Fault::Freeze("kube-apiserver", control_plane)),
            7 => Some(Fault::Freeze("etcd", WITHIN_GRACE)),
            _ => None,
        };
        let killed: &[&str] = if kill % 10 == 1 { &["operator", "kube-apiserver"] } else { &["operator"] };
        [Fault::Kill(killed)].into_iter().chain(freeze)
    };
    (0..kills).flat_map(faults_of).collect()
}

impl Fault {
    async fn strike(self, cluster: &Cluster) {
        match self {
            Self::Kill(processes) => {
                for process in processes {
                    cluster.kill(process).await;
                }
                cluster.up().await.success();
            }
            Self::Freeze(process, time) => {
                let _frozen = cluster.freeze(process).await;
                sleep(time).await;
            }
        }
    }
}

/// What one learner was told.
#[derive(Default)]
struct Record {
    passed: BTreeSet<String>,
    resets: usize,
    is_warm: bool,
    /// Each VM and the guest on it, unless the session was ended.
    machines: Option<BTreeMap<String, Value>>,
}

struct Run {
    ns: Namespace,
    http: reqwest::Client,
    gateway: String,
    token: String,
}

impl Run {
    /// In a new namespace that has the soak's labs.
    async fn new(cluster: &Cluster, role: &str) -> Self {
        let ns = cluster.namespace().await;
        let steps: Vec<_> = (0..STEPS)
            .map(|step| json!({"id": format!("s{step}"), "title": "Step", "task": "", "check": "true"}))
            .collect();
        ns.resource("Lab", "soak", json!({"steps": steps, "setup": "true"})).await;
        let machines = json!([{"name": "control"}, {"name": "web", "setup": "true"}, {"name": "db"}]);
        ns.resource("Lab", "several", json!({"steps": steps, "setup": "true", "machines": machines})).await;
        Self::within(ns, role).await
    }

    async fn within(ns: Namespace, role: &str) -> Self {
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        Self { http, gateway: ns.cluster.gateway().await, token: ns.token(role).await, ns }
    }

    async fn try_post(&self, path: &str, body: &Value) -> Option<Value> {
        let request = self.http.post(format!("{}/v1/namespaces/{}/{path}", self.gateway, self.ns.name));
        request
            .bearer_auth(&self.token)
            .json(body)
            .timeout(Duration::from_secs(60))
            .send()
            .await
            .ok()?
            .json()
            .await
            .ok()
    }

    async fn retry<T>(&self, what: &str, attempt: impl AsyncFnMut() -> Option<T>) -> T {
        eventually_within(PATIENCE, what, attempt).await
    }

    async fn patch(&self, name: &str, spec: Value) {
        let (api, patch) = (self.ns.dynamic("LabSession"), Patch::Merge(json!({"spec": spec})));
        self.retry("a patch", async || api.patch(name, &Default::default(), &patch).await.ok()).await;
    }

    async fn status(&self, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let api = self.ns.dynamic("LabSession");
        self.retry(name, async || Some(api.get(name).await.ok()?.data["status"].take()).filter(&wanted)).await
    }

    async fn check(&self, name: &str, step: &str) {
        let path = format!("sessions/{name}/steps/{step}/check");
        let passes =
            async || self.try_post(&path, &Value::Null).await.filter(|reply| reply["passed"] == true);
        self.retry("a pass", passes).await;
    }

    async fn learn(&self, name: &str, lab: &str, mut random: fastrand::Rng) -> Record {
        // One in three wants a machine that the pool does not have.
        let spec = json!({"lab": lab, "machine": {"cpu": if random.u8(..3) == 0 { 1 } else { 2 }}});
        let session = json!({"apiVersion": "labyard.dev/v1", "kind": "LabSession", "metadata": {"name": name}, "spec": spec});
        let (api, session) =
            (self.ns.dynamic("LabSession"), serde_json::from_value::<DynamicObject>(session).unwrap());
        let exists =
            async || api.create(&Default::default(), &session).await.ok().or(api.get(name).await.ok());
        self.retry("a session", exists).await;

        let mut record = Record::default();
        for _ in 0..random.usize(1..6) {
            // Some resets and ends come while the machine is still starting.
            let action = random.u8(..10);
            if action >= 2 {
                let status = self.ready(name, &mut record).await;
                record.is_warm |= status["start"] == "Warm";
            }
            match action {
                0 | 2 => {
                    self.patch(name, json!({"state": "Ended"})).await;
                    self.status(name, |status| status["phase"] == "Ended").await;
                    return Record { machines: None, ..record };
                }
                1 | 3 => {
                    (record.resets, record.machines) = (record.resets + 1, None);
                    self.patch(name, json!({"resets": record.resets})).await;
                }
                _ => {
                    let step = format!("s{}", record.passed.len().min(STEPS - 1));
                    self.check(name, &step).await;
                    record.passed.insert(step);
                }
            }
        }
        self.ready(name, &mut record).await;
        record
    }

    async fn ready(&self, name: &str, record: &mut Record) -> Value {
        let resets = record.resets;
        let status = self
            .status(name, |status| status["phase"] == "Ready" && status["observedResets"] == resets)
            .await;
        let entries = status["machines"].as_array().map_or(std::slice::from_ref(&status), Vec::as_slice);
        let guests =
            entries.iter().map(|entry| (text(entry, "/vmName").to_owned(), entry["readyGuest"].clone()));
        let machines: BTreeMap<_, _> = guests.collect();
        assert_eq!(record.machines.get_or_insert(machines.clone()), &machines, "{name}'s guest was replaced");
        status
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_shared_leaked_or_restarted() {
    let size = std::env::var("LABYARD_SOAK").unwrap_or("36 4 1".into());
    let numbers: Vec<usize> = size.split(' ').map(|number| number.parse().unwrap()).collect();
    let [sessions, kills, seed] = numbers[..] else { panic!("LABYARD_SOAK is SESSIONS KILLS SEED") };
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let began = Instant::now();

    let cluster = Cluster::builder(Node::Simulated).config(&activity::settings()).start().await;
    let activity = activity::Activity::new(&cluster, [Flavor::Moodle, Flavor::Canvas][seed % 2]).await;
    let (run, class) =
        (Run::new(&cluster, "labyard-backend").await, Run::new(&cluster, "labyard-instructor").await);
    run.ns.resource("LabPool", "pool", json!({"size": 8})).await;
    run.ns.resource("LabPool", "sets", json!({"size": 1, "lab": "several"})).await;
    let roster: Vec<_> = (0..sessions)
        .step_by(SESSIONS_PER_MEMBER)
        .map(|index| json!({"user": format!("s{index}")}))
        .collect();
    class.ns.resource("LabClass", "soak", json!({"lab": "soak", "members": roster})).await;

    // Learners are let in at the pace of the faults, so that every fault meets work in progress.
    let schedule = schedule(kills);
    let struck = AtomicUsize::new(0);
    let learners: Vec<_> = (0..sessions).map(|index| (index, random.fork())).collect();
    let finished = AtomicUsize::new(0);
    let (points, weather) = (std::sync::Mutex::new(BTreeMap::new()), random.fork());
    let learning = stream::iter(learners).map(async |(index, mut random)| {
        while index * schedule.len() >= (struck.load(Ordering::Relaxed) + 1) * sessions {
            sleep(Duration::from_millis(20)).await;
        }
        let name = format!("s{index}");
        let member = (index % SESSIONS_PER_MEMBER == 0).then(|| class.take_part(&name, random.fork()));
        let lab = if index % ONE_OF_SEVERAL_IN == 1 { "several" } else { "soak" };
        let launch = (index % SESSIONS_PER_MEMBER == 1).then(|| activity.take_part(&name, random.fork()));
        let (record, member, scored) = tokio::join!(
            run.learn(&name, lab, random),
            OptionFuture::from(member),
            OptionFuture::from(launch)
        );
        points.lock().unwrap().extend(scored.map(|scored| (name.clone(), scored)));
        finished.fetch_add(1, Ordering::Relaxed);
        ((name.clone(), record), member.map(|member| (name, member)))
    });
    let faults = async {
        for (index, fault) in schedule.iter().enumerate() {
            while finished.load(Ordering::Relaxed) * schedule.len() < index * sessions + sessions / 8 {
                sleep(Duration::from_millis(10)).await;
            }
            struck.fetch_add(1, Ordering::Relaxed);
            sleep(Duration::from_millis(random.u64(..400))).await;
            fault.strike(&cluster).await;
        }
    };
    let ((records, members), ()): ((BTreeMap<_, _>, Vec<_>), ()) = tokio::select! {
        done = futures::future::join(learning.buffer_unordered(LEARNERS_AT_ONCE).unzip(), faults) => done,
        () = activity.upset_platform(weather) => unreachable!(),
    };
    // Early, so that scores are on their way while the rest is verified.
    activity.calm_platform();
    let members: BTreeMap<_, _> = members.into_iter().flatten().collect();

    verify(&run, &records).await;
    class::verify(&class, &members).await;
    activity.verify(&points.into_inner().unwrap()).await;
    let total = |of: fn(&class::Member) -> usize| members.values().map(of).sum::<usize>();
    println!(
        "soak: a class of {} with {} attempts, {} overrides and {} readmissions, restored into a new cluster",
        members.len(),
        total(|member| member.attempts),
        total(|member| member.overrides),
        total(|member| member.readmissions),
    );
    let count = |of: fn(&Record) -> usize| records.values().map(of).sum::<usize>();
    println!(
        "soak: {sessions} sessions ({} warm, {} ended), {} resets, {} passes, {kills} kills, {} API server restarts, {} freezes, seed {seed}: all held, in {:.0?}",
        count(|record| record.is_warm.into()),
        count(|record| record.machines.is_none().into()),
        count(|record| record.resets),
        count(|record| record.passed.len()),
        (0..kills).filter(|kill| kill % 10 == 1).count(),
        schedule.len() - kills,
        began.elapsed(),
    );
}

async fn verify(run: &Run, records: &BTreeMap<String, Record>) {
    let ns = &run.ns;
    for pool in ["pool", "sets"] {
        ns.patch("LabPool", pool, json!({"spec": {"size": 0}})).await;
    }
    let live = || records.iter().filter_map(|(name, record)| Some((name, record.machines.as_ref()?)));
    let owners: BTreeMap<_, _> = live()
        .map(|(name, machines)| (format!("LabSession/{name}"), Vec::from_iter(machines.keys())))
        .collect();
    let vms: usize = owners.values().map(Vec::len).sum();
    run.retry("one VM for each machine of each live session, and no other", async || {
        (json!(ns.vms_by_owner().await) == json!(owners)).then_some(())
    })
    .await;
    for kind in ["VirtualMachineInstance", "Secret", "Service"] {
        run.retry(&format!("no {kind} to be left over"), async || {
            (ns.list(kind).await.len() == vms).then_some(())
        })
        .await;
    }
    let networks = live().filter(|(_, machines)| machines.len() > 1).count();
    run.retry("no policy but the namespace's and the private networks'", async || {
        (ns.list("NetworkPolicy").await.len() == 1 + networks).then_some(())
    })
    .await;

    let by_name = |objects: Vec<Value>| -> BTreeMap<String, Value> {
        objects.into_iter().map(|object| (text(&object, "/metadata/name").to_owned(), object)).collect()
    };
    let (sessions, instances) =
        (by_name(ns.list("LabSession").await), by_name(ns.list("VirtualMachineInstance").await));
    for (name, machines) in live() {
        for (vm, guest) in machines {
            assert_eq!(&instances[vm]["metadata"]["uid"], guest, "{name}'s guest was restarted");
        }
        let generation = &sessions[name]["status"]["privateNetwork"]["generation"];
        assert!(machines.len() == 1 || generation == 1, "{name}'s machines had to join again");
    }
    for (name, record) in records {
        let status = &sessions[name]["status"];
        let passed = status["steps"].as_array().into_iter().flatten().filter(|step| step["passed"] == true);
        assert_eq!(
            passed.map(|step| text(step, "/id").to_owned()).collect::<BTreeSet<_>>(),
            record.passed,
            "{name}'s grades"
        );
        assert!(status["guestsLost"].is_null(), "{name} lost a guest");
    }
}
