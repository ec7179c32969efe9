# The matrix as a ConfigMap, which needs nothing installed.
apiVersion: v1
kind: ConfigMap
metadata:
  name: topology-matrix
  namespace: kube-system
data:
  matrix.json: |
    {
      "version": "2026-q4",
      "distances": [
        {"source": "r1", "target": "r2", "distance": 1},
        {"source": "r3", "target": "spine-west", "distance": 1},
        {"source": "r4", "target": "spine-west", "distance": 1},
        {"source": "east", "target": "west", "distance": 5}
      ]
    }
