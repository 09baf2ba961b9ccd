//! The gateway under load: a real API server, the real operator and the simulated node.
//!
//! `LABYARD_BENCH_SHRINK=20` divides the sizes by 20, to try the benchmark out.

mod caller;
mod class;
mod ended;
mod flood;
mod lti;
mod memory;
mod reads;
mod setup;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use self::setup::Class;

/// `gateway` runs every part, and `gateway-flood` and the like run one.
pub async fn run(wants: impl Fn(&str) -> bool) {
    let [flood, reads, ended, class, memory] = ["flood", "reads", "ended", "class", "memory"]
        .map(|part| wants("gateway") || wants(&format!("gateway-{part}")));
    // Each open page is two sockets here.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files).unwrap();

    if reads || flood {
        let few = Class::start(5).await;
        if reads {
            reads::run(&few).await;
        }
        if flood {
            flood::run(&few).await;
        }
    }
    if wants("lti") {
        lti::run().await;
    }
    if ended {
        ended::run().await;
    }
    if class || memory {
        let large = Class::start(sized(3000).max(class::MEMBERS)).await;
        if class {
            class::run(&large).await;
        }
        if memory {
            memory::run(&large).await;
        }
    }
}

fn sized(full: usize) -> usize {
    let divisor = std::env::var("LABYARD_BENCH_SHRINK").map_or(Ok(1), |text| text.parse());
    full.div_ceil(
        divisor.ok().filter(|divisor| *divisor > 0).expect("LABYARD_BENCH_SHRINK must be 1 or more"),
    )
}
