//! Follows docs/install.md on one cluster, with the operator running from the image that it builds.

mod gateway;
mod scripts;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use labyard_tests::{Cluster, Command, Namespace, Node, binary, eventually, repository, text};
use serde_json::{Value, json};

use crate::pod::{self, Image, Pod};
use crate::{documents, read};

/// `make` finds the binaries built already.
const PRELUDE: &str = r#"helm() { "$CHECKOUT/scripts/tool.sh" helm "$@"; }
make() { command make -C "$CHECKOUT" --old-file build BIN="$BIN" DIST="$PWD/target/dist" "$@"; }"#;

/// Somebody with the guide, a cluster and a copy of the installers.
struct Administrator {
    cluster: Cluster,
    folder: tempfile::TempDir,
    image: String,
}

/// The first block in this language under a heading of the guide.
fn block(heading: &str, language: &str) -> String {
    let guide = read("docs/install.md");
    let section = guide.split_once(&format!("# {heading}\n")).unwrap().1.split("\n#").next().unwrap();
    section.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0.into()
}

fn shell(bash: Command, folder: &Path, script: &str) -> Command {
    let bash = bash.args(["-ec", &format!("{PRELUDE}\n{script}")]).current_dir(folder);
    bash.env("CHECKOUT", repository()).env("BIN", binary("labyard").parent().unwrap())
}

impl Administrator {
    fn shell(&self, script: &str) -> Command {
        let folder = self.folder.path();
        let bash = shell(self.cluster.command("bash"), folder, script);
        bash.env("IMAGE", &self.image).env("HELM_CACHE_HOME", folder.join("helm"))
    }

    async fn follow(&self, heading: &str) {
        self.shell(&block(heading, "sh")).await.success();
    }

    /// Takes away what `local up` installed, but for the namespace.
    async fn clear(&self) {
        self.cluster.kill("operator").await;
        let remove = r#"cp -RL "$CHECKOUT"/{charts,manifests} .
            kubectl delete -k manifests/install
            kubectl -n labyard-system delete configmap/labyard secret/labyard-key"#;
        self.shell(remove).await.success();
        let crds = async || {
            (self.shell("kubectl delete --ignore-not-found -f manifests/crds").await.code == 0).then_some(())
        };
        eventually("the policy to lapse", crds).await;
    }

    async fn may(&self, request: &str) -> bool {
        let ask = format!("kubectl auth can-i --as system:serviceaccount:labyard-system:labyard {request}");
        self.shell(&ask).await.stdout.trim() == "yes"
    }
}

/// All of a session that no upgrade and no uninstalling may change.
async fn lasting(ns: &Namespace, name: &str) -> Value {
    let status = &ns.get("LabSession", name).await.unwrap()["status"];
    let vm = text(status, "/vmName");
    let key =
        ns.cluster.kubectl(["-n", "labyard-system", "get", "secret", "labyard-key", "-o=jsonpath={.data}"]);
    json!({
        "steps": status["steps"],
        "machine": status["machine"],
        "vm": ns.get("VirtualMachine", vm).await.unwrap()["spec"],
        "guest": ns.get("VirtualMachineInstance", vm).await.unwrap()["metadata"]["uid"],
        "token": ns.guest(name).await.1,
        "policy": ns.get("NetworkPolicy", "labyard-guests").await.unwrap()["metadata"]["uid"],
        "key": key.await.success(),
    })
}

/// Returns once the running operator has reconciled the session and reached its guest.
async fn revisit(ns: &Namespace, name: &str, ttl: &str) {
    let generation =
        ns.patch("LabSession", name, json!({"spec": {"ttl": ttl}})).await["metadata"]["generation"].clone();
    ns.wait("LabSession", name, |session| session["status"]["observedGeneration"] == generation).await;
    ns.ready(name).await;
    ns.labyard(["check", name, "1", "--dry-run"]).await.success();
}

#[tokio::test]
async fn the_guide_installs_upgrades_confines_and_uninstalls() {
    let folder = tempfile::tempdir().unwrap();
    let (_registry, address) = pod::registry(folder.path()).await;
    let cluster = Cluster::builder(Node::Simulated).start().await;
    let admin = Administrator { cluster, folder, image: format!("{address}/labyard") };
    let (cluster, folder) = (&admin.cluster, admin.folder.path());
    tokio::join!(admin.clear(), admin.follow("Build the image"));
    let image = Image::pull(&format!("{}:{}", admin.image, env!("CARGO_PKG_VERSION")), folder).await;

    fs::write(folder.join("values.yaml"), block("Install with Helm", "yaml")).unwrap();
    admin.follow("Install with Helm").await;
    let pod = Pod::start(cluster, &image).await;
    admin.follow("Prepare a namespace").await;
    let ns = cluster.namespace_named("labs").await;
    let step = json!({"id": "one", "title": "One", "task": "Do it.", "check": "true"});
    ns.resource("Lab", "intro", json!({"title": "Intro", "steps": [step]})).await;
    ns.session("alice", json!({"lab": "intro"})).await;
    ns.ready("alice").await;
    ns.labyard(["check", "alice", "1"]).await.success();
    let link = ns.labyard(["open", "alice", "--print"]).await.success();
    assert!(link.starts_with("https://labs.example.com/"), "{link}");
    admin.follow("Check it").await;
    let before = lasting(&ns, "alice").await;
    assert_eq!(before["steps"][0]["passed"], true);

    let pod = upgrade(&admin, pod, &image, &ns).await;
    assert_eq!(lasting(&ns, "alice").await, before);
    gateway::serves_with_its_own_account(&admin, &image, &ns).await;
    pod.stop().await;
    confine(&admin, "Confine it to some namespaces", &image, &ns, "carol").await;
    gateway::is_confined_and_can_be_turned_off(&admin, &image, &ns).await;
    admin.follow("Uninstall with Helm").await;
    assert!(!admin.may("-n labs list secrets").await);
    assert_eq!(lasting(&ns, "alice").await, before);

    admin.follow("Install with kubectl").await;
    let pod = Pod::start(cluster, &image).await;
    revisit(&ns, "alice", "3h").await;
    doctor_reads_kubevirt(&admin).await;
    let template = pod.stop().await;
    let change = "echo 'poolBurst: 3' >>manifests/config.yaml; kubectl apply -k manifests >&2
        kubectl -n labyard-system get deployment labyard -ojson";
    assert_ne!(
        admin.shell(change).await.json()["spec"]["template"],
        template,
        "new settings must roll the pods"
    );
    admin.shell("kubectl delete -k manifests").await.fails_with("sessions and grades depend on this");
    admin.shell("kubectl apply -k manifests").await.success();
    assert!(admin.may("-n kube-system get secrets").await);

    admin.shell(r#"cp "$CHECKOUT/manifests/kustomization.yaml" manifests"#).await.success();
    confine(&admin, "With an Ingress, or confined", &image, &ns, "dave").await;
    the_kustomization_matches_the_chart(&admin).await;
    let ingress = "kubectl -n labyard-system get ingress '-o=jsonpath={..rules[0].host}'";
    assert_eq!(admin.shell(ingress).await.success(), "labs.example.com");
    admin.follow("Uninstall with kubectl").await;
    assert!(!admin.may("-n labs list secrets").await);
    assert_eq!(admin.shell(ingress).await.success(), "");
    assert_eq!(lasting(&ns, "alice").await, before);
}

/// To another agent and another default machine, which only new sessions get.
async fn upgrade(admin: &Administrator, old: Pod, image: &Image, ns: &Namespace) -> Pod {
    let template = old.stop().await;
    let agent = image.root.join("usr/bin/labyard-agent");
    fs::File::options().append(true).open(agent).unwrap().write_all(b"newer").unwrap();
    // Nothing listens at the proxy, which neither the API server nor a guest is reached through.
    let values = format!("config.machine.cpu=3,logFormat=json,proxy.url=http://{}", pod::free_address());
    let upgrade =
        format!("helm upgrade labyard charts/labyard -n labyard-system --reuse-values --set {values}");
    admin.shell(&upgrade).await.success();
    let pod = Pod::start(&admin.cluster, image).await;
    assert_ne!(pod.template["metadata"], template["metadata"], "new settings must roll the pods");
    revisit(ns, "alice", "2h").await;
    ns.session("bob", json!({})).await;
    assert_eq!(ns.ready("bob").await["status"]["machine"]["cpu"], 3);
    pod
}

/// Follows a heading that confines the operator to `ns`, where `name` then becomes a working session.
async fn confine(admin: &Administrator, heading: &str, image: &Image, ns: &Namespace, name: &str) {
    let outside = admin.cluster.namespace().await;
    outside.session("eve", json!({})).await;
    admin.follow(heading).await;
    let pod = Pod::start(&admin.cluster, image).await;
    ns.session(name, json!({"lab": "intro", "machine": {"disk": {"type": "Persistent"}}})).await;
    ns.ready(name).await;
    ns.labyard(["check", name, "1"]).await.success();
    let link = ns.labyard(["open", name, "--print"]).await.success();
    assert!(link.starts_with("https://labs.example.com/"), "{link}");
    assert!(outside.get("LabSession", "eve").await.unwrap()["status"].is_null());
    assert!(admin.may("-n labs get secrets").await && !admin.may("-n kube-system get secrets").await);
    assert!(outside.labyard(["doctor"]).await.exits(1).contains("the operator does not watch"));
    pod.stop().await;
}

/// Compares every object, so that the handwritten patches cannot drift from the chart either.
async fn the_kustomization_matches_the_chart(admin: &Administrator) {
    let objects = async |command: Command| -> BTreeMap<String, Value> {
        let named = |it: Value| {
            let name = |path| it.pointer(path).and_then(Value::as_str).unwrap_or_default();
            (["/kind", "/metadata/namespace", "/metadata/name"].map(name).join("/"), it)
        };
        documents(&command.await.success()).into_iter().map(named).collect()
    };
    let values = format!(
        "image.repository={},ingress.host=labs.example.com,config.namespaces={{default,labs}}",
        admin.image
    );
    let mut chart = objects(template(&["-n", "labyard-system", "--set", &values])).await;
    let mut plain = objects(admin.shell("kubectl kustomize site")).await;

    let settings = "/spec/template/metadata/annotations/labyard.dev~1settings";
    let (deployment, config) = ("Deployment/labyard-system/labyard", "ConfigMap/labyard-system/labyard");
    let rolls_on = plain[deployment].pointer(settings).unwrap();
    assert_eq!(rolls_on, &plain[config]["data"]["config.yaml"], "new settings must roll the pods");
    assert_eq!(plain.remove("ClusterRoleBinding//labyard-operator").unwrap()["subjects"], json!([]));
    plain.remove("Namespace//labyard-system").unwrap();
    for form in [&mut chart, &mut plain] {
        form.get_mut(deployment).unwrap().pointer_mut(settings).unwrap().take();
        let written = &mut form.get_mut(config).unwrap()["data"]["config.yaml"];
        *written = documents(text(written, "")).remove(0);
        for crd in form.values_mut().filter(|it| it["kind"] == "CustomResourceDefinition") {
            crd["metadata"]["annotations"].take();
        }
    }
    assert_eq!(Vec::from_iter(plain.keys()), Vec::from_iter(chart.keys()));
    for (name, object) in &chart {
        assert_eq!(&plain[name], object, "{name}");
    }
}

/// KubeVirt is only described here, by the object that its operator would keep.
async fn doctor_reads_kubevirt(admin: &Administrator) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "kubevirts.kubevirt.io"},
        "spec": {
            "group": "kubevirt.io", "scope": "Namespaced", "names": {"kind": "KubeVirt", "plural": "kubevirts"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let create = "kubectl create --validate=false -f-; kubectl wait --for=condition=Established crd --all";
    admin.shell(create).stdin(crd.to_string()).await.success();
    let ns = admin.cluster.namespace_named("labs").await;
    let kubevirt = json!({
        "apiVersion": "kubevirt.io/v1", "kind": "KubeVirt", "metadata": {"name": "kv"},
        "status": {"phase": "Deployed", "observedKubeVirtVersion": "v1.9.0"},
    });
    let node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"},
        "status": {"capacity": {"devices.kubevirt.io/kvm": "1k"}},
    });
    for (path, object) in
        [("/apis/kubevirt.io/v1/namespaces/labs/kubevirts", kubevirt), ("/api/v1/nodes", node)]
    {
        ns.kubectl(["create", "--raw", path, "-f-"]).stdin(object.to_string()).await.success();
    }
    let cilium =
        "kubectl -n kube-system create configmap cilium-config --from-literal=kube-proxy-replacement=true";
    admin.shell(cilium).await.success();
    let printed = ns.labyard(["doctor"]).await.stdout;
    admin.shell("kubectl -n kube-system delete configmap cilium-config").await.success();
    for finding in [
        "v1.9.0",
        "1 of 1 nodes have KVM",
        "no default storage class",
        "only 0 of 2 replicas",
        "-n kube-system rollout restart daemonset cilium",
    ] {
        assert!(printed.contains(finding), "no {finding} in:\n{printed}");
    }
}

#[tokio::test]
async fn the_tarball_works_with_the_checkout_out_of_reach() {
    let home = tempfile::tempdir().unwrap();
    let bash = |script: &str| shell(Command::new("bash"), home.path(), script).env("HOME", home.path());
    // The quickest compression, as these binaries are not optimised.
    bash(&block("Get the command", "sh")).env("GZIP", "-1").await.success();
    let used = bash(
        r#"(cd target/dist; sha256sum --check ./*.sha256)
        cd .local
        sha256sum --check --quiet share/labyard/SHA256SUMS
        . share/bash-completion/completions/labyard
        complete -p labyard
        bwrap --dev-bind / / --tmpfs "$CHECKOUT" sh -ec 'bin/kubectl-lab lab new demo; bin/labyard render -f demo'"#,
    );
    assert!(used.await.success().contains("kind: Lab\n"));
}

fn template(args: &[&str]) -> Command {
    let helm = Command::new(repository().join("scripts/tool.sh")).args(["helm", "template", "labyard"]);
    helm.args([repository().join("charts/labyard")]).args(args)
}

#[tokio::test]
async fn the_chart_refuses_bad_values_by_name() {
    template(&["-n", "elsewhere"]).await.fails_with("--namespace labyard-system");
    for (value, name) in [
        ("replica=3", "replica"),
        ("gateway.replicas=0", "replicas"),
        ("gateway.enable=true", "enable"),
        ("config.startDedline=1m", "startDedline"),
        ("config.machine.cpus=2", "cpus"),
        ("config.retention=30d", "retention"),
        ("image.repository=labyard:1", "repository"),
        ("ingress.host=https://labs.example.com", "host"),
        ("httpRoute.host=labs.example.com", "httpRoute.gateway"),
        ("previews.domain=example.net", "needs ingress.host or httpRoute.host"),
        ("ingress.host=a.example,previews.domain=*.example.net", "domain"),
        ("config.previews.domain=https://example.net", "domain"),
    ] {
        template(&["-n", "labyard-system", "--set", value]).await.fails_with(name);
    }
}

#[tokio::test]
async fn values_stay_text() {
    let values = ["-n", "labyard-system", "--set-json", r#"podAnnotations={"no": "on\nb: c"}"#];
    let more =
        ["--set-json", r#"config={"namespaces": ["no"], "links": {"publicUrl": "https://a.example"}}"#];
    let objects =
        documents(&template(&values).args(more).args(["--set", "ingress.host=b.example"]).await.success());
    let of_kind = |kind| objects.iter().find(|object| object["kind"] == kind).unwrap();
    assert_eq!(of_kind("Deployment")["spec"]["template"]["metadata"]["annotations"]["no"], "on\nb: c");
    let config: labyard_api::Config =
        serde_yaml::from_str(text(of_kind("ConfigMap"), "/data/config.yaml")).unwrap();
    assert_eq!(config.namespaces, ["no"]);
    assert_eq!(config.links.public_url.unwrap().as_str(), "https://a.example");
    assert_eq!(of_kind("Ingress")["spec"]["tls"][0]["hosts"][0], "b.example");
}

async fn chart_objects(values: &str) -> Vec<Value> {
    documents(&template(&["-n", "labyard-system", "--set", values]).await.success())
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("no {kind}"))
}

#[tokio::test]
async fn neither_form_fixes_a_user_or_lets_gitops_delete_the_key_and_the_grades() {
    let crds = labyard_api::crds().into_iter().map(|crd| format!("crds/{}", crd.spec.names.plural));
    let files = crds.chain(["install/namespace".into(), "install/operator".into()]);
    let plain: Vec<_> = files.flat_map(|file| documents(&read(&format!("manifests/{file}.yaml")))).collect();
    for (objects, count) in [(plain, 7), (chart_objects("replicas=2").await, 6)] {
        let pod = of_kind(&objects, "Deployment")["spec"]["template"].to_string();
        assert!(!pod.contains("runAsUser") && !pod.contains("runAsGroup"), "{pod}");
        let is_kept = |object: &&Value| {
            let annotations = &object["metadata"]["annotations"];
            annotations["argocd.argoproj.io/sync-options"] == "Prune=false,Delete=false"
                && annotations["kustomize.toolkit.fluxcd.io/prune"] == "disabled"
        };
        let kept: Vec<_> = objects.iter().filter(is_kept).map(|object| text(object, "/kind")).collect();
        assert_eq!(kept.len(), count, "{kept:?}");
        assert!(kept.iter().all(|kind| ["Namespace", "CustomResourceDefinition"].contains(kind)), "{kept:?}");
    }
}

#[tokio::test]
async fn both_ways_in_leave_room_for_long_requests() {
    let own = r"ingress.annotations.haproxy\.router\.openshift\.io/timeout=2h";
    let objects = chart_objects(&format!("ingress.host=a.example,{own}")).await;
    let annotations = &of_kind(&objects, "Ingress")["metadata"]["annotations"];
    let largest_copy = format!("{}m", labyard_protocol::limits::ARCHIVE_BYTES >> 20);
    assert_eq!(annotations["nginx.ingress.kubernetes.io/proxy-body-size"], largest_copy);
    assert_eq!(annotations["haproxy.router.openshift.io/timeout"], "2h");

    let objects = chart_objects("httpRoute.host=b.example,httpRoute.gateway=edge").await;
    let route = &of_kind(&objects, "HTTPRoute")["spec"];
    assert_eq!(
        route["parentRefs"],
        json!([{"name": "edge", "namespace": "labyard-system", "sectionName": "https"}])
    );
    let backend = json!({"name": labyard_api::names::OPERATOR, "port": labyard_api::names::GATEWAY_PORT});
    assert_eq!(route["rules"], json!([{"backendRefs": [backend], "timeouts": {"request": "0s"}}]));
    assert!(text(of_kind(&objects, "ConfigMap"), "/data/config.yaml").contains("https://b.example"));
}

#[tokio::test]
async fn a_domain_for_previews_reaches_the_gateway_by_either_way_in() {
    let ways_in = "ingress.host=a.example,httpRoute.host=a.example,httpRoute.gateway=edge";
    for own_deployment in [false, true] {
        let objects =
            chart_objects(&format!("{ways_in},previews.domain=p.example,gateway.enabled={own_deployment}"))
                .await;
        let config = labyard_api::Config::parse(text(of_kind(&objects, "ConfigMap"), "/data/config.yaml"));
        assert_eq!(config.unwrap().previews.domain.unwrap().as_str(), "p.example");

        let ingress = &of_kind(&objects, "Ingress")["spec"];
        assert_eq!(
            ingress["tls"][1],
            json!({"hosts": ["*.p.example"], "secretName": "labyard-previews-tls"})
        );
        assert_eq!(ingress["rules"][1], json!({"host": "*.p.example", "http": ingress["rules"][0]["http"]}));
        let route = &of_kind(&objects, "HTTPRoute")["spec"];
        assert_eq!(route["hostnames"], json!(["a.example", "*.p.example"]));
        assert_eq!(route["parentRefs"][1]["sectionName"], "previews");
    }
}
