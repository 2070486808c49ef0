# Builds every cell of each pull request, publishes each push to main as a beta, and promotes by hand.
# Commit recipe.lock, and fill in ARCHIVE below. Then set, in the repository's settings:
#   variables BOINCPACK_PROJECT and SSH_KNOWN_HOSTS   user@host:folder, and that host's key
#   variable BOINCPACK_EXEC, if the project is in a container   such as docker exec -i NAME
#   environment beta, with the secrets BOINCPACK_KEY and SSH_KEY, for main only
#   environment stable, with the secret SSH_KEY and a required reviewer
name: boincpack
on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:
permissions: { contents: read }
concurrency: boincpack-${{ github.event_name }}-${{ github.ref }}
defaults:
  run: { shell: bash }
env:
  # The URL of a boincpack release archive. It stands here, as a fork's pull request gets no variables.
  ARCHIVE: ""
  WORK: .boincpack

jobs:
  plan:
    if: github.event_name != 'workflow_dispatch'
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - &checkout
        uses: actions/checkout@v4
        with: { persist-credentials: false }
      - &install
        run: |
          mkdir -p .boincpack/tool
          curl -fsSL "${ARCHIVE:?fill it in, in .github/workflows/boincpack.yml}" | tar -xz -C .boincpack/tool
      - id: plan
        run: |
          matrix=$(.boincpack/tool/boincpack matrix)
          echo "matrix=$matrix" >>"$GITHUB_OUTPUT"

  cell:
    needs: plan
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - *checkout
      - *install
      - run: .boincpack/tool/ci/make-room
      - name: Allow the namespaces in which jobs are tried
        if: runner.environment == 'github-hosted'
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - uses: actions/cache@v4
        with:
          path: ~/.cache/boincpack
          key: ${{ matrix.platform }}-${{ hashFiles('recipe.*') }}
          restore-keys: ${{ matrix.platform }}-
      - if: startsWith(matrix.platform, 'windows')
        run: command -v wine || { sudo apt-get update && sudo apt-get install --yes --no-install-recommends wine wine64; }
      - run: .boincpack/tool/ci/build-cell . "$PLATFORM"
        env:
          PLATFORM: ${{ matrix.platform }}
      - uses: actions/upload-artifact@v4
        with:
          name: cell-${{ matrix.platform }}
          path: .boincpack/cells
          include-hidden-files: true
          retention-days: 3

  beta:
    if: github.event_name == 'push'
    needs: cell
    runs-on: ubuntu-24.04
    environment: beta
    steps:
      - *install
      - uses: actions/download-artifact@v4
        with: { pattern: cell-*, path: .boincpack/cells, merge-multiple: true }
      - run: .boincpack/tool/ci/publish-beta .
        env:
          BOINCPACK_KEY: ${{ secrets.BOINCPACK_KEY }}
          BOINCPACK_PROJECT: ${{ vars.BOINCPACK_PROJECT }}
          BOINCPACK_EXEC: ${{ vars.BOINCPACK_EXEC }}
          SSH_KEY: ${{ secrets.SSH_KEY }}
          SSH_KNOWN_HOSTS: ${{ vars.SSH_KNOWN_HOSTS }}
      - uses: actions/upload-artifact@v4
        with: { name: beta, path: .boincpack/beta, include-hidden-files: true, retention-days: 14 }

  promote:
    if: github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-24.04
    environment: stable
    steps:
      - *install
      - run: .boincpack/tool/ci/promote APP_NAME
        env:
          BOINCPACK_PROJECT: ${{ vars.BOINCPACK_PROJECT }}
          BOINCPACK_EXEC: ${{ vars.BOINCPACK_EXEC }}
          SSH_KEY: ${{ secrets.SSH_KEY }}
          SSH_KNOWN_HOSTS: ${{ vars.SSH_KNOWN_HOSTS }}
