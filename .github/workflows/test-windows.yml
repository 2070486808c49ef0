# A workflow of its own, so that no beta waits for it: Windows cells are built and tried on Linux.
name: Test on Windows
on:
  pull_request:
  push:
    branches: [main]
permissions: { contents: read }

jobs:
  test:
    runs-on: windows-2022
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      - run: ci/test-windows
        shell: bash
