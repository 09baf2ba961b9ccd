#!/usr/bin/env bash
# Cargo's RUSTC_WRAPPER for `make fuzz`. It adds libFuzzer's coverage counters to Labyard's crates and to the parsers
# beneath them. Counters in hashes and compression would only slow the search.
set -euo pipefail

case ${CARGO_CRATE_NAME:-} in
  labyard_* | calamine | csv | csv_core | quick_xml | tar)
    set -- "$@" --cfg fuzzing -C passes=sancov-module -C llvm-args=-sanitizer-coverage-level=4 \
      -C llvm-args=-sanitizer-coverage-inline-8bit-counters -C llvm-args=-sanitizer-coverage-pc-table \
      -C llvm-args=-sanitizer-coverage-trace-compares
    ;;
esac
exec "$@"
