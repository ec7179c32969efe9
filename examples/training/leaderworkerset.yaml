# Two replicas of a model that takes three hosts. Each replica is in one rack, or waits.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: serve
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 3
    workerTemplate:
      metadata:
        annotations:
          scheduler.topology/group-size: auto
          scheduler.topology/within: node.topology/rack
      spec:
        schedulerName: kubenear
        containers:
          - name: model
            image: registry.example.com/train:1
            resources:
              limits: {nvidia.com/gpu: 8}
