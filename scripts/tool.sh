#!/usr/bin/env bash
# Runs a program that Debian lacks or has too old: from PATH, or else from conda-forge. Usage: tool.sh PROGRAM ARG...
set -euo pipefail

declare -A packages=([helm]=kubernetes-helm=4.2.0 [cargo-deny]=cargo-deny=0.19.0 [node]=nodejs=22.22.3)
program=$1
package=${packages[$program]:?no such program}
# Playwright needs Node.js 20, and Debian 12 and Ubuntu 24.04 have 18.
is_recent() { [[ $program != node || $(node --version) =~ ^v([2-9][0-9]|[0-9]{3})\. ]]; }
if command -v "$program" >/dev/null && is_recent; then
  exec "$@"
fi

root=${LABYARD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/labyard}/conda
prefix=$root/${package/=/-}
mkdir -p "$root"
if [[ ! -e $prefix/.complete ]]; then
  (
    flock 9
    [[ ! -e $prefix/.complete ]] || exit 0
    if ! command -v micromamba >/dev/null; then
      echo "$program is missing or too old, and micromamba would fetch it; \`scripts/setup.sh conda\` says how to get that" >&2
      exit 1
    fi
    rm -rf "$prefix"
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$prefix" "$package" >&2
    touch "$prefix/.complete"
  ) 9>"$root/lock"
fi
exec "$prefix/bin/$program" "${@:2}"
