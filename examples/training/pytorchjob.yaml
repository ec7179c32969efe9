# A master and five workers, on as few racks as can be.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: finetune
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &member
        metadata:
          annotations:
            scheduler.topology/group-size: auto
            scheduler.topology/affinity: node.topology/rack
        spec:
          schedulerName: kubenear
          containers:
            - name: pytorch
              image: registry.example.com/train:1
              resources:
                limits: {nvidia.com/gpu: 8}
    Worker:
      replicas: 5
      template: *member
