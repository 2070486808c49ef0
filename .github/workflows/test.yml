name: Test
on: workflow_call
permissions: { contents: read }

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, script: ci/test }
          - { runner: windows-2022, script: ci/test-windows }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            ~/.cache/boincpack
            target
          key: test-${{ matrix.runner }}-${{ hashFiles('Cargo.lock', 'recipes/*/recipe.lock') }}
      - run: ${{ matrix.script }}
        shell: bash
