//! The gateway as a Deployment of its own.

use labyard_api::{Step, names};
use labyard_protocol::Check;
use labyard_tests::{Command, Namespace, text};
use serde_json::{Value, json};

use super::{Administrator, chart_objects};
use crate::pod::{Image, Pod};
use crate::{fields, items};

const OWN: &str = "labyard-gateway";

async fn may(admin: &Administrator, request: &str) -> bool {
    let ask = format!("kubectl auth can-i --as system:serviceaccount:labyard-system:{OWN} {request}");
    admin.shell(&ask).await.stdout.trim() == "yes"
}

/// Makes each kind of call that the gateway makes to the API server, beside a running operator.
pub async fn serves_with_its_own_account(admin: &Administrator, image: &Image, ns: &Namespace) {
    admin.follow("Give the gateway its own Deployment").await;
    let pod = Pod::start_gateway(&admin.cluster, image).await;
    let bearer = format!("Authorization: Bearer {}", ns.token("labyard-backend").await);
    let call = async |method: &str, path: &str, body: Value| {
        let url = format!("http://{}:{}/v1/namespaces/{}/{path}", pod.ip, names::GATEWAY_PORT, ns.name);
        let curl = Command::new("curl").args(["-sS", "--fail-with-body", "--noproxy", "*", "-H", &bearer]);
        let body = (!body.is_null()).then(|| ["--json".to_owned(), body.to_string()]);
        curl.args(["-X", method, &url]).args(body.into_iter().flatten()).await.success()
    };

    let started = call("POST", "sessions?wait=60", json!({"lab": "intro", "user": "erin"})).await;
    let name = text(&serde_json::from_str(&started).unwrap(), "/name").to_owned();
    for (method, path) in [
        ("POST", "/steps/1/check"),
        ("POST", "/steps/1/check"),
        ("GET", "/history"),
        ("GET", "/lab"),
        ("POST", "/link"),
        ("DELETE", "/link"),
    ] {
        call(method, &format!("sessions/{name}{path}"), Value::Null).await;
    }
    assert_eq!(ns.get("LabSession", &name).await.unwrap()["status"]["steps"][0]["passed"], true);
    for user in ["frank", "erin"] {
        let class = json!({"lab": "intro", "members": [{"user": user}], "startsAt": "2100-01-01T00:00:00Z"});
        call("PUT", "classes/later", class).await;
    }
    call("GET", "classes/later/grades", Value::Null).await;
    call("POST", "erase", json!({"user": "erin"})).await;
    ns.gone("LabSession", &name).await;

    // A simulated guest has no launcher pod whose console could be read.
    assert!(may(admin, "-n labs list pods").await && may(admin, "-n labs get pods --subresource=log").await);

    for port in [names::DOWNLOAD_PORT, names::CANARY_PORT, names::CONTROL_PORT] {
        assert!(std::net::TcpStream::connect((&*pod.ip, port)).is_err(), "it listens on {port}");
    }
    for request in
        ["update leases/labyard", "create secrets", "delete networkpolicies", "patch virtualmachines"]
    {
        assert!(!may(admin, &format!("-n labyard-system {request}")).await, "{request}");
    }
    let folder = admin.folder.path();
    let report = ns.labyard(["report"]).current_dir(folder).await.success();
    let bundle = Command::new("tar").args(["-xzOf", report.trim()]).current_dir(folder).await.success();
    // No controller keeps a Deployment's status here, so doctor finds the permissions and no replica.
    assert!(bundle.contains("--gateway-only") && bundle.contains("0 of 2 replicas"), "{bundle}");
    pod.stop().await;
}

pub async fn is_confined_and_can_be_turned_off(admin: &Administrator, image: &Image, ns: &Namespace) {
    assert!(!may(admin, "-n kube-system get secrets").await);
    assert!(!may(admin, "-n labyard-system list secrets").await);
    let pod = Pod::start_gateway(&admin.cluster, image).await;
    let url = format!("http://{}:{}", pod.ip, names::GATEWAY_PORT);
    ns.labyard(["check", "alice", "1", "--dry-run", "--gateway", &url]).await.success();
    pod.stop().await;

    let off =
        "helm upgrade labyard charts/labyard -n labyard-system --reuse-values --set gateway.enabled=false >&2
        kubectl -n labyard-system get service labyard '-o=jsonpath={..targetPort}'";
    assert_eq!(admin.shell(off).await.success(), "7470 7471 7472 7474");
    assert!(!may(admin, "-n labs get secrets").await);
}

fn named<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    objects.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name).unwrap()
}

fn selects(selector: &Value, pod: &Value) -> bool {
    let labels = &pod["metadata"]["labels"];
    let holds = |rule: &Value| {
        assert_eq!(rule["operator"], "NotIn");
        items(&rule["values"]).all(|value| labels[text(rule, "/key")] != *value)
    };
    fields(&selector["matchLabels"]).all(|(key, value)| labels[key] == *value)
        && items(&selector["matchExpressions"]).all(holds)
}

#[tokio::test]
async fn each_port_and_each_budget_has_one_kind_of_pod_and_the_operators_deployment_keeps_its_selector() {
    let (off, on) =
        tokio::join!(chart_objects("replicas=2"), chart_objects("gateway.enabled=true,gateway.replicas=3"));
    assert!(!json!(off).to_string().contains(OWN));
    let deployments = [names::OPERATOR, OWN].map(|name| &named(&on, "Deployment", name)["spec"]);
    assert_eq!(deployments.map(|spec| &spec["replicas"]), [2, 3]);
    assert_eq!(deployments[0]["selector"], json!({"matchLabels": {names::APP_LABEL: names::OPERATOR}}));
    let pods = deployments.map(|spec| &spec["template"]);
    // Guests admit this label.
    assert_eq!(pods.map(|pod| &pod["metadata"]["labels"][names::APP_LABEL]), [names::OPERATOR; 2]);

    for (name, wanted) in [(names::OPERATOR, [true, false]), (OWN, [false, true])] {
        let selector = &named(&on, "PodDisruptionBudget", name)["spec"]["selector"];
        assert_eq!(pods.map(|pod| selects(selector, pod)), wanted, "{name}");
    }
    let service = &named(&on, "Service", names::OPERATOR)["spec"];
    assert_eq!(items(&service["ports"]).count(), 4);
    for port in items(&service["ports"]) {
        let target = json!({"name": port["targetPort"], "containerPort": port["port"]});
        let leads_to = |pod: &Value| {
            selects(&json!({"matchLabels": service["selector"]}), pod)
                && items(&pod["spec"]["containers"][0]["ports"]).any(|port| *port == target)
        };
        let is_gateway = port["port"] == names::GATEWAY_PORT;
        assert_eq!(pods.map(leads_to), [!is_gateway, is_gateway], "{port}");
    }
}

#[tokio::test]
async fn a_stopping_pod_has_time_for_the_longest_check_and_its_grade() {
    for time_scale in [1, 10] {
        let objects = chart_objects(&format!("gateway.enabled=true,config.timeScale={time_scale}")).await;
        let timeout_seconds = Step::MAX_TIMEOUT_SECONDS * u64::from(time_scale);
        let check = Check { timeout_seconds, time_scale, script: String::new() };
        let longest = (check.queue_time() + check.timeout() + check.grace()).as_secs();
        for name in [names::OPERATOR, OWN] {
            let pod = &named(&objects, "Deployment", name)["spec"]["template"]["spec"];
            let pause = pod["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"].as_u64().unwrap();
            assert!(pod["terminationGracePeriodSeconds"].as_u64().unwrap() > pause + longest + 30);
        }
    }
}
