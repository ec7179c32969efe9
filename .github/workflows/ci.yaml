# Tests every change. A tag vX.Y.Z also publishes the image and the chart, once the repository variable REGISTRY names
# a registry's host. GitHub's own needs nothing more; any other needs the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: CI
on:
  pull_request:
  push:
    branches: [main]
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
permissions:
  contents: read
defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  install:
    name: The image and the chart schedule a pod
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: azure/setup-helm@v4
      - run: helm lint --strict charts/kubenear
      - run: docker build --tag kubenear:ci .
      - uses: helm/kind-action@v1
        with:
          cluster_name: kubenear
      - name: Install
        run: |
          kind load docker-image kubenear:ci --name kubenear
          helm install kubenear charts/kubenear --namespace kube-system --set image.tag=ci,extender.enabled=true --wait
      - name: Schedule a pod
        run: |
          kubectl run probe --image=kubenear:ci --restart=Never --overrides='{"spec": {"schedulerName": "kubenear"}}' -- --version
          kubectl wait pod/probe --for=jsonpath='{.status.phase}'=Succeeded --timeout=2m
      - name: Show the logs
        if: failure()
        run: kubectl logs --namespace kube-system --selector app.kubernetes.io/name=kubenear --prefix --tail=200

  publish:
    if: github.ref_type == 'tag' && vars.REGISTRY != ''
    needs: [test, install]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
      packages: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: azure/setup-helm@v4
      - name: Check that the tag is the version of the package and of the chart
        run: |
          version="${GITHUB_REF_NAME#v}"
          grep -Fx "version = \"$version\"" pyproject.toml
          grep -Fx "version: $version" charts/kubenear/Chart.yaml
          grep -Fx "appVersion: $version" charts/kubenear/Chart.yaml
          {
            echo "VERSION=$version"
            echo "PREFIX=$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}"
          } >> "$GITHUB_ENV"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      # Helm uses Docker's credentials too.
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ secrets.REGISTRY_USER || github.actor }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      - name: Publish the image
        uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          push: true
          tags: ${{ env.PREFIX }}/kubenear:${{ env.VERSION }}
          labels: org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
      - name: Publish the chart, with that image as its default
        run: |
          sed -i "s|^  repository: kubenear$|  repository: $PREFIX/kubenear|" charts/kubenear/values.yaml
          helm template charts/kubenear | grep -F "$PREFIX/kubenear:$VERSION"
          helm package charts/kubenear
          helm push "kubenear-$VERSION.tgz" "oci://$PREFIX/charts"
