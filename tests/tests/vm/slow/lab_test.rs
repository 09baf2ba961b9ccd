//! `labyard lab test` puts back what only a real machine has: users, packages, units and Docker's things.

use std::fs;

use labyard_tests::{Cluster, Node};
use serde_json::{Value, json};

use crate::baked::bash;
use crate::step;

/// All that the cases change, as the learner would look at it.
const DESCRIBE: &str = r#"
    getent passwd eve || true
    ls -ld /home/* /usr/bin/{bc,tac,nl,od} /usr/local/bin/* /etc/kept /etc/systemd/system/*.service 2>&1 || true
    dpkg-query -W bc 2>&1 || true
    lsattr /etc/kept; cat /etc/kept /run/mine /data/docker/volumes/mine/_data/*
    systemctl is-active mine theirs transient.timer || true
    grep -hsx 'tail' /proc/*/comm || true
    grep ' /mnt ' /proc/mounts || true
    for list in 'ps -a --format {{.Names}},{{.State}}' 'images --format {{.Repository}}:{{.Tag}},{{.ID}}' \
        'volume ls -q' 'network ls --format {{.Name}}'; do docker $list | sort; done"#;

const OWN_WORK: &str = r#"
    echo kept >/etc/kept; echo one >/etc/mine.conf
    printf '[Service]\nExecStartPre=cp /etc/mine.conf /run/mine\nExecStart=sleep infinity\n' >/etc/systemd/system/mine.service
    systemctl start mine
    docker run -d --name mine --network none -v mine:/v busybox:1.36 sleep 100000
    echo kept >/data/docker/volumes/mine/_data/file"#;

const VANDAL: &str = r#"
    useradd -m eve; setsid runuser -u eve -- tail -f /dev/null &
    mkdir -p /tmp/bc/{DEBIAN,usr/bin}; touch /tmp/bc/usr/bin/bc
    printf 'Package: bc\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n' >/tmp/bc/DEBIAN/control
    dpkg-deb -Znone --build /tmp/bc; dpkg -i /tmp/bc.deb
    rm /usr/bin/tac; chmod -x /usr/bin/nl; echo >>/usr/bin/od; touch /usr/local/bin/theirs
    echo changed >/etc/kept; chattr +i /etc/kept; mount -t tmpfs none /mnt
    printf '[Service]\nExecStart=tail -f /dev/null\nRestart=always\n' >/etc/systemd/system/theirs.service
    echo two >/etc/mine.conf; systemctl restart mine theirs
    systemd-run --unit transient --on-active 1h true
    docker network create theirs
    docker run -d --name theirs --network theirs -v theirs:/v busybox:1.36 tail -f /dev/null
    docker commit theirs theirs:1; docker tag busybox:1.36 other:1; docker tag theirs:1 busybox:1.36
    echo changed >/data/docker/volumes/mine/_data/file; docker kill mine; docker rename mine renamed"#;

#[tokio::test]
async fn no_case_sees_what_another_left_and_a_borrowed_machine_is_put_back() {
    let ns = Cluster::builder(Node::Vm).start().await.namespace().await;
    ns.session("a", json!({"machine": {"tools": ["docker"], "images": ["busybox:1.36"]}})).await;
    step("boot", ns.ready("a")).await;
    bash(&ns, OWN_WORK).await;
    let describe = format!("describe() {{ {DESCRIBE}\n}}\n");
    let before = bash(&ns, &format!("{describe}describe | tee /run/labyard/before")).await;

    let lab = tempfile::tempdir().unwrap();
    let vandal = format!("describe | diff /run/labyard/before -\n{VANDAL}");
    for (file, text) in [
        ("lab.yaml", "name: demo\ntitle: Demo\nsteps: [{id: one, title: One}, {id: two, title: Two}]"),
        ("tests/lib.sh", &format!("set -e\n{describe}")),
        ("steps/one/task.md", "Start a container."),
        ("steps/one/check.sh", "need_file /usr/share/done"),
        ("steps/one/wrong/a.sh", &format!("# expect: done\n{vandal}")),
        (
            "steps/one/right/a.sh",
            "describe | diff /run/labyard/before -; touch /usr/share/done
             docker run -d --name made --network none busybox:1.36 sleep 100000",
        ),
        ("steps/two/task.md", "Remove it."),
        ("steps/two/check.sh", "[[ ! -e /usr/share/done ]] || fail gone there"),
        ("steps/two/wrong/a.sh", "# expect: gone\ndocker rm -f $(docker ps -qf name=made)"),
        ("steps/two/right/a.sh", "docker exec made true; rm /usr/share/done"),
    ] {
        let path = lab.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let test = ns.labyard(["lab", "test", "--session", "a", "--yes", "-o", "json"]).args([lab.path()]);
    let report = step("lab test", test.into_future()).await.json();
    eprintln!("{report:#}");
    assert_eq!(report["labs"][0]["cases"].as_array().unwrap().len(), 6);
    assert_eq!(report["labs"][0]["warnings"], Value::Null);
    assert_eq!(bash(&ns, &format!("{describe}describe")).await, before);
    bash(&ns, "! grep lab-test /proc/mounts && [[ ! -e /data/lab-test ]]").await;
}
