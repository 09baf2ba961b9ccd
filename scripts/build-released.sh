#!/usr/bin/env bash
# Builds the released commit from Git's history, once, and prints the folder of its binaries.
# If LABYARD_RELEASED_BIN names such a folder already, it prints that and builds nothing.
set -euo pipefail

released=dff1783

if [[ -n ${LABYARD_RELEASED_BIN:-} ]]; then
  realpath -e "$LABYARD_RELEASED_BIN"
  exit
fi

cd "$(dirname "$0")/.."
folder=$(realpath -m "${CARGO_TARGET_DIR:-target}/released/$released")
if [[ ! -d $folder/bin ]]; then
  if ! git cat-file -e "$released^{commit}" 2>/dev/null; then
    echo "This clone lacks the released commit $released. Run \`git fetch --unshallow\`, or set LABYARD_RELEASED_BIN." >&2
    exit 1
  fi
  mkdir -p "$folder/build/bin"
  git archive "$released" | tar -x -C "$folder/build"
  (cd "$folder/build" && cargo build --locked --workspace --bins --target-dir target >&2)
  cp "$folder"/build/target/debug/labyard{,-operator,-agent} "$folder/build/bin"
  # Moved last, so that an interrupted build is never taken for a whole one.
  mv "$folder/build/bin" "$folder/bin"
  rm -rf "$folder/build"
fi
echo "$folder/bin"
