//! A Ready guest reaches neither the API server nor the operator. Only this cluster's own addresses are dialled.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use labyard_api::names::{CONFIG_KEY, OPERATOR, SYSTEM_NAMESPACE};
use labyard_tests::{condition, text};
use serde_json::Value;

use crate::journey::{Journey, SESSION, items};

/// Takes a timeout and addresses, and prints each address that it reaches. It also dials a listener of its own and
/// prints `control`, which shows that it can tell. cloud-init needs Python, so every guest has it.
const DIAL: &str = r#"
import socket, sys
from concurrent.futures import ThreadPoolExecutor

def reaches(address):
    host, port = address.rsplit(":", 1)
    try:
        connection = socket.create_connection((host.strip("[]"), int(port)), float(sys.argv[1]))
    except OSError:
        return False
    # Some networks accept a connection and close it at once. A server greets, or waits for a request.
    try:
        return connection.recv(1) != b""
    except socket.timeout:
        return True
    except OSError:
        return False

listener = socket.create_server(("127.0.0.1", 0))
addresses = ["%s:%d" % listener.getsockname()] + sys.argv[2:]
outcomes = ThreadPoolExecutor(len(addresses)).map(reaches, addresses)
for name, is_reached in zip(["control"] + sys.argv[2:], outcomes):
    if is_reached:
        print(name)
"#;

pub async fn isolation(journey: &Journey) {
    let session = journey.session().await;
    let isolated = condition(&session, "Isolated");
    assert_eq!(isolated["status"], "True", "{isolated}");

    let addresses: Vec<_> = addresses(journey).await.iter().map(SocketAddr::to_string).collect();
    say!("Dialling {} from the guest", addresses.join(", "));
    let seconds = (journey.settings.timeout / 24).as_secs_f64().to_string();
    let mut dial = vec!["exec", SESSION, "--", "python3", "-c", DIAL, &seconds];
    dial.extend(addresses.iter().map(String::as_str));
    let reached = journey.labyard(&dial).await.success();
    assert_eq!(reached, "control\n", "the guest must reach its own listener and nothing else");
}

/// The API server's and the operator's addresses, as a guest knows them.
async fn addresses(journey: &Journey) -> Vec<SocketAddr> {
    let mut addresses = service_addresses(journey, SYSTEM_NAMESPACE, OPERATOR).await;
    if !journey.is_one_machine {
        addresses.extend(service_addresses(journey, "default", "kubernetes").await);
        return addresses;
    }

    // Nothing serves the Service `kubernetes` here: the API server listens only where the kubeconfig says.
    addresses.push(journey.config.cluster_url.authority().unwrap().as_str().parse().unwrap());
    // A QEMU guest knows the cluster's 127.a.b.c under another first number, which the operator advertises.
    let config =
        journey.get_in(SYSTEM_NAMESPACE, "ConfigMap", OPERATOR).await.expect("the operator's settings");
    let config: Value = serde_yaml::from_str(text(&config["data"][CONFIG_KEY], "")).unwrap();
    if let Some(advertised) = config["advertiseAddress"].as_str() {
        let [first, ..] = advertised.parse::<Ipv4Addr>().unwrap().octets();
        for address in &mut addresses {
            if let IpAddr::V4(ip) = address.ip() {
                let [_, a, b, c] = ip.octets();
                address.set_ip([first, a, b, c].into());
            }
        }
    }
    addresses
}

/// Every port of a Service, on its own addresses and on those of its endpoints.
async fn service_addresses(journey: &Journey, namespace: &str, name: &str) -> Vec<SocketAddr> {
    let service = journey.get_in(namespace, "Service", name).await;
    let service = service.unwrap_or_else(|| panic!("there is no Service {namespace}/{name}"));
    let mut addresses = combine(&service["spec"]["clusterIPs"], &service["spec"]["ports"]);
    let selector = format!("kubernetes.io/service-name={name}");
    for slice in journey.list_in(namespace, "EndpointSlice", &selector).await {
        for endpoint in items(&slice["endpoints"]) {
            addresses.extend(combine(&endpoint["addresses"], &slice["ports"]));
        }
    }
    assert!(!addresses.is_empty(), "the Service {namespace}/{name} has no address");
    addresses
}

fn combine(ips: &Value, ports: &Value) -> Vec<SocketAddr> {
    let address = |ip: &Value, port: &Value| {
        SocketAddr::new(text(ip, "").parse().unwrap(), port["port"].as_u64().unwrap().try_into().unwrap())
    };
    items(ips).iter().flat_map(|ip| items(ports).iter().map(move |port| address(ip, port))).collect()
}
