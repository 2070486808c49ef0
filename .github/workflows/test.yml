name: Test
on: workflow_call
permissions: { contents: read }

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      - run: ci/make-room
      - name: Allow the namespaces in which jobs are tried
        if: runner.environment == 'github-hosted'
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            ~/.cache/boincpack
            target
          key: test-${{ hashFiles('Cargo.lock', 'recipes/*/recipe.lock') }}
      - run: ci/test
