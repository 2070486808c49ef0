# Builds boincpack and its launchers. Holds no secret, as cargo runs crates' code.
name: Tool
on: workflow_call
permissions: { contents: read }

jobs:
  tool:
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            ~/.cache/boincpack
            target/release
          key: tool-${{ hashFiles('Cargo.lock') }}
      - run: ci/build-tool
      - uses: actions/upload-artifact@v4
        with: { name: tool, path: target/ci/boincpack-*.tar.gz }
