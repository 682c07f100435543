# Builds the wheels, tries them on two releases of Debian, and attaches them to a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: ./run wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: build/wheels/*.whl
          if-no-files-found: error

  try:
    needs: wheel
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        image: ["debian:12", "debian:testing"]
    container: ${{ matrix.image }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: wheel
      - name: Install with no compiler
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends ca-certificates python3-venv
          python3 -m venv /opt/ferry
          /opt/ferry/bin/pip install --no-cache-dir ./*.whl
      - name: Train
        run: PATH="/opt/ferry/bin:$PATH" python3 .ci/use_wheel.py

  draft:
    if: github.ref_type == 'tag'
    needs: try
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: wheel
      - run: gh release create "$GITHUB_REF_NAME" ./*.whl --draft --verify-tag
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
