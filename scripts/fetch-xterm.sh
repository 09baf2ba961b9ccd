#!/usr/bin/env bash
# Fetches xterm.js and its add-ons, and then CodeMirror, into crates/gateway/web/vendor, where the gateway's build embeds
# them. Does nothing if they are there.
# A new version also needs new URLs in crates/gateway/src/pages/mod.rs and new hashes in the pages' HTML.
set -euo pipefail

packages=(xterm@6.0.0 addon-fit@0.11.0 addon-search@0.16.0 addon-unicode11@0.9.0 addon-web-links@0.12.0)
sums="908e66e04af6c8dc6b00dd3b54de088e2e81e5ed866284fd6c2fb3c2d1c7a3f6  xterm-xterm-6.0.0.tgz
26003b4517a132b64e4ff228fd88a5fda3fff5e606c76093f6dcff772e9ecec0  xterm-addon-fit-0.11.0.tgz
e9d0795c72f4de749ed996ad7868f0738b44f37cee1e483be81977cefd7f4f81  xterm-addon-search-0.16.0.tgz
b665667792f916873fe946ba98cc98a1a742af08e163fb66e1c0809c120ca42e  xterm-addon-unicode11-0.9.0.tgz
bf463cfff1af4bb1903509830c62ed06bcd0589039f15ea5fba71d7bae5a86da  xterm-addon-web-links-0.12.0.tgz"

root=$(cd "$(dirname "$0")/.." && pwd)
vendor=$root/crates/gateway/web/vendor

if [[ ! -f $vendor/SHA256SUMS || $(<"$vendor/SHA256SUMS") != "$sums" ]]; then
  if ! command -v npm >/dev/null; then
    echo "fetch-xterm: npm is missing; install Node.js" >&2
    exit 1
  fi
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  npm pack --loglevel=error "${packages[@]/#/@xterm/}" >/dev/null
  sha256sum --check --quiet <<<"$sums"

  mkdir -p "$vendor"
  for package in "${packages[@]}"; do
    name=${package%@*}
    mkdir "$name"
    tar -xzf "xterm-${package/@/-}.tgz" -C "$name" --strip-components=1
    cp "$name/lib/$name.js" "$vendor"
  done
  cp xterm/css/xterm.css "$vendor"
  cat xterm/LICENSE addon-*/LICENSE >"$vendor/xterm-license.txt"
  echo "$sums" >"$vendor/SHA256SUMS"
fi

"$root/scripts/fetch-codemirror.sh"
