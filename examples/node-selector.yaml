# Every label of a nodeSelector must match. Only b1 has both and no taint.
apiVersion: v1
kind: Pod
metadata:
  name: ledger
spec:
  nodeSelector:
    example.com/disk: ssd
    topology.kubernetes.io/zone: west
  containers:
    - name: ledger
      image: example.com/ledger:3
