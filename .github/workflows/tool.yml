# Builds boincpack and its launchers. Holds no secret, as cargo runs crates' code.
name: Tool
on: workflow_call
permissions: { contents: read }

jobs:
  tool:
    runs-on: ubuntu-24.04
    # Its glibc is 2.31, so the program also runs on systems older than the runner.
    container: rust:1.95-bullseye
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      - uses: actions/cache@v4
        with:
          path: |
            /usr/local/cargo/registry
            ~/.cache/boincpack
            target/release
          key: tool-${{ hashFiles('Cargo.lock') }}
      - run: git config --global --add safe.directory "$PWD" && ci/build-tool
      - uses: actions/upload-artifact@v4
        with: { name: tool, path: target/ci/boincpack-*.tar.gz, retention-days: 30 }
