//! What the standard machine promises.

use labyard_api::Machine;
use labyard_tests::Namespace;
use serde_json::{Value, json};

use crate::bash;

pub fn the_inventory_is_honest(inventory: &Value) {
    assert!(inventory["os"].as_str().unwrap().contains("Debian GNU/Linux 13"), "{inventory:#}");
    assert!(inventory["docker"].is_string(), "{inventory:#}");
    assert_eq!(inventory["openTofu"], "1.9.1");
    assert_eq!(inventory["providers"], json!([{"source": "hashicorp/local", "version": "2.5.3"}]));
    let substitutes = inventory["substitutes"].to_string();
    for (index, image) in Machine::standard().images.iter().enumerate() {
        assert_eq!(inventory["images"][index]["name"], image.as_str());
        assert!(inventory["images"][index]["digest"].as_str().unwrap().starts_with("sha256:"));
        assert!(substitutes.contains(image.as_str()), "{substitutes}");
    }
    for replaced in ["containerdisks/debian:13", "1.9.0", "hashicorp/local"] {
        assert!(substitutes.contains(replaced), "{substitutes}");
    }
}

pub async fn cloud_init_is_content_and_the_data_disk_is_in_use(ns: &Namespace) {
    let script = r#"
        cloud-init schema --system >&2
        jq -c .v1.errors /run/cloud-init/result.json
        type curl git vim nano less >&2
        python3 -c 'import yaml'
        for path in /root "$(docker info --format '{{.DockerRootDir}}')"; do
            cat "/sys/dev/block/$(stat -c %Hd:%Ld "$path")/serial"; echo
        done"#;
    assert_eq!(bash(ns, script).await.success(), "[]\nlabyard-data\nlabyard-data\n");
}

pub async fn every_image_runs(ns: &Namespace) {
    let script = "
        docker run --rm alpine:3.20 cat /sys/class/net/eth0/mtu
        docker network create own >&2
        docker run --rm --network own busybox:1.36 cat /sys/class/net/eth0/mtu
        docker network rm own >&2
        docker run --rm python:3.12-alpine python -c 'import json; print(json.dumps([6 * 7]))'";
    assert_eq!(bash(ns, script).await.success(), "1400\n1400\n[42]\n");

    let script = "
        docker run --detach --name web --publish 8000:80 nginx:1.27-alpine
        curl --silent --fail --retry 20 --retry-delay 1 --retry-all-errors http://127.0.0.1:8000/
        docker rm --force web";
    assert!(bash(ns, script).await.success().contains("Welcome to nginx!"));
}

pub async fn open_tofu_works_without_a_network(ns: &Namespace) {
    let script = r#"
        mkdir -p /tmp/tofu/{sub,unmirrored} && cd /tmp/tofu
        cat >sub/main.tf <<'EOF'
            terraform {
              required_providers { old = { source = "registry.terraform.io/hashicorp/local" } }
            }
            resource "local_file" "greeting" {
              filename = "greeting"
              content  = "hello"
            }
EOF
        env -i tofu -chdir=sub init >&2
        tofu -chdir=sub apply -auto-approve >&2
        cat sub/greeting"#;
    assert_eq!(bash(ns, script).await.success(), "hello");

    let script = r#"
        cd /tmp/tofu
        echo 'resource "random_id" "it" {}' >unmirrored/main.tf
        env -i tofu -chdir=unmirrored init -no-color 2>&1 | tr -s ' \n' ' '"#;
    // This is the mirror's own refusal; trying the network would end in another.
    let refusal = bash(ns, script).await.exits(1);
    assert!(refusal.contains("was not found in any of the search locations"), "{refusal}");
}

/// One lock file is made from the release's files alone, and one with the record that older guests kept among them.
pub async fn lock_files_of_other_machines_work(ns: &Namespace) {
    let script = r#"
        mkdir -p /tmp/locks && cd /tmp/locks
        package=registry.opentofu.org/hashicorp/local/2.5.3/linux_amd64
        for kind in ordinary older; do
            mkdir -p $kind $kind-mirror/$package
            cp /usr/local/share/labyard/providers/$package/* $kind-mirror/$package
            if [[ $kind == older ]]; then cp /var/lib/labyard/releases/hashicorp* $kind-mirror/$package/.sha256; fi
            echo 'data "local_file" "it" { filename = "main.tf" }' >$kind/main.tf
            tofu -chdir=$kind init -plugin-dir=../$kind-mirror >&2
            grep -o 'h1:.*' $kind/.terraform.lock.hcl
            rm -r $kind/.terraform
            tofu -chdir=$kind init >&2
        done | uniq | wc -l"#;
    assert_eq!(bash(ns, script).await.success(), "2\n");
}
