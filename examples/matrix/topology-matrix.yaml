# The matrix as a resource of its own. A cluster needs deploy/topologymatrix-crd.yaml first.
apiVersion: scheduler.topology/v1alpha1
kind: TopologyMatrix
metadata:
  name: default
spec:
  version: 2026-q4
  distances:
    - {source: r1, target: r2, distance: 1}
    - {source: r3, target: spine-west, distance: 1}
    - {source: r4, target: spine-west, distance: 1}
    - {source: east, target: west, distance: 5}
