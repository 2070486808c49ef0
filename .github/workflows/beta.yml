name: Beta
on:
  push:
    branches: [main]
permissions: { contents: read }
# In order, so that an older commit never gets the higher number.
concurrency: beta

jobs:
  test:
    uses: ./.github/workflows/test.yml
  cells:
    uses: ./.github/workflows/cells.yml

  publish:
    needs: [test, cells]
    runs-on: ${{ vars.BOINCPACK_RUNNER || 'ubuntu-24.04' }}
    environment: beta
    strategy:
      fail-fast: false
      matrix:
        recipe: ${{ fromJSON(needs.cells.outputs.recipes) }}
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      - uses: actions/download-artifact@v4
        with: { name: tool, path: target/ci }
      - run: ci/make-room
      - run: mkdir target/ci/tool && tar -xzf target/ci/boincpack-linux-x86_64.tar.gz -C target/ci/tool
      - uses: actions/download-artifact@v4
        with:
          pattern: cell ${{ matrix.recipe }} *
          path: target/ci/cells/${{ matrix.recipe }}
      - run: ci/publish-beta "$RECIPE"
        env:
          RECIPE: ${{ matrix.recipe }}
          BOINCPACK_KEY: ${{ secrets.BOINCPACK_KEY }}
          BOINCPACK_PROJECT: ${{ vars.BOINCPACK_PROJECT }}
          ALLOW: ${{ vars.BOINCPACK_ALLOW }}
          BOINCPACK_EXEC: ${{ vars.BOINCPACK_EXEC }}
          SSH_KEY: ${{ secrets.SSH_KEY }}
          SSH_KNOWN_HOSTS: ${{ vars.SSH_KNOWN_HOSTS }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: beta ${{ matrix.recipe }}
          path: target/ci/beta/${{ matrix.recipe }}
          compression-level: 0
          retention-days: 14
