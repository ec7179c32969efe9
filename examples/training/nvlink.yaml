# Six hosts, in pairs of consecutive ranks. Each pair shares an NVLink domain.
apiVersion: batch/v1
kind: Job
metadata:
  name: experts
spec:
  parallelism: 6
  completions: 6
  completionMode: Indexed
  template:
    metadata:
      annotations:
        scheduler.topology/group-size: auto
        scheduler.topology/affinity: node.topology/rack
        scheduler.topology/slice-size: "2"
        scheduler.topology/slice-within: nvidia.com/gpu.clique
    spec:
      schedulerName: kubenear
      restartPolicy: Never
      containers:
        - name: train
          image: registry.example.com/train:1
          resources:
            limits: {nvidia.com/gpu: 8}
