name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      image: debian:12
      # The tests of lost nodes need orphans to be reaped, and others make network namespaces.
      options: --init --privileged --shm-size 1g
    env:
      CCACHE_DIR: /tmp/ccache
      PLUMB_WERROR: "ON"
    steps:
      # Without git, the checkout has no history for the test of FetchContent.
      - name: Install git
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends ca-certificates git
          git config --global --add safe.directory '*'
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/cache@v4
        with:
          path: /tmp/ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      - run: ci/test
