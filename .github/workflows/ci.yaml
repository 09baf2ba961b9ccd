# Not yet run on GitHub. The script is the one that runs everywhere else.
name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true
jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The offline guest is built from Debian's packages, and the sandbox needs user namespaces.
    container:
      image: rust:1.95-trixie
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: |
          git config --global --add safe.directory "$PWD"
          rustup component add clippy rustfmt
      - run: .ci/run
      - name: Known vulnerabilities
        run: scripts/tool.sh cargo-deny --locked check advisories
