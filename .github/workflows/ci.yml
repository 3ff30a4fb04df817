name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

jobs:
  pinned:
    runs-on: ubuntu-latest
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
          cache: npm
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: ~/.cache/convoy-test-tools
          key: test-tools-${{ runner.os }}-${{ hashFiles('scripts/install-test-tools.sh') }}
      # The tests of several hosts make user namespaces.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run
      - run: npm run test:long
        if: github.event_name == 'schedule'

  # A failure here may be bd's, so it warns and does not hold up a merge.
  newest-bd:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    continue-on-error: true
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
          cache: npm
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - uses: mamba-org/setup-micromamba@v2
      - run: npm ci && scripts/install-test-tools.sh
      - run: npm install --global @beads/bd@latest && bd --version
      - run: CONVOY_TEST_BD="$(command -v bd)" npx vitest run
