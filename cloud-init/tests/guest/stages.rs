use std::fs;
use std::process::Command;

use labyard_cloud_init::Architecture;
use serde_json::{Value, json};

use crate::sandbox::{PROXIED, Sandbox};
use crate::{TOKEN, run};

const DEVICE: &str = "dev/vdb";

#[track_caller]
fn assert_fails(guest: &Sandbox, stage: &str, cause: &str) {
    drop(guest.boot());
    assert!(!guest.path("run/labyard/released").exists());
    let state = guest.state(stage);
    assert!(state.starts_with("failed ") && state.contains(cause), "{stage}: {state}");
    assert_eq!(guest.state("self-test"), "");
}

fn json(guest: &Sandbox, path: &str) -> Value {
    serde_json::from_str(&guest.read(path)).unwrap()
}

/// The three disks of a VM, in the operator's order.
fn attach_disks(guest: &Sandbox) {
    for (name, serial) in [("vda", ""), ("vdb", "labyard-data"), ("vdc", "")] {
        guest.write(&format!("dev/{name}"), vec![0; 4 << 20]);
        guest.write(&format!("sys/block/{name}/serial"), serial);
    }
}

fn with_data_disk() -> Sandbox {
    let mut guest = Sandbox::new();
    guest.data.data_disk = Some("labyard-data".into());
    attach_disks(&guest);
    guest
}

fn disk_stage(guest: &Sandbox) -> String {
    String::from_utf8(run(&mut guest.command("bash /usr/local/lib/labyard/stages/disk.sh"), "")).unwrap()
}

#[test]
fn the_self_test_waits_for_the_seal_and_a_second_boot_downloads_nothing() {
    let guest = Sandbox::new();
    let boot = guest.boot();
    assert!(guest.path("run/labyard/released").exists());
    assert_eq!(guest.state("self-test"), "");
    assert!(boot.seal(), "{}", guest.state("self-test"));

    let inventory = json(&guest, "run/labyard/inventory.json");
    assert_eq!(inventory["providers"], json!([{"source": "hashicorp/local", "version": "2.5.3"}]));
    assert_eq!(inventory["images"][1], json!({"name": "nginx:1.27-alpine", "digest": "sha256:1"}));
    let daemon = json(&guest, "etc/docker/daemon.json");
    assert_eq!(daemon["registry-mirrors"], json!([]));
    assert_eq!(daemon["mtu"], 1400);
    assert_eq!(daemon["default-network-opts"]["bridge"]["com.docker.network.driver.mtu"], "1400");
    let tofu = run(&mut guest.command("env -i tofu"), "");
    assert_eq!(serde_json::from_slice::<Value>(&tofu).unwrap()["config"], "/etc/labyard/tofurc");
    assert!(!guest.read("etc/labyard/tofurc").contains("direct"));
    assert!(
        !String::from_utf8_lossy(&run(&mut guest.command("cat /run/labyard/stages/*"), "")).contains(TOKEN)
    );

    // A baked image is one that has been through this, less the seal and the marker.
    fs::remove_file(guest.path("var/lib/labyard/sealed")).unwrap();
    fs::remove_file(guest.path("data/labyard/used")).unwrap();
    let requests = guest.requests("");
    assert!(guest.boot().seal());
    assert_eq!(guest.requests(""), requests);
}

#[test]
fn a_baked_image_is_believed_only_about_what_it_was_baked_with() {
    let mut guest = Sandbox::new();
    assert!(guest.boot().seal());
    let record = r#"source /usr/local/lib/labyard/lib.sh; contents held; printf %s "$held""#;
    guest.write("var/lib/labyard/bake/contents", run(&mut guest.command(record), ""));
    guest.write("var/lib/labyard/bake/inventory.json", r#"{"os": "as baked"}"#);
    let system_after_a_fresh_boot = |guest: &Sandbox| {
        for file in ["var/lib/labyard/sealed", "data/labyard/used", "run/calls"] {
            fs::remove_file(guest.path(file)).unwrap();
        }
        assert!(guest.boot().seal());
        let calls = guest.read("run/calls");
        assert!(calls.contains("systemctl start docker.service"), "{calls}");
        (json(guest, "run/labyard/inventory.json")["os"].clone(), calls.contains("docker run"))
    };
    assert_eq!(system_after_a_fresh_boot(&guest), (json!("as baked"), false));
    guest.data.images.push("redis:7".into());
    assert_eq!(system_after_a_fresh_boot(&guest), (json!("Debian"), true));
    assert_eq!(guest.requests("redis"), 1);
}

#[test]
fn only_a_disk_with_a_system_holds_back_the_boot_and_only_until_the_stages_stop() {
    let mut guest = with_data_disk();
    guest.data.whole_disk = true;
    let starts_early = |guest: &Sandbox| {
        run(&mut guest.command("bash /usr/local/lib/labyard/resume.sh"), "");
        guest.read("run/calls").contains("labyard-provision.service")
    };
    assert!(!starts_early(&guest));
    guest.write("data/labyard/system/etc/os-release", "");
    // The stages stop, here because their disk is missing.
    guest.data.data_disk = Some("another".into());
    assert_fails(&guest, "disk", "no disk with the serial another");
    guest.data.data_disk = Some("labyard-data".into());
    assert!(guest.path("run/labyard/stopped").exists() && starts_early(&guest));
}

#[test]
fn a_baked_image_reads_from_the_seed_what_cloud_init_would() {
    let mut guest = Sandbox::new();
    guest.data.packages.push("it's\ta \\n %s é".into());
    guest.write("run/labyard/seed/meta-data", r#"{"instance-id":"1","local-hostname":"lab"}"#);
    guest.write("run/labyard/seed/user-data", guest.data.render().unwrap());
    attach_disks(&guest);
    guest.write("seed.sh", include_str!("../../guest/bake/seed.sh"));
    let script = r#"
        set -e; cd /; mkdir -p expected var/lib/labyard; cp -r --parents etc/{labyard,systemd} usr/local/lib expected
        rm -r etc/labyard/* etc/systemd usr/local/lib/labyard
        for program in umount hostname; do cp fake/mount fake/$program; done
        for disk in vdb vdc; do mkfs.ext4 -q -L cidata /dev/$disk >&2; done
        bash seed.sh
        for folder in etc/{labyard,systemd} usr/local/lib; do diff -r expected/$folder $folder >&2; done
        stat -c %a etc/labyard/token; cat etc/hostname"#;
    assert_eq!(run(&mut guest.command(script), ""), b"600\nlab\n");
    assert!(
        guest.read("run/calls").starts_with("mount -o ro /dev/vdc "),
        "the data disk passed for the seed"
    );
}

#[test]
fn downloads_go_through_the_proxy_until_the_seal_and_the_agent_never_does() {
    let mut guest = Sandbox::new();
    let sources = &mut guest.data.sources;
    sources.proxy = sources.open_tofu.replace(PROXIED.into());
    sources.unproxied = vec!["127.0.0.1".into(), ".example.com".into()];
    let boot = guest.boot();
    assert_eq!(guest.requests(&format!("{PROXIED}/opentofu/opentofu/")), 1);
    assert_eq!((guest.requests("provider-local"), guest.requests("http://")), (1, 1));
    let proxy = &guest.data.sources.proxy;
    assert_eq!(
        json(&guest, "etc/docker/daemon.json")["proxies"],
        json!({"http-proxy": proxy, "https-proxy": proxy, "no-proxy": "127.0.0.1,.example.com"})
    );
    assert!(boot.seal());
    assert_eq!(json(&guest, "etc/docker/daemon.json").get("proxies"), None);
    assert!(guest.read("run/calls").contains("systemctl restart docker"));

    guest.data.sources.unproxied.clear();
    run(&mut guest.command("bash /usr/local/lib/labyard/get-agent.sh"), "");
    assert_eq!((guest.requests("/agent"), guest.requests("http://")), (1, 1));
}

#[test]
fn a_bare_machine_downloads_nothing_and_runs_its_install_script_once() {
    let mut guest = Sandbox::new();
    guest.data.tools = Some(Vec::new());
    guest.data.install =
        Some("\u{feff}echo \"it's $PWD\" >>/ran\r\ngrep -c SourceList \"$APT_CONFIG\" >>/ran\r\n".into());
    assert!(guest.boot().seal(), "{}", guest.state("self-test"));
    assert_eq!(guest.read("etc/labyard/stages"), "disk\npackages\ninstall\nself-test\n");
    let inventory = json(&guest, "run/labyard/inventory.json");
    assert_eq!([&inventory["docker"], &inventory["openTofu"]], [&Value::Null; 2]);
    assert!(guest.requests("") == 0 && !guest.read("run/calls").contains("docker"));

    fs::remove_file(guest.path("var/lib/labyard/sealed")).unwrap();
    assert!(guest.boot().seal());
    assert_eq!(guest.read("ran"), "it's /root\n1\n");
}

#[test]
fn a_failed_install_script_gives_its_exit_code_and_keeps_its_output_in_the_log() {
    let mut guest = Sandbox::new();
    guest.data.install = Some("printf swordfish; exit 3".into());
    assert_fails(&guest, "install", "exited with 3");
    assert!(!guest.state("install").contains("swordfish"));
    assert!(guest.read("run/labyard/stages/install.log").contains("swordfish"));
}

#[test]
fn a_providers_folder_holds_only_its_release_even_on_an_older_baked_image() {
    let guest = Sandbox::new();
    let folder = "usr/local/share/labyard/providers/registry.opentofu.org/hashicorp/local/2.5.3/linux_*";
    let listing = || run(&mut guest.command(&format!("ls -A /{folder}")), "");
    assert!(guest.boot().seal());
    assert_eq!(listing(), b"terraform-provider-local\n");

    run(&mut guest.command(&format!("cd /{folder} && mv /var/lib/labyard/releases/hashicorp* .sha256")), "");
    let requests = guest.requests("");
    assert!(guest.boot().seal());
    assert_eq!((listing(), guest.requests("")), (b"terraform-provider-local\n".into(), requests));
}

#[test]
fn docker_keeps_to_its_range_and_the_guest_trusts_the_given_authorities() {
    let mut guest = Sandbox::new();
    guest.data.docker_range = Some("198.19.0.0/16".parse().unwrap());
    guest.data.sources.certificates = Some("-----BEGIN CERTIFICATE-----\r\nAA\r\n".into());
    guest.write("usr/local/share/ca-certificates/others.crt", "");
    run(&mut guest.command("cp /fake/mount /fake/update-ca-certificates"), "");
    assert!(guest.boot().seal());
    let daemon = json(&guest, "etc/docker/daemon.json");
    assert_eq!(daemon["bip"], "198.19.0.1/24");
    assert_eq!(daemon["default-address-pools"], json!([{"base": "198.19.0.0/16", "size": 24}]));
    assert_eq!(
        guest.read("usr/local/share/ca-certificates/labyard.crt"),
        "-----BEGIN CERTIFICATE-----\nAA\n"
    );
    assert!(guest.read("run/calls").contains("update-ca-certificates"));
}

#[test]
fn a_disk_that_holds_a_system_installs_nothing_and_runs_none_of_it_before_the_seal() {
    let mut guest = with_data_disk();
    (guest.data.whole_disk, guest.data.install) = (true, Some("touch /ran".into()));
    guest.write("data/labyard/system/etc/os-release", "");
    let _boot = guest.boot();
    assert!(guest.path("run/labyard/released").exists());
    for stage in ["docker", "opentofu", "providers", "images", "install"] {
        assert_eq!(guest.state(stage), "succeeded 0\n", "{stage}");
    }
    let calls = guest.read("run/calls");
    assert!(
        guest.requests("") == 0 && !calls.contains("--bind") && !calls.contains("systemctl start"),
        "{calls}"
    );
    assert!(!guest.path("ran").exists());
}

#[test]
fn a_wrong_checksum_stops_the_guest_although_other_stages_succeed() {
    let mut guest = Sandbox::new();
    guest.data.open_tofu.sha256.insert(Architecture::HOST, "f".repeat(64));
    assert_fails(&guest, "opentofu", &format!("expected {}, found ", "f".repeat(64)));
    assert!(guest.state("images").starts_with("succeeded "));
    assert!(!guest.path("usr/local/bin/tofu").exists());
}

#[test]
fn a_release_that_does_not_exist_fails_without_retries() {
    let mut guest = Sandbox::new();
    guest.data.providers[0].version = "9.9.9".into();
    assert_fails(&guest, "providers", "404");
    assert_eq!(guest.requests("9.9.9"), 1);
}

#[test]
fn a_registry_that_answers_429_is_retried_and_then_named() {
    let guest = Sandbox::new();
    guest.mirror.lock().unwrap().throttled = 8;
    assert_fails(&guest, "images", "cannot pull alpine:3.20");
    assert!(guest.state("images").contains("429"));
    assert_eq!(guest.requests("library/alpine"), 6);

    assert!(guest.boot().seal());
    assert_eq!(guest.requests("library/alpine"), 9);
}

#[test]
fn a_small_root_disk_fails_early_or_is_spared_the_downloads() {
    let guest = Sandbox::new();
    guest.write("run/free-megabytes", "300\n");
    assert_fails(&guest, "disk", "needs 550 MB free and has 300 MB");
    assert_eq!(guest.requests(""), 0);

    guest.write("run/free-megabytes", "600\n");
    fs::remove_dir(guest.path("var/tmp")).unwrap();
    assert!(guest.boot().seal());
}

#[test]
fn a_used_disk_starts_docker_only_after_the_seal() {
    let guest = Sandbox::new();
    guest.write("data/labyard/used", "");
    let boot = guest.boot();
    assert!(guest.path("run/labyard/released").exists());
    assert!(
        !guest.read("run/calls").contains("docker") && !guest.path("run/labyard/docker-allowed").exists()
    );
    // This learner has removed every image.
    assert!(boot.seal());
    assert!(guest.read("run/calls").contains("systemctl start docker"));
    assert_eq!(json(&guest, "run/labyard/inventory.json")["images"], json!([]));
}

#[test]
fn internet_egress_switches_resolvers_at_the_seal() {
    let mut guest = Sandbox::new();
    guest.data.nameservers = vec![[192, 0, 2, 1].into()];
    let boot = guest.boot();
    assert_eq!(guest.read("etc/resolv.conf"), "");
    assert!(boot.seal());
    assert_eq!(guest.read("etc/resolv.conf"), "nameserver 192.0.2.1\n");
    assert!(guest.read("etc/labyard/tofurc").contains("direct"));
}

#[test]
fn a_data_disk_is_formatted_only_while_blank() {
    let guest = with_data_disk();
    assert!(disk_stage(&guest).contains("Formatting"));
    assert!(guest.read("run/calls").contains("mount -o noatime /dev/vdb /data"));
    let formatted = fs::read(guest.path(DEVICE)).unwrap();
    disk_stage(&guest);
    assert!(fs::read(guest.path(DEVICE)).unwrap() == formatted);

    fs::remove_file(guest.path(DEVICE)).unwrap();
    assert_fails(&guest, "disk", "no disk with the serial labyard-data");
}

#[test]
fn baked_layers_are_linked_into_the_data_disk() {
    let guest = with_data_disk();
    guest.write("data/docker/image/overlay2/layerdb/layer/diff", "{}");
    guest.write("data/docker/overlay2/layer/diff/bin/sh", "shell");
    disk_stage(&guest);
    assert!(guest.path("data/docker/overlay2/layer/diff").is_symlink());
    let mut read =
        guest.command("cd /data/docker && cat image/overlay2/layerdb/layer/diff overlay2/layer/diff/bin/sh");
    assert_eq!(run(&mut read, ""), b"{}shell");

    guest.write("data/labyard/used", "");
    run(Command::new("rm").arg("-r").arg(guest.path("var/lib/labyard/baked-docker/overlay2/layer")), "");
    assert_fails(&guest, "disk", "another build of this image");
}

#[test]
fn the_agent_is_installed_only_with_its_checksum_and_only_once() {
    let guest = Sandbox::new();
    let install = || guest.command("bash /usr/local/lib/labyard/get-agent.sh").output().unwrap();
    let genuine = guest.mirror.lock().unwrap().files.insert("/agent".into(), "forged".into()).unwrap();
    assert!(String::from_utf8_lossy(&install().stderr).contains("wrong checksum"));
    assert!(!guest.path("usr/local/bin/labyard-agent").exists());

    guest.mirror.lock().unwrap().files.insert("/agent".into(), genuine);
    assert!(install().status.success() && install().status.success());
    assert_eq!(
        (guest.read("usr/local/bin/labyard-agent").as_str(), guest.requests("/agent")),
        ("#!/bin/sh\n", 2)
    );
}
