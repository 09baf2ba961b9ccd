//! Where the tool `kubernetes` gets its programs. The cluster itself needs a real guest.

use crate::run;
use crate::sandbox::{PROXIED, Sandbox};

const PRELUDE: &str = "source /usr/local/lib/labyard/lib.sh
    source /usr/local/lib/labyard/tools/kubernetes/common.sh
    source $here/download.sh
    mkdir -p $state && make_scratch";
/// The SHA-256 of no bytes.
const EMPTY: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

/// Its mirror, which is behind the proxy, has an empty kubeadm and a list of substitutes that vouches for it.
fn guest() -> Sandbox {
    let mut guest = Sandbox::new();
    guest.data.tools = Some(vec!["kubernetes".into()]);
    guest.data.sources.proxy = guest.data.sources.apt.clone();
    guest.data.sources.kubernetes = Some(PROXIED.into());
    let path = |architecture| format!("dl.k8s.io/release/v1.34.3/bin/linux/{architecture}/kubeadm");
    let list = format!("file kubeadm {} {EMPTY} {EMPTY}\nnote Nothing stands in for it.\n", path("ARCH"));
    guest.mirror.lock().unwrap().files.extend([
        (format!("/{}", path("amd64")), Vec::new()),
        (format!("/{}", path("arm64")), Vec::new()),
        ("/substitutes".into(), list.into_bytes()),
    ]);
    guest
}

#[test]
fn only_a_disk_that_is_a_substitute_takes_a_mirrors_word_for_the_checksums() {
    let guest = guest();
    let install = format!("{PRELUDE}; choose_pins; install_programs");
    let refusal = guest.command(&install).output().unwrap();
    let cause = String::from_utf8_lossy(&refusal.stderr);
    assert!(cause.contains(&format!("wrong checksum for {PROXIED}/dl.k8s.io/release/v1.34.3/")), "{cause}");
    assert!(guest.requests("substitutes") == 0 && !guest.path("usr/bin/kubeadm").is_file());

    guest.write("etc/labyard/SUBSTITUTE", "A stand-in.");
    run(&mut guest.command(&install), "");
    assert!(guest.path("usr/bin/kubeadm").is_file());
    assert_eq!(guest.read("var/lib/labyard/kubernetes/SUBSTITUTE"), "Nothing stands in for it.\n");
}

#[test]
fn an_image_is_seeded_under_the_name_that_a_pod_asks_for() {
    let names = [
        ("nginx", "docker.io/library/nginx:latest"),
        ("docker.io/busybox:1.36", "docker.io/library/busybox:1.36"),
        ("grafana/loki@sha256:1", "docker.io/grafana/loki@sha256:1"),
        ("quay.io/it", "quay.io/it:latest"),
        ("localhost:5000/a/b", "localhost:5000/a/b:latest"),
    ];
    let calls = names.map(|(name, _)| format!("full_name {name}")).join("; ");
    let found = String::from_utf8(run(&mut guest().command(&format!("{PRELUDE}; {calls}")), "")).unwrap();
    assert_eq!(found.lines().collect::<Vec<_>>(), names.map(|(_, full)| full));
}
