# Kueue decides when the Job may start, and kubenear where. The flavor has no topologyName.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: gpu
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: research
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: gpu
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 64}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: research
spec:
  clusterQueue: research
---
apiVersion: batch/v1
kind: Job
metadata:
  name: queued
  labels: {kueue.x-k8s.io/queue-name: research}
spec:
  suspend: true
  parallelism: 4
  completions: 4
  completionMode: Indexed
  template:
    metadata:
      annotations:
        scheduler.topology/group-size: auto
        scheduler.topology/within: node.topology/rack
    spec:
      schedulerName: kubenear
      restartPolicy: Never
      containers:
        - name: train
          image: registry.example.com/train:1
          resources:
            limits: {nvidia.com/gpu: 8}
