# Five workers that pass data around a ring, in the order of their completion indexes.
apiVersion: batch/v1
kind: Job
metadata:
  name: ring
spec:
  parallelism: 5
  completions: 5
  completionMode: Indexed
  template:
    metadata:
      annotations:
        scheduler.topology/group-size: "5"
        scheduler.topology/affinity: node.topology/rack
    spec:
      schedulerName: kubenear
      restartPolicy: Never
      containers:
        - name: worker
          image: registry.example.com/train:1
          resources:
            limits: {nvidia.com/gpu: "8"}
