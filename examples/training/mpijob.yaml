# Four workers in one rack. The launcher starts with them, on the CPU pool.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: allreduce
spec:
  slotsPerWorker: 8
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        metadata:
          annotations:
            scheduler.topology/group-size: auto
            scheduler.topology/affinity: none
        spec:
          schedulerName: kubenear
          nodeSelector: {example.com/pool: cpu}
          containers:
            - name: launcher
              image: registry.example.com/train:1
              resources:
                requests: {cpu: 2, memory: 4Gi}
    Worker:
      replicas: 4
      template:
        metadata:
          annotations:
            scheduler.topology/group-size: auto
            scheduler.topology/within: node.topology/rack
        spec:
          schedulerName: kubenear
          containers:
            - name: train
              image: registry.example.com/train:1
              resources:
                limits: {nvidia.com/gpu: 8}
