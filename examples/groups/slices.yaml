# Two pipeline stages of four workers. The workers of a stage must share a rack.
apiVersion: batch/v1
kind: Job
metadata:
  name: stages
spec:
  parallelism: 8
  completions: 8
  completionMode: Indexed
  template:
    metadata:
      annotations:
        scheduler.topology/group-size: "8"
        scheduler.topology/affinity: node.topology/rack
        scheduler.topology/slice-size: "4"
        scheduler.topology/slice-within: node.topology/rack
    spec:
      schedulerName: kubenear
      restartPolicy: Never
      containers:
        - name: worker
          image: registry.example.com/train:1
          resources:
            limits: {nvidia.com/gpu: "4"}
