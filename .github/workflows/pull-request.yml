name: Pull request
on: pull_request
permissions: { contents: read }
concurrency:
  group: pull-request-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    uses: ./.github/workflows/test.yml
  cells:
    uses: ./.github/workflows/cells.yml
