#!/usr/bin/env bash
# Checks the alert rules, runs their unit tests and parses the dashboard's queries, all with promtool.
set -euo pipefail
cd "$(dirname "$0")/.."

unpacked=$PWD/target/prometheus
PATH=$PATH:$unpacked/usr/bin
if ! command -v promtool >/dev/null; then
  # Unpacked, because installing the package would start a server. Newer Debian has promtool by itself.
  mkdir -p "$unpacked"
  (cd "$unpacked" && { apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus; } &&
    dpkg-deb --extract ./*.deb .) || {
    echo "promtool is missing; install Prometheus" >&2
    exit 1
  }
fi

cd monitoring
promtool check rules alerts.yaml
promtool test rules alerts.test.yaml
promtool check rules <(jq '{groups: [{name: "dashboard", rules:
  [.panels[].targets[].expr] | to_entries | map({record: "query\(.key)", expr: .value})}]}' dashboard.json)
