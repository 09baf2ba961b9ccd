//! Kubernetes images, and scenarios with a second host.

use super::*;

fn on_image(image: &str, text: &str) -> Imported {
    let index =
        json!({"title": "Demo", "backend": {"imageid": image}, "details": {"intro": {"text": "a.md"}}});
    import(index, &[("a.md", text)])
}

#[test]
fn the_image_and_the_words_decide_the_machines() {
    let (one, two) =
        (json!([{"name": "controlplane"}]), json!([{"name": "controlplane"}, {"name": "node01"}]));
    for (image, text, machines, tools) in [
        ("kubernetes-kubeadm-1node-rapid", "`k get no`", &one, json!(["kubernetes"])),
        (
            "kubernetes-k3s-1node",
            "`kubectl version; docker ps`",
            &one,
            json!(["docker", "compose", "kubernetes"]),
        ),
        ("kubernetes-kubeadm-2nodes", "Play with Kubernetes.", &two, json!(["kubernetes", "ssh"])),
        ("kubernetes-kubeadm-2nodes", "`ssh node01 uptime`", &two, json!(["docker", "compose", "ssh"])),
        ("kubernetes-kubeadm-1node", "`uptime`", &Value::Null, json!(["docker", "compose"])),
        ("ubuntu", "`ls`{{execute HOST2}}", &two, json!(["docker", "compose", "ssh"])),
    ] {
        let lab = on_image(image, text);
        let outline = lab.outline();
        assert_eq!(
            (&outline["machines"], &outline["machine"]["tools"]),
            (machines, &tools),
            "{image}: {text}"
        );
        lab.assert_says(Kind::LeftOut, &[]);
    }
}

#[test]
fn what_is_on_the_second_host_goes_to_node01() {
    for (text, expected) in [
        ("[App]({{TRAFFIC_HOST2_82}}/a)", "[App](port:node01:82/a)"),
        ("`curl {{TRAFFIC_HOST2_82}}`", "`curl http://node01:82`"),
        ("`ping [[HOST2_IP]] [[HOST_IP]]`", "`ping 198.18.1.2 198.18.1.1`"),
        ("`ping 172.30.2.2 172.30.1.2 172.30.1.20`", "`ping 198.18.1.2 198.18.1.1 172.30.1.20`"),
        ("```\nls\n```{{execute HOST2}}", "```sh run machine=node01\nls\n```"),
        ("```\nls\n```{{exec interrupt node01}}", "```sh run interrupt machine=node01\nls\n```"),
    ] {
        let lab = on_image("kubernetes-kubeadm-2nodes", text);
        assert_eq!(lab.text("intro.md").trim_end(), expected);
        lab.assert_says(Kind::LeftOut, &[]);
    }
    let assets = json!({"host01": [{"file": "a"}], "host02": [{"file": "a"}]});
    let mut index = scenario(json!({"assets": assets}));
    index["environment"] = json!({"dashboards": [{"port": 80}, {"port": 80, "host": "host02"}]});
    let outline = import(index, &[("assets/a", "a")]).outline();
    let files = json!([{"from": "a", "to": "/root/a"}, {"from": "a", "to": "/root/a", "machine": "node01"}]);
    let ports = json!([{"port": 80}, {"port": 80, "machine": "node01"}]);
    assert_eq!([&outline["files"], &outline["ports"]], [&files, &ports]);
}

#[test]
fn katacodas_name_for_a_host_leads_to_it_in_ssh_too() {
    let lab = on_image("ubuntu", "`ssh host02 uptime`");
    for script in ["setup.sh", "machines/node01/setup.sh"].map(|path| lab.text(path)) {
        assert!(script.contains("echo '198.18.1.2 host02' >>/etc/hosts"), "{script}");
        assert!(script.contains(r"printf 'Host host02\n  HostName node01\n'"), "{script}");
    }
    let alone = on_image("kubernetes-kubeadm-1node", "`kubectl get node host01 host02`");
    let script = alone.text("setup.sh");
    assert!(script.contains("198.18.1.1 host01") && !script.contains("host02"), "{script}");
}

#[test]
fn what_the_cluster_lacks_is_left_out_if_the_scenario_uses_it() {
    for (image, text, said) in [
        ("kubernetes-k3s-1node", "`kubectl top pod`", "metrics server"),
        ("kubernetes-k3s-1node", "`kubectl apply; k3s ctr images ls`", "k3s itself"),
        ("kubernetes-kubeadm-3nodes", "`kubectl get no`", "after the second"),
        ("openshift", "`oc get pods`", "whatever the image"),
    ] {
        on_image(image, text).assert_says(Kind::LeftOut, &[said]);
    }
}
