//! The set-up scripts on machines unlike this one, whose programs are stand-ins.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use labyard_tests::{Command, repository};

/// A `PATH` with a few real tools, and a shell script for each of these programs.
struct Machine(tempfile::TempDir);

impl Machine {
    fn with(programs: &[(&str, &str)]) -> Self {
        let bin = tempfile::tempdir().unwrap();
        for tool in "bash cat dirname env flock grep make mkdir rm touch".split(' ') {
            let real = ["/usr/bin", "/bin"].map(|folder| format!("{folder}/{tool}"));
            symlink(real.iter().find(|path| fs::exists(path).unwrap()).unwrap(), bin.path().join(tool))
                .unwrap();
        }
        let machine = Self(bin);
        programs.iter().for_each(|(name, body)| machine.write(name, body));
        machine
    }

    fn write(&self, name: &str, body: &str) {
        let file = self.0.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn run(&self, line: &str) -> Command {
        let (bin, bash) = (self.0.path(), Command::new("/bin/bash").args(["-c", line]));
        bash.current_dir(bin).env("PATH", bin).env("LABYARD_CACHE", bin).env("CHECKOUT", repository())
    }
}

/// Has Rust and no package.
fn fresh_debian(architecture: &str) -> Machine {
    let machine =
        Machine::with(&["cargo", "dpkg-query", "apt-get", "systemctl", "sudo"].map(|name| (name, "")));
    machine.write("uname", &format!("echo {architecture}"));
    machine
}

#[tokio::test]
async fn a_fresh_machine_gets_npm_and_only_its_own_architectures_packages() {
    for (architecture, qemu, has_syslinux) in [("aarch64", "arm", false), ("x86_64", "x86", true)] {
        let setup = fresh_debian(architecture);
        let said = setup.run(r#""$CHECKOUT/scripts/setup.sh" build vm 2>&1"#).await.success();
        assert!(said.contains(&format!(" qemu-system-{qemu} ")) && said.contains(" npm "), "{said}");
        assert_eq!(said.contains("syslinux"), has_syslinux, "{said}");
    }
}

#[tokio::test]
async fn a_missing_micromamba_is_explained_before_anything_is_installed() {
    let machine = fresh_debian("aarch64");
    for target in ["lint", "test", "test-vm", "bench", "soak", "manifests"] {
        let made = machine.run(&format!(r#"make -C "$CHECKOUT" {target}"#)).await;
        made.fails_with("/micromamba-linux-aarch64\n");
        assert!(!made.stderr.contains("Installing"), "{made:?}");
    }
}

#[tokio::test]
async fn nothing_is_shipped_without_the_terminal() {
    let machine = Machine::with(&[("cargo", ""), ("scripts/fetch-xterm.sh", "exit 1")]);
    for script in ["setup", "image", "dist"] {
        machine.write(&format!("scripts/{script}.sh"), "");
    }
    let make = |target| machine.run(&format!(r#"make -f "$CHECKOUT/Makefile" {target}"#));
    make("image").await.fails_with("terminal] Error");
    make("dist").await.fails_with("terminal] Error");
    assert!(make("build 2>&1").await.success().contains("WARNING: building without xterm.js"));
}

#[tokio::test]
async fn a_node_older_than_20_gives_way_to_conda_forges() {
    let create = r#"while [ "$1" != --prefix ]; do shift; done
        mkdir -p "$2/bin"; /bin/cp fetched "$2/bin/node""#;
    for (installed, used) in [("v18.19.0", "fetched"), ("v20.0.0", "v20.0.0")] {
        let machine = Machine::with(&[("micromamba", create), ("fetched", "echo fetched")]);
        machine.write("node", &format!("echo {installed}"));
        assert_eq!(machine.run(r#""$CHECKOUT/scripts/tool.sh" node"#).await.success().trim(), used);
    }
}

#[tokio::test]
async fn make_run_starts_only_the_guests_that_fit_and_ends_with_the_link() {
    let run = async |mebibytes: u32| {
        let machine = Machine::with(&[
            ("getconf", &format!(r#"[ "$1" = PAGESIZE ] && echo 4096 || echo {}"#, mebibytes * 256)),
            ("labyard", r#"[ "$1" != open ] || echo "link to $2""#),
            ("kubectl", r#"echo "$*""#),
        ]);
        machine.run(r#""$CHECKOUT/scripts/run.sh" ."#).await
    };
    for (mebibytes, shell, has_alice) in [(3900, "first-lab", false), (7900, "alice", true)] {
        let printed = run(mebibytes).await.success();
        assert!(printed.starts_with("apply -f manifests/examples/lab-session.yaml\n"), "{printed}");
        assert_eq!(printed.contains("examples/session.yaml"), has_alice, "{printed}");
        assert!(printed.contains(&format!("labyard shell {shell} ")), "{printed}");
        assert!(printed.ends_with("link to first-lab\n"), "{printed}");
    }
    run(1900).await.fails_with("3 GiB of memory");
}

#[tokio::test]
async fn make_run_takes_only_a_whole_image_that_the_same_binaries_baked() {
    let labyard = r#"case "$1 $2" in
        'local status') echo "{\"home\": \"$PWD\"}" ;;
        'image build') echo >>bakes; mkdir "$5"; [ ! -e interrupted ] ;;
        'image load') echo baked ;;
        esac"#;
    let machine = Machine::with(&[("labyard", labyard), ("labyard-agent", "")]);
    machine.write("cluster.json", r#"{"node": "vm", "offline": true, "image": null, "overlay": null}"#);
    // Bakes, waits for that, and gives the image's name and the count of bakes so far.
    let run = async |before: &str| {
        let script = r#""$CHECKOUT/scripts/run-image.sh""#;
        let steps = format!("{script} find; {script} bake; flock baked/lock wc -l <bakes");
        machine.run(&format!("PATH+=:/usr/bin:/bin; touch bakes; {before}; {steps}")).await.success()
    };
    assert_eq!(run("touch interrupted").await, "1\n");
    assert_eq!(run("rm interrupted").await, "2\n");
    assert_eq!(run(":").await, "baked\n2\n");
    assert_eq!(run("echo '# newer' >>labyard-agent").await, "3\n");
    assert_eq!(run(":").await, "baked\n3\n");
    assert_eq!(run(r#"sed -i 's/"image": null/"image": "mine"/' cluster.json"#).await, "3\n");
}
