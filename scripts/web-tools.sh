#!/usr/bin/env bash
# Installs what checks and tests the web pages into target/web-tools, unless it is there. Usage: web-tools.sh lint|test
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
tools=$root/target/web-tools

# once NAME COMMAND...: fills $tools/NAME by running the command there, again only when the command changes.
once() {
  local folder=$tools/$1 command=("${@:2}")
  [[ -f $folder/.installed && $(<"$folder/.installed") == "${command[*]}" ]] && return
  echo "Installing into $folder: ${command[*]:1}" >&2
  rm -rf "$folder"
  mkdir -p "$folder"
  (cd "$folder" && "${command[@]}")
  echo "${command[*]}" >"$folder/.installed"
}

need() {
  command -v "$1" >/dev/null && return
  echo "web-tools: $1 is missing; install $2" >&2
  exit 1
}

node_packages() {
  need npm Node.js
  npm install --prefix . --no-save --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel=error "$@" >&2
}

python_packages() {
  need python3 "Python 3.11 or later, with venv"
  python3 -m venv .
  bin/pip install --quiet --disable-pip-version-check --no-compile "$@"
}

case ${1:-} in
  lint)
    mapfile -t codemirror < <("$root/scripts/fetch-codemirror.sh" --packages)
    once lint node_packages @biomejs/biome@2.6.11 typescript@5.9.3 @xterm/xterm@6.0.0 @xterm/addon-fit@0.11.0 \
      @xterm/addon-search@0.16.0 @xterm/addon-unicode11@0.9.0 @xterm/addon-web-links@0.12.0 \
      "${codemirror[@]}" @codemirror/lint@6.9.8
    ;;
  test)
    once browser node_packages playwright-core@1.64.1 axe-core@4.14.1
    once terminal node_packages @xterm/headless@6.0.0 @xterm/addon-unicode11@0.9.0
    once python python_packages openapi-python-client==0.29.1 schemathesis==4.32.5
    # Open edX's own LTI code. It is under the AGPL, so it is only ever run, as a test's platform. It omits cryptography.
    once edx python_packages lti-consumer-xblock==11.4.4 cryptography==51.0.1 Django==5.2.20
    # `make test` puts this folder on PATH.
    node=$("$root/scripts/tool.sh" node --print process.execPath)
    mkdir -p "$tools/bin"
    ln -sf "$node" "$tools/bin/node"
    ;;
  *)
    echo "usage: web-tools.sh lint|test" >&2
    exit 1
    ;;
esac
