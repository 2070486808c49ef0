name: Promote
on:
  push:
    tags: ["*-[0-9]+.[0-9][0-9]"]
  workflow_dispatch:
    inputs:
      app: { description: The app's name in its recipe, required: true }
      version: { description: "The beta version, or nothing for the newest" }
      allow: { description: "Risks to accept, such as untested" }
permissions: { contents: read }
concurrency: promote

jobs:
  tool:
    uses: ./.github/workflows/tool.yml

  promote:
    needs: tool
    runs-on: ${{ vars.BOINCPACK_RUNNER || 'ubuntu-24.04' }}
    environment: stable
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      - uses: actions/download-artifact@v4
        with: { name: tool, path: target/ci }
      - run: mkdir target/ci/tool && tar -xzf target/ci/boincpack-linux-x86_64.tar.gz -C target/ci/tool
      - run: ci/promote "${APP:-${TAG%-*}}" "${VERSION:-${TAG##*-}}"
        env:
          TAG: ${{ github.event_name == 'push' && github.ref_name || '' }}
          APP: ${{ inputs.app }}
          VERSION: ${{ inputs.version }}
          ALLOW: ${{ inputs.allow }}
          BOINCPACK_PROJECT: ${{ vars.BOINCPACK_PROJECT }}
          BOINCPACK_EXEC: ${{ vars.BOINCPACK_EXEC }}
          SSH_KEY: ${{ secrets.SSH_KEY }}
          SSH_KNOWN_HOSTS: ${{ vars.SSH_KNOWN_HOSTS }}
