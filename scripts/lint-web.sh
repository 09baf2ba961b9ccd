#!/usr/bin/env bash
# Checks the types, style and format of the web pages and their tests. With --write, mends what it can.
set -euo pipefail

cd "$(dirname "$0")/.."
scripts/web-tools.sh lint
bin=target/web-tools/lint/node_modules/.bin
"$bin/biome" check --error-on-warnings "$@"
"$bin/tsc" --project crates/gateway/web
