# Eight pods of one GPU each, on one host rather than on eight.
apiVersion: batch/v1
kind: Job
metadata:
  name: small
spec:
  parallelism: 8
  completions: 8
  completionMode: Indexed
  template:
    metadata:
      annotations:
        scheduler.topology/group-size: auto
        scheduler.topology/affinity: node.topology/rack,kubernetes.io/hostname
    spec:
      schedulerName: kubenear
      restartPolicy: Never
      containers:
        - name: train
          image: registry.example.com/train:1
          resources:
            limits: {nvidia.com/gpu: 1}
