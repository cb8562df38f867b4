name: release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  publish:
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      REGISTRY: ghcr.io
      GH_TOKEN: ${{ github.token }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3

      - name: Check that the tag, the package and the chart have one version
        run: |
          version=${GITHUB_REF_NAME#v}
          python=$(yq --input-format toml --output-format yaml .project.version pyproject.toml)
          chart=$(yq '.version + " " + .appVersion' charts/crdbridge/Chart.yaml)
          if [ "$python $chart" != "$version $version $version" ]; then
            echo "The tag says $version, pyproject.toml $python, and Chart.yaml $chart." >&2
            exit 1
          fi
          # A registry takes only lower-case names.
          {
            echo "VERSION=$version"
            echo "OWNER=$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}"
          } >> "$GITHUB_ENV"

      - name: Build the wheel and the chart
        run: |
          pip install build
          python -m build
          cp -r charts/crdbridge "$RUNNER_TEMP/chart"
          yq --inplace '.image.repository = strenv(OWNER) + "/crdbridge"' "$RUNNER_TEMP/chart/values.yaml"
          helm package "$RUNNER_TEMP/chart" --destination dist

      - name: Try the wheel and the chart
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --constraint requirements.txt dist/*.whl
          "$RUNNER_TEMP/venv/bin/crdbridge" package examples/backup --out "$RUNNER_TEMP/package"
          helm template "$RUNNER_TEMP/package/chart" --set image.repository=crdbridge > /dev/null
          helm template "dist/crdbridge-$VERSION.tgz" --set crds.names='{backups.example.com}' \
            --set apps='{/app}' | grep --fixed-strings "$OWNER/crdbridge:$VERSION"

      - name: Publish the image
        run: |
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx build --platform linux/amd64,linux/arm64 --push --tag "$OWNER/crdbridge:$VERSION" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .

      - name: Publish the chart
        run: |
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm push "dist/crdbridge-$VERSION.tgz" "oci://$OWNER/charts"

      - name: Publish the release
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
