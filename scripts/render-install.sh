#!/usr/bin/env bash
# Writes the plain manifests from the chart. Usage: render-install.sh [FOLDER]
set -euo pipefail

out=$(realpath "${1:-$(dirname "$0")/../manifests}")
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -RL charts/labyard "$work/chart"

# render NAME OPTION...: leaves the templates' output in $work/NAME.
render() {
  scripts/tool.sh helm template labyard "$work/chart" --namespace labyard-system --output-dir "$work" "${@:2}" >/dev/null
  mv "$work/labyard/templates" "$work/$1"
}

# write PATH: saves Helm's output, from stdin.
write() {
  mkdir -p "$(dirname "$out/$1")"
  {
    echo "# Generated from charts/labyard by \`make manifests\`."
    sed -e 1d -e '/^# Source: /d' -e '/^$/d'
  } >"$out/$1"
}

render default
# Kustomize has its own source for these two.
rm "$work"/default/{config,crds}.yaml
for file in "$work"/default/*.yaml; do
  write "install/${file##*/}" <"$file"
done

# The placeholders are no valid names, so that one which a user forgets to replace is refused.
render optional --skip-schema-validation --set 'ingress.host=YOUR-HOST,config.namespaces={YOUR-NAMESPACE}' \
  --set httpRoute.host=YOUR-HOST,httpRoute.gateway=YOUR-GATEWAY
write components/httproute/httproute.yaml <"$work/optional/httproute.yaml"
write components/ingress/ingress.yaml <"$work/optional/ingress.yaml"
{ cat "$work"/optional/*.yaml && echo ---; } | awk '
  /^---$/ { if (object ~ /\n  namespace: "YOUR-NAMESPACE"\n/) printf "%s", object; object = "" }
  { object = object $0 "\n" }' | write namespace/access.yaml
