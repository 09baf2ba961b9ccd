#!/usr/bin/env bash
# Fetches xterm.js into crates/gateway/web/vendor, where the gateway's build embeds it. Does nothing if it is there.
# A new version also needs new URLs in crates/gateway/src/pages/mod.rs and new hashes in crates/gateway/web/learn.html.
set -euo pipefail

xterm=6.0.0
fit=0.11.0
sums="908e66e04af6c8dc6b00dd3b54de088e2e81e5ed866284fd6c2fb3c2d1c7a3f6  xterm-xterm-$xterm.tgz
26003b4517a132b64e4ff228fd88a5fda3fff5e606c76093f6dcff772e9ecec0  xterm-addon-fit-$fit.tgz"

vendor=$(cd "$(dirname "$0")/.." && pwd)/crates/gateway/web/vendor
if [[ -f $vendor/SHA256SUMS && $(<"$vendor/SHA256SUMS") == "$sums" ]]; then
  exit 0
fi
if ! command -v npm >/dev/null; then
  echo "fetch-xterm: npm is missing; install Node.js" >&2
  exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
npm pack --loglevel=error "@xterm/xterm@$xterm" "@xterm/addon-fit@$fit" >/dev/null
sha256sum --check --quiet <<<"$sums"
mkdir xterm fit
tar -xzf "xterm-xterm-$xterm.tgz" -C xterm --strip-components=1
tar -xzf "xterm-addon-fit-$fit.tgz" -C fit --strip-components=1

mkdir -p "$vendor"
cp xterm/lib/xterm.js xterm/css/xterm.css fit/lib/addon-fit.js "$vendor"
cat xterm/LICENSE fit/LICENSE >"$vendor/xterm-license.txt"
echo "$sums" >"$vendor/SHA256SUMS"
