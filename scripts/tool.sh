#!/usr/bin/env bash
# Runs a program that Debian does not package: from PATH, or else from conda-forge. Usage: tool.sh PROGRAM ARG...
set -euo pipefail

declare -A packages=([helm]=kubernetes-helm=4.2.0 [cargo-deny]=cargo-deny=0.19.0)
program=$1
package=${packages[$program]:?no such program}
if command -v "$program" >/dev/null; then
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
      echo "$program is not installed; put it on PATH, or micromamba so that it can be fetched" >&2
      exit 1
    fi
    rm -rf "$prefix"
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$prefix" "$package" >&2
    touch "$prefix/.complete"
  ) 9>"$root/lock"
fi
exec "$prefix/bin/$program" "${@:2}"
