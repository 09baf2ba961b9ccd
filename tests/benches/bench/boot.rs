//! Real guests: installing at boot, a baked image, a warm spare of that image, the floor, a bare machine and resumes.

mod floor;

use std::cell::Cell;
use std::time::{Duration, Instant};

use labyard_tests::{Cluster, Namespace, Node, text};
use serde_json::{Value, json};

use self::floor::Floor;
use crate::{percentile, ratio, row, show};

/// The times from creating a session to Ready, and to its first command's output.
async fn start(ns: &Namespace, name: &str, machine: &Value, kind: &str) -> [Duration; 2] {
    let began = Instant::now();
    ns.session(name, json!({"machine": machine})).await;
    let is_ready = |session: Option<&labyard_api::LabSession>| {
        session.is_some_and(|found| found.phase() >= labyard_api::Phase::Ready)
    };
    kube::runtime::wait::await_condition(ns.api(), name, is_ready).await.unwrap();
    let ready = began.elapsed();
    assert_eq!(ns.labyard(["exec", name, "--", "echo", "hello"]).await.success(), "hello\n");
    let answered = began.elapsed();

    let session = ns.ready(name).await;
    assert_eq!(session["status"]["start"], kind);
    ns.delete("LabSession", name).await;
    ns.gone("VirtualMachine", text(&session, "/status/vmName")).await;
    [ready, answered]
}

fn faster(figure: &str, ours: Duration, baseline: Duration) {
    row(figure, [show(ours), show(baseline), format!("{:.1}x faster", baseline.div_duration_f64(ours))]);
}

pub async fn run() {
    let ns = Cluster::builder(Node::Vm).start().await.namespace().await;
    let folder = tempfile::tempdir().unwrap();
    let layout = folder.path().join("baked");
    ns.cluster.labyard(["image", "build", "--layout"]).args([&layout]).await.success();
    let baked =
        json!({"image": ns.cluster.labyard(["image", "load"]).args([&layout]).await.success().trim()});

    // Side by side on a core each, because a shared host's speed changes from one minute to the next.
    let is_over = Cell::new(false);
    let stock = async {
        let times = start(&ns, "stock", &json!({}), "Cold").await;
        is_over.set(true);
        times
    };
    let mut boots = Vec::new();
    let baked_boots = async {
        while !is_over.get() {
            boots.push(start(&ns, &format!("baked-{}", boots.len()), &baked, "Cold").await[0]);
        }
    };
    let ([stock_ready, stock_answered], ()) = tokio::join!(stock, baked_boots);
    eprintln!("Baked boots: {boots:.1?}");
    let baked_ready = percentile(&boots, 50);
    faster("Baked boot to Ready, against installing at boot", baked_ready, stock_ready);

    ns.resource("LabPool", "pool", json!({"size": 1, "machine": baked})).await;
    ns.wait("LabPool", "pool", |pool| pool["status"]["ready"] == 1).await;
    let [ready, warm] = start(&ns, "warm", &baked, "Warm").await;
    eprintln!("The warm start was Ready after {ready:.0?}");
    faster("Warm start to a command's output, against installing at boot", warm, stock_answered);
    ns.wait("LabPool", "pool", |pool| pool["status"]["ready"] == 1).await;
    tokio::time::sleep(Duration::from_secs(10)).await;
    let floor = Floor::like_a_guest_of(&ns.cluster).await;
    let [_, rested] = start(&ns, "rested", &baked, "Warm").await;
    faster("The same from a spare that has been ready for 10 s", rested, stock_answered);
    ns.delete("LabPool", "pool").await;

    let floors = [floor.boot().await, floor.boot().await, floor.boot().await];
    ratio(
        "Baked boot to Ready, against the same kernel booting a static program",
        baked_ready,
        percentile(&floors, 50),
    );

    let bare_then_baked = async {
        let [bare_ready, _] = start(&ns, "bare", &json!({"tools": []}), "Cold").await;
        (bare_ready, resume(&ns, "kept-baked", baked).await)
    };
    let ([resumed, with_docker], (bare_ready, [resumed_baked, _])) =
        tokio::join!(resume(&ns, "kept", json!({})), bare_then_baked);
    faster("A bare machine's boot to Ready, against the standard one's", bare_ready, stock_ready);
    faster("Resuming a Persistent disk on a stock image, against installing at boot", resumed, stock_ready);
    faster("The same until Docker answers", with_docker, stock_ready);
    faster("Resuming one on a baked image, against installing at boot", resumed_baked, stock_ready);
}

/// The time from asking for a stopped session to Ready, and to Docker's first answer.
async fn resume(ns: &Namespace, name: &str, mut machine: Value) -> [Duration; 2] {
    machine["disk"] = json!({"type": "Persistent"});
    ns.session(name, json!({"machine": machine})).await;
    ns.ready(name).await;
    ns.labyard(["stop", name, "--wait"]).await.success();
    let began = Instant::now();
    ns.labyard(["resume", name, "--wait"]).await.success();
    let ready = began.elapsed();
    ns.labyard(["exec", name, "--", "docker", "ps"]).await.success();
    let times = [ready, began.elapsed()];
    ns.delete("LabSession", name).await;
    times
}
