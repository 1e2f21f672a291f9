name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        # The oldest images, for the oldest glibc.
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - name: Build, and run the quickstart
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 build --locked --release
          test "$(target/release/ptyard --version)" = "ptyard ${GITHUB_REF_NAME#v}"
          target/release/ptyard run examples/quickstart.toml
          tar -czf "ptyard-$(uname -m)-linux.tar.gz" LICENSE README.md docs examples -C target/release ptyard
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: ptyard-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum ptyard-*.tar.gz > SHA256SUMS
          awk '/^## /{section++; next} section == 1' CHANGELOG.md > notes.md
          gh release create "$GITHUB_REF_NAME" --notes-file notes.md ptyard-*.tar.gz SHA256SUMS
