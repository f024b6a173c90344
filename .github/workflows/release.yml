# Builds the binary for four platforms, packs them, and drafts a GitHub release. It publishes to no registry.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest Ubuntu on offer, since the binary needs the glibc that it was built with.
          - { platform: linux-x64, runner: ubuntu-22.04 }
          - { platform: linux-arm64, runner: ubuntu-22.04-arm }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: cargo build --locked --profile dist --bin lowmark
      - name: Write a record and read it back
        run: |
          export PATH="$PWD/target/dist:$PATH"
          lowmark run --topic t -- sh -ec 'lowmark produce t hello; lowmark consume t | grep hello'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: target/dist/lowmark

  package:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: binaries
      - name: Pack
        run: |
          mkdir dist
          given=()
          for platform in linux-x64 linux-arm64 darwin-x64 darwin-arm64; do
            given+=(--binary "$platform=binaries/$platform/lowmark")
            chmod +x "binaries/$platform/lowmark"
            tar -czf "dist/lowmark-$platform.tar.gz" -C "binaries/$platform" lowmark
          done
          scripts/package "${given[@]}"
          tar -czf dist/lowmark-maven.tar.gz -C dist maven
          rm -r dist/maven
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
      - if: github.ref_type == 'tag'
        run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
