# The platform team puts the annotations in the runtime, and each TrainJob says only how large it is.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: torch-near
spec:
  mlPolicy:
    numNodes: 1
    torch: {}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                metadata:
                  annotations:
                    scheduler.topology/group-size: auto
                    scheduler.topology/affinity: node.topology/rack
                spec:
                  schedulerName: kubenear
                  containers:
                    - name: node
                      image: registry.example.com/train:1
                      resources:
                        limits: {nvidia.com/gpu: 1}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: distil
spec:
  runtimeRef: {name: torch-near}
  trainer:
    numNodes: 3
    resourcesPerNode:
      limits: {nvidia.com/gpu: 8}
