#!/usr/bin/env bash
# Checks the dependencies' licences and sources (deny.toml), and that each one is used.
set -euo pipefail
cd "$(dirname "$0")/.."

status=0
scripts/tool.sh cargo-deny --locked check --hide-inclusion-graph licenses bans sources || status=1

declared=$(cargo metadata --locked --no-deps --format-version 1 |
  jq -r '.packages[] | (.manifest_path | rtrimstr("/Cargo.toml")) as $folder | .dependencies[] | "\(.rename // .name) \($folder)"')
while read -r name folder; do
  if ! grep -rqE --include='*.rs' "\\b${name//-/_}(::|!| as |;)" "$folder"; then
    echo "${folder##*/}/Cargo.toml: $name is never used; remove it" >&2
    status=1
  fi
done <<<"$declared"
exit "$status"
