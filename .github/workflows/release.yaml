# A tag such as v1.2.0 gives a draft release with the package, the chart and the image. Nothing is published.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  build:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Build the package, the chart and the SBOM
        run: npm run release -- "$GITHUB_REF_NAME"
      - name: Build the image for amd64 and arm64
        run: |
          version=${GITHUB_REF_NAME#v}
          image=neardns-image-$version.tar
          docker buildx build --platform linux/amd64,linux/arm64 --build-arg "VERSION=$version" \
            --tag "neardns:$version" --output "type=oci,dest=release/$image" .
          cd release
          sha256sum "$image" >>"neardns-$version.sha256"
      - name: Attach them to a draft release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes-file CHANGELOG.md release/*
