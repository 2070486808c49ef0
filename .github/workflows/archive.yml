name: Release archive
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
permissions: { contents: read }

jobs:
  tool:
    uses: ./.github/workflows/tool.yml

  release:
    needs: tool
    runs-on: ubuntu-24.04
    permissions: { contents: write }
    steps:
      - uses: actions/download-artifact@v4
        with: { name: tool }
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes ./*.tar.gz ./*.whl
        env:
          GH_TOKEN: ${{ github.token }}
