# Volcano's own minAvailable makes the gang, so only the scheduler's name and the affinity are new.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: simulate
spec:
  schedulerName: kubenear
  minAvailable: 4
  tasks:
    - name: worker
      replicas: 4
      template:
        metadata:
          annotations:
            scheduler.topology/affinity: node.topology/rack
        spec:
          restartPolicy: Never
          containers:
            - name: train
              image: registry.example.com/train:1
              resources:
                limits: {nvidia.com/gpu: 8}
