# Builds boincpack and its launchers. Holds no secret, as cargo runs crates' code.
name: Tool
on: workflow_call
permissions: { contents: read }

jobs:
  tool:
    runs-on: ubuntu-24.04
    env:
      RUSTUP_TOOLCHAIN: "1.95.0"
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      # The launchers' bytes depend on the version of Rust.
      - run: cargo --version || rustup toolchain install --profile minimal "$RUSTUP_TOOLCHAIN"
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            ~/.cache/boincpack
            target/tool
            target/x86_64-unknown-linux-gnu
          key: tool-${{ hashFiles('Cargo.lock') }}
      - run: ci/build-tool
      - uses: actions/upload-artifact@v4
        with: { name: tool, path: target/ci/boincpack-*, retention-days: 30 }
