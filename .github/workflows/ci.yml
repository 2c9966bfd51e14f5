name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # The tests of attaching, of namespaces and of other users need root and its capabilities.
    container:
      image: debian:12
      options: --privileged --init
    steps:
      - run: apt-get update -qq && apt-get install -y -qq git curl ca-certificates make gcc python3 python3-venv
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      # Debian's own Go, Rust and Node are too old.
      - uses: actions/setup-go@v5
        with: {go-version: stable, cache: false}
      - uses: actions/setup-node@v4
        with: {node-version: 22}
      - uses: dtolnay/rust-toolchain@stable
        with: {components: "clippy, rustfmt"}
      - uses: mamba-org/setup-micromamba@v2
        with: {micromamba-binary-path: /usr/local/bin/micromamba, init-shell: none}
      - run: .ci/run

  # What `make test-aarch64` runs under emulation, on a processor that really reorders.
  arm:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 20
    container:
      image: debian:12
      options: --privileged --init
    env: {CI: "true"}
    steps:
      - run: >-
          apt-get update -qq && apt-get install -y -qq git curl ca-certificates make gcc g++ python3 python3-venv
          libcmocka-dev libjemalloc2 libmimalloc2.0 libtcmalloc-minimal4 sqlite3 strace
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with: {micromamba-binary-path: /usr/local/bin/micromamba, init-shell: none}
      - run: tools/install-packages build && tools/install-pythons linux-aarch64 3.10 3.11 3.12 3.13 3.14 3.14t
      - run: tools/install-venv ~/.cache/heaptide/libraries/current ~/.cache/heaptide/pythons/3.13/bin/python tools/requirements-aarch64.txt
      - run: cmake -S . -B build -DHEAPTIDE_TESTS=ON && cmake --build build --parallel
      - run: ~/.cache/heaptide/libraries/current/bin/python -m pytest @tests/aarch64/4k.txt @tests/aarch64/16k.txt

  wheel:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      # With it, the x86-64 wheel is built for glibc 2.28.
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - run: make wheel
      - uses: actions/upload-artifact@v4
        with: {name: dist, path: dist/, if-no-files-found: error}
