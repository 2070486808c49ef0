name: Full size
on:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:
permissions: { contents: read }
concurrency: full-size

jobs:
  full-size:
    # These tests run packages' code, so never on the runner that signs.
    if: vars.BOINCPACK_LARGE_RUNNER != '' && vars.BOINCPACK_LARGE_RUNNER != vars.BOINCPACK_RUNNER
    runs-on: ${{ vars.BOINCPACK_LARGE_RUNNER }}
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      - run: ci/full-size
