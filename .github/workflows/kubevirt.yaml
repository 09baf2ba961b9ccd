# Not yet run on GitHub.
name: The journey on KubeVirt (not yet run)
on:
  workflow_dispatch:
permissions:
  contents: read
env:
  KUBEVIRT: https://github.com/kubevirt/kubevirt/releases/download/v1.9.0
  RUSTUP_TOOLCHAIN: "1.95"
jobs:
  journey:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - name: Build
        run: |
          rustup toolchain install 1.95 --profile minimal
          make image
          echo "$PWD/target/release" >>"$GITHUB_PATH"
      - name: Let the node use KVM
        run: sudo chmod a+rw /dev/kvm
      # kind's own network plugin enforces NetworkPolicies.
      - uses: helm/kind-action@v1
        with:
          cluster_name: labyard
          version: v0.30.0
          node_image: kindest/node:v1.34.0
      - name: Install KubeVirt
        run: |
          kubectl apply --server-side -f "$KUBEVIRT/kubevirt-operator.yaml"
          kubectl wait --for=condition=Established crd/kubevirts.kubevirt.io
          kubectl apply -f - <<END
          apiVersion: kubevirt.io/v1
          kind: KubeVirt
          metadata: {name: kubevirt, namespace: kubevirt}
          spec:
            configuration:
              developerConfiguration: {disabledFeatureGates: [ImageVolume]}
          END
          kubectl -n kubevirt wait --for=condition=Available --timeout=15m kubevirt/kubevirt
      - name: Install Labyard
        run: |
          skopeo copy oci:target/dist/image docker-archive:image.tar:labyard:ci
          kind load image-archive --name labyard image.tar
          kubectl apply -f manifests/install/namespace.yaml
          helm install labyard charts/labyard -n labyard-system --set image.tag=ci --wait
      - run: make test-cluster
      - if: failure()
        run: labyard report report.tar.gz
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: report.tar.gz
