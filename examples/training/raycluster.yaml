# The head and the first two workers start together. Further workers join them as near as they can.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: tune
spec:
  headGroupSpec:
    template:
      metadata:
        annotations:
          scheduler.topology/group-size: auto
          scheduler.topology/affinity: none
      spec:
        schedulerName: kubenear
        nodeSelector: {example.com/pool: cpu}
        containers:
          - name: head
            image: registry.example.com/train:1
            resources:
              requests: {cpu: 2, memory: 4Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 3
      minReplicas: 2
      maxReplicas: 8
      template:
        metadata:
          annotations:
            scheduler.topology/group-size: auto
            scheduler.topology/affinity: node.topology/rack
        spec:
          schedulerName: kubenear
          containers:
            - name: worker
              image: registry.example.com/train:1
              resources:
                limits: {nvidia.com/gpu: 8}
