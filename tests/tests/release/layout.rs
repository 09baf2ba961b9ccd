//! The crates depend on each other in one direction only.

use std::collections::{BTreeMap, BTreeSet};

use labyard_tests::{Command, repository, text};

use crate::items;

/// A crate may use only those that come before it.
const ORDER: [&str; 16] = [
    "labyard-api",
    "labyard-protocol",
    "labyard-cloud-init",
    "labyard-machine",
    "labyard-content",
    "labyard-roster",
    "labyard-lti",
    "labyard-client",
    "labyard-image",
    "labyard-agent",
    "labyard-gateway",
    "labyard-local",
    "labyard-operator",
    COMMAND,
    "labyard-tests",
    "labyard-fuzz",
];
const COMMAND: &str = "labyard";
/// The command reaches these over the network, and links neither, not even through another crate.
const SERVERS: [&str; 2] = ["labyard-gateway", "labyard-operator"];

/// Each crate, with the crates of the workspace that it depends on directly.
type Graph<'a> = BTreeMap<&'a str, Vec<&'a str>>;

fn violations(graph: &Graph) -> Vec<String> {
    let position = |name: &str| ORDER.iter().position(|listed| *listed == name);
    let mut found = Vec::new();
    for (user, used) in graph {
        if position(user).is_none() {
            found.push(format!("{user} has no place in ORDER"));
            continue;
        }
        let later = used.iter().filter(|used| position(used) >= position(user));
        found.extend(later.map(|used| format!("{user} uses {used}, which comes after it")));
    }
    let (mut linked, mut pending) = (BTreeSet::new(), vec![COMMAND]);
    while let Some(user) = pending.pop() {
        pending.extend(graph.get(user).into_iter().flatten().filter(|used| linked.insert(**used)));
    }
    let servers = SERVERS.iter().filter(|server| linked.contains(*server));
    found.extend(servers.map(|server| format!("the command links {server}")));
    found
}

#[tokio::test]
async fn a_crate_uses_only_those_before_it_and_the_command_links_no_server() {
    let metadata = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let metadata = Command::new(env!("CARGO")).args(metadata).current_dir(repository()).await.json();
    let mut graph = Graph::new();
    for package in items(&metadata["packages"]) {
        let ours = items(&package["dependencies"]).filter(|dependency| dependency["path"].is_string());
        graph.insert(text(package, "/name"), ours.map(|dependency| text(dependency, "/name")).collect());
    }
    assert!(graph[COMMAND].contains(&"labyard-api"), "{graph:?}");

    assert_eq!(violations(&graph), [""; 0]);
}

#[test]
fn each_kind_of_violation_is_found() {
    let graph = Graph::from([
        (COMMAND, vec!["labyard-local"]),
        ("labyard-api", vec!["labyard-client"]),
        ("labyard-local", vec!["labyard-gateway"]),
        ("labyard-new", vec![]),
    ]);
    let expected = [
        "labyard-api uses labyard-client, which comes after it",
        "labyard-new has no place in ORDER",
        "the command links labyard-gateway",
    ];
    assert_eq!(violations(&graph), expected);
}
