#!/usr/bin/env bash
# Builds the fuzzer and runs each target. Usage: run.sh SECONDS [TARGET...]
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=$1
shift
(($#)) || set -- fuzz/seeds/*
work=${CARGO_TARGET_DIR:-target}/fuzz
for target in "${@##*/}"; do
  if [[ ! -d fuzz/seeds/$target ]]; then
    echo "There is no fuzz target $target. Choose among: $(cd fuzz/seeds && echo *)" >&2
    exit 1
  fi
done
if ! command -v "${CXX:-c++}" >/dev/null; then
  echo "libFuzzer is built with a C++ compiler. Install g++ or clang, and run this again." >&2
  exit 1
fi

RUSTC_WRAPPER=$PWD/fuzz/rustc.sh cargo build --locked --workspace --bin labyard-fuzz --features labyard-fuzz/libfuzzer \
  --target-dir "$work"

status=0
for target in "${@##*/}"; do
  mkdir -p "$work/corpus/$target"
  if LABYARD_FUZZ_TARGET=$target "$work/debug/labyard-fuzz" -max_total_time="$seconds" -max_len=2048 -timeout=20 \
    -rss_limit_mb=1024 -artifact_prefix="$work/$target-" "$work/corpus/$target" "fuzz/seeds/$target" 2>"$work/$target.log"; then
    echo "$target: $(tail -n 1 "$work/$target.log")"
  else
    grep -A 4 -E 'panicked|ERROR|Test unit written' "$work/$target.log" >&2 || true
    echo "$target: FAILED, see $work/$target.log. Mend the fault, and keep its input in fuzz/seeds/$target." >&2
    status=1
  fi
done
exit "$status"
