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
      # The system tests mount file systems and create namespaces.
      options: --privileged
    steps:
      - run: apt-get update && apt-get install -y build-essential ca-certificates git
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - run: git config --global --add safe.directory '*'
      - run: bash .ci/run
