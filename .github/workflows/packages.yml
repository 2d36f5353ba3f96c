name: Packages

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    container:
      image: debian:12
      # The tarball is tried in a root of its own.
      options: --init --privileged --shm-size 1g
    steps:
      - name: Install git
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends ca-certificates git
          git config --global --add safe.directory '*'
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: ci/package
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: build/packages

  windows:
    needs: build
    runs-on: windows-latest
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: packages
      - name: Install the wheel, and run the suite
        run: |
          pip install packages/*-win_amd64.whl --requirement conformance/scenarios/serving/requirements.txt
          plumb conform
          plumb run hf:HuggingFaceTB/SmolLM2-135M-Instruct "The capital of France is" -n 8 --nodes 2 | grep Paris
      # Those that need Linux's program beside it are skips, and the runner has no GPU.
      - name: Run the scenarios
        working-directory: conformance/scenarios/windows
        run: |
          PLUMB_WINDOWS=$(python -c 'import plumbline; print(plumbline.__path__[0])')/bin/plumb.exe \
            python -m unittest --verbose clusters downloads engines serving.Serving
