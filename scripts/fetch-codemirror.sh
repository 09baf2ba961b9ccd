#!/usr/bin/env bash
# Bundles what crates/gateway/web/codemirror.d.ts names into web/vendor, where the gateway's build embeds it.
# Does nothing if it is there. With --packages, it only lists the packages, for the type checker.
set -euo pipefail

# Nothing but these is fetched, so every dependency must be listed. esbuild is the bundler, and is not embedded.
pins="40b9657b137284426bcd829cdee7dc78a748337de997a12b10b5c725f67aa0d0 @codemirror/autocomplete@6.20.4
0855ce82cd6ee087588705c11bded0d63ee205d23c9cd85167d4c3d1c953cc49 @codemirror/commands@6.11.2
cf896487f9b2bc9fb0ca6331b84c3a20c7a12687f52ae41777d24ef719e1bcc3 @codemirror/lang-json@6.0.2
df840d294a16bf67d1e4fca9122267bc13c1ddb58baf82a5c41311d65b2681ad @codemirror/lang-yaml@6.1.4
e711ec28da046f6c163e777c5466d8ac805ee9ef5f51c511e8729c6789be7f83 @codemirror/language@6.13.1
ca845d375f3fb240ca6adc737fe77f30b19ef208e4fcf93d0e25cc492d8ca125 @codemirror/legacy-modes@6.5.5
c11a2d5b9005e33f018db946bfe16d54c829ae08d1547d7af831e8990c7c55da @codemirror/search@6.7.3
91d75acc955ceeaf86af9396c11cda7694fe6222aac8427fa033d89eff5ac839 @codemirror/state@6.7.6
b4888c5ab40350e7a1747d765948a8fa45cfd127c479dd4cdef8097046efe14a @codemirror/streamparser@6.0.0
7f7a4005433cc295d22912775b0b39004d2f09e808f3434710735be7cf57c4e0 @codemirror/view@6.44.5
86538f2eddc95599553ee04b6d61eb757a144d35f97a981c945e71ba02befe2f @lezer/common@1.5.7
e349eec1ff4382439c1e6286ae937e0203a8349c5192e2e133863391775ac7ff @lezer/highlight@1.2.5
af9487c7c44816fc40e6c4b586c2cb1404f06fac4c71bedd07b5031675782fc1 @lezer/json@1.0.3
9be3b175622c32d1c253317cfd37eface2e3d4e8f221e93b9c2d01a7c9fcd8cd @lezer/lr@1.4.14
8c9a177d8883bfdd198cd72e5d91ead08063f34759046b8712c8cb39489b019d @lezer/yaml@1.1.0
5d12b770b64d46632c84fcd18e1d4c09f195ed0f5dbc71f94a41f0af333eaeae @marijn/find-cluster-break@1.0.4
c59436edbd61bcaab34295680480237f3db39971d5f48aab388bed95a809a6fe codemirror-lang-hcl@0.2.0
3542299c0278fdc26aceb2b13d31bffbcb89d7367706bbc457130e3fd103c03e crelt@1.0.7
c4a44844213a141da55c51a2f81d701acdb9944465328b4a2a6b9626c6d9fc39 style-mod@4.1.5
05d21484026d1f2dd842c843181e391e66d60f1d5dff292d562c3f40302dab36 w3c-keyname@2.2.8
61594de12ce998652be2aa0ab72dda54bfa49407fb37ee3464468a2aac306baa esbuild-wasm@0.28.2"

if [[ ${1:-} == --packages ]]; then
  cut -d ' ' -f 2 <<<"$pins" | grep -v '^esbuild'
  exit 0
fi

web=$(cd "$(dirname "$0")/.." && pwd)/crates/gateway/web
stamp=$(cat "$0" "$web/codemirror.d.ts" | sha256sum)
if [[ -f $web/vendor/codemirror.stamp && $(<"$web/vendor/codemirror.stamp") == "$stamp" ]]; then
  exit 0
fi
if ! command -v npm >/dev/null; then
  echo "fetch-codemirror: npm is missing; install Node.js" >&2
  exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cut -d ' ' -f 2 <<<"$pins" | xargs npm pack --loglevel=error >/dev/null
while read -r sum package; do
  archive=${package#@}
  archive=${archive//[\/@]/-}.tgz
  folder=node_modules/${package%@*}
  sha256sum --check --quiet <<<"$sum  $archive"
  mkdir -p "$folder"
  tar -xzf "$archive" -C "$folder" --strip-components=1
  [[ $package == esbuild* ]] || printf '%s\n\n%s\n\n' "$package" "$(cat "$folder"/LICENSE*)" >>codemirror-license.txt
done <<<"$pins"

cp "$web/codemirror.d.ts" entry.js
node node_modules/esbuild-wasm/bin/esbuild entry.js --bundle --minify --format=esm --log-level=warning \
  --banner:js='/* The licences of this code are in codemirror-license.txt. */' --outfile=codemirror.js
mkdir -p "$web/vendor"
cp codemirror.js codemirror-license.txt "$web/vendor"
echo "$stamp" >"$web/vendor/codemirror.stamp"
