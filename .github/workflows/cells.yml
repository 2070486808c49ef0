# Builds and checks every cell, each on its own runner. Holds no secret, as trials run packages' code.
name: Cells
on:
  workflow_call:
    outputs:
      recipes:
        value: ${{ jobs.plan.outputs.recipes }}
permissions: { contents: read }
env:
  PYTORCH_WHEELS: ${{ vars.PYTORCH_WHEELS }}

jobs:
  tool:
    uses: ./.github/workflows/tool.yml

  plan:
    needs: tool
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
      recipes: ${{ steps.plan.outputs.recipes }}
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      - uses: actions/download-artifact@v4
        with: { name: tool, path: target/ci }
      - run: mkdir target/ci/tool && tar -xzf target/ci/boincpack-linux-x86_64.tar.gz -C target/ci/tool
      - id: plan
        env:
          RECIPES: ${{ vars.BOINCPACK_RECIPES }}
        run: |
          read -ra recipes <<<"$RECIPES"
          matrix=$(ci/plan "${recipes[@]}")
          echo "matrix=$matrix" >>"$GITHUB_OUTPUT"
          echo "recipes=$(jq -c '[.include[].recipe] | unique' <<<"$matrix")" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with: { name: recipes, path: recipes, retention-days: 3 }

  cell:
    needs: plan
    # Pull requests never get the project's own machines, and packages' code never gets the signing one.
    runs-on: ${{ github.event_name != 'pull_request' && vars.BOINCPACK_LARGE_RUNNER != vars.BOINCPACK_RUNNER && vars.BOINCPACK_LARGE_RUNNER || 'ubuntu-24.04' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env:
      RECIPE: ${{ matrix.recipe }}
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      - uses: actions/download-artifact@v4
        with: { name: tool, path: target/ci }
      - run: mkdir target/ci/tool && tar -xzf target/ci/boincpack-linux-x86_64.tar.gz -C target/ci/tool
      - run: ci/make-room
      - name: Allow the namespaces in which jobs are tried
        if: runner.environment == 'github-hosted'
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Take the locks as the plan left them
        uses: actions/download-artifact@v4
        with: { name: recipes, path: target/ci/recipes }
      - run: cp "target/ci/recipes/$RECIPE/recipe.lock" "recipes/$RECIPE"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/boincpack
          key: cell-${{ matrix.recipe }}-${{ matrix.platform }}-${{ hashFiles(format('recipes/{0}/recipe.*', matrix.recipe)) }}
          restore-keys: cell-${{ matrix.recipe }}-${{ matrix.platform }}-
      - if: startsWith(matrix.platform, 'windows')
        run: command -v wine || { sudo apt-get update && sudo apt-get install --yes --no-install-recommends wine wine64; }
      - run: ci/build-cell "$RECIPE" "$PLATFORM"
      - uses: actions/upload-artifact@v4
        with:
          name: cell ${{ matrix.recipe }} ${{ matrix.platform }}
          path: target/ci/cells/${{ matrix.recipe }}/${{ matrix.platform }}
          compression-level: 0
          retention-days: 3
