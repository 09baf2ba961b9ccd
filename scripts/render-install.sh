#!/usr/bin/env bash
# Writes the plain manifests from the chart with its default values. Usage: render-install.sh [FOLDER]
set -euo pipefail

out=$(realpath "${1:-$(dirname "$0")/../manifests/install}")
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cp -RL charts/labyard "$work/chart"
scripts/tool.sh helm template labyard "$work/chart" --namespace labyard-system --output-dir "$work" >/dev/null
# Kustomize has its own source for these two.
rm "$work"/labyard/templates/{config,crds}.yaml
for file in "$work"/labyard/templates/*.yaml; do
  {
    echo "# Generated from charts/labyard by \`make manifests\`."
    sed -e 1d -e '/^# Source: /d' -e '/^$/d' "$file"
  } >"$out/${file##*/}"
done
