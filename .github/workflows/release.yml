# Builds the wheels and tests each on its own platform. For a tag such as v0.2.0, it then publishes them on PyPI.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUST_VERSION: "1.95"
  MATURIN_VERSION: v1.17.0

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          maturin-version: ${{ env.MATURIN_VERSION }}
          rust-toolchain: ${{ env.RUST_VERSION }}
          target: ${{ matrix.target }}
          manylinux: "2_28"
          # pyproject.toml skips the audit, for wheels that stay on their machine.
          args: --release --locked --auditwheel check --out dist
      - name: Test the wheel
        # The other tests need MPI, OpenCL or Linux.
        run: |
          python -m pip install --constraint requirements-dev.txt dist/*.whl pytest scikit-fem
          python -m pytest python/tests/test_{arguments,edges,elements,factors,grid,least_squares,reduce,scipy,solve,superlu}.py \
            -k "not opencl_gives"
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.target }}
          path: dist

  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup default "$RUST_VERSION"
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(cargo pkgid krylith | sed 's/.*[#@]//')"
      - run: scripts/test-install.sh
      - run: pipx run "maturin==${MATURIN_VERSION#v}" sdist --out dist
      - name: Test the source archive
        run: |
          python -m pip install --constraint requirements-dev.txt dist/*.tar.gz pytest
          python -m pytest python/tests/test_scipy.py
      - uses: actions/upload-artifact@v6
        with:
          name: dist-source
          path: dist

  publish:
    if: github.event_name == 'push'
    needs: [wheel, source]
    runs-on: ubuntu-24.04
    # PyPI must list this workflow and environment as the project's trusted publisher.
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
