name: ci

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # check-docker runs the tests that are tagged docker.
        target: [test, check-docker]
    env:
      TESTBED_REQUIRE_APACHE_KAFKA: "1"
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        # The tests build the release from git history.
        with: {persist-credentials: false, fetch-depth: 0}
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - run: make "$TARGET"

  image:
    name: ${{ matrix.target }} image on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        target: [sluice, kerberos]
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: docker build --target "$TARGET" --build-arg VERSION="$GITHUB_SHA" --tag sluice .
      - run: docker run --rm --read-only --cap-drop ALL sluice version | grep "$GITHUB_SHA"

  cross:
    name: both platforms from one machine
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - run: docker buildx build --platform linux/amd64,linux/arm64 .
