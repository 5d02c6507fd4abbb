name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade tier builds earlier releases from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/micromamba
          init-shell: none
      - name: Load the module that the cluster tier needs
        run: sudo modprobe br_netfilter
      # The tests take their tools and a kernel from Debian 12, and make namespaces and control groups as root.
      # The two plain volumes are for containerd and buildah, whose overlays cannot lie on the container's own.
      - name: Run .ci/run
        run: |
          docker run --rm --init --privileged --volume /tmp --volume /root/.cache \
            --volume "$RUNNER_TEMP/micromamba:/usr/local/bin/micromamba:ro" \
            --volume "$PWD:/neardns" --workdir /neardns node:20-bookworm \
            sh -c 'git config --global --add safe.directory "*" && .ci/run'
