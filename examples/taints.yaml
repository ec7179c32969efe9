# Both pods want an H200. The GPU nodes are tainted, so only the pod with the toleration gets one.
apiVersion: v1
kind: Pod
metadata:
  name: trainer
spec:
  nodeSelector:
    example.com/gpu-model: h200
  tolerations:
    - {key: example.com/reserved, value: gpu, effect: NoSchedule}
  containers:
    - name: trainer
      image: example.com/trainer:2
      resources:
        limits: {nvidia.com/gpu: 2}
---
apiVersion: v1
kind: Pod
metadata:
  name: gatecrasher
  annotations:
    lint.kubenear/ignore: no-node-fits
spec:
  nodeSelector:
    example.com/gpu-model: h200
  containers:
    - name: trainer
      image: example.com/trainer:2
      resources:
        limits: {nvidia.com/gpu: 2}
