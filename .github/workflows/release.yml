# A tag such as v0.2.0 builds a wheel and an archive for each system, and attaches them to a draft release.
# Started by hand, it builds them and releases nothing. It uploads to no package index.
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

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: windows-latest, target: x86_64-pc-windows-msvc, flags: --features dxc }
          - { os: macos-latest, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # DXC's licences ask for their notices beside any binary that holds it. The wheel and the archive take every LICENSE-*.
      - name: Gather DXC's notices
        if: runner.os == 'Windows'
        env:
          DXC: https://raw.githubusercontent.com/microsoft/DirectXShaderCompiler
        run: |
          rustup toolchain install 1.95 --profile minimal
          crate=$(cargo +1.95 metadata --locked --features dxc --format-version 1 |
            jq -r '.packages[] | select(.name == "mach-dxcompiler-rs") | .manifest_path')
          curl --fail --silent --show-error "$DXC/main/LICENSE.TXT" "$DXC/main/ThirdPartyNotices.txt" > LICENSE-DXC
          cat "$(dirname "$(cygpath "$crate")")/LICENSE" >> LICENSE-DXC
      # On Linux this builds in a container with glibc 2.28, so that the binary runs on a cluster's older system.
      # It cannot be static, because it has to load the system's Vulkan driver.
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: "1.95"
          manylinux: 2_28
          args: --release --strip --out dist ${{ matrix.flags }}
      - name: Install the wheel and run it
        run: |
          python -m pip install --no-index --find-links dist vramceil
          vramceil fit qwen3-8b
          vramceil run --list
          vramceil table results/published
      - name: Run DXC's code on WARP
        if: runner.os == 'Windows'
        env:
          WGPU_BACKEND: dx12
        run: |
          vramceil adapters | grep "DXC compiles"
          vramceil bench layer --pass decode --weights q4_k_m --hidden 256 --heads 4 --ffn 256 --seq 64 --no-tune --max-memory 64MiB
      - name: Pack the wheel's binary for those without Python
        env:
          TARGET: ${{ matrix.target }}
        run: |
          name=$(vramceil --version | tr -d '\r' | tr ' ' -)-$TARGET
          mkdir "$name" archives
          python -m zipfile --extract dist/*.whl wheel
          install -m 755 wheel/*.data/scripts/* "$name"
          cp -r README.md LICENSE-* docs suites "$name"
          if [ "$RUNNER_OS" = Windows ]; then
            python -m zipfile --create "archives/$name.zip" "$name"
          else
            tar -czf "archives/$name.tar.gz" "$name"
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: |
            dist/*.whl
            archives/*
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Check that the tag is the version that was built
        run: ls "dist/vramceil-${GITHUB_REF_NAME#v}"-*.whl
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mv dist/* archives
          (cd archives && sha256sum -- *) > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" archives/* SHA256SUMS --repo "$GITHUB_REPOSITORY" --draft --generate-notes
