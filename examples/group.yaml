# Four workers that start together or not at all, on racks as close as can be.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      annotations:
        scheduler.topology/group-size: "4"
        scheduler.topology/affinity: node.topology/rack
        scheduler.topology/max-distance: "1"
        scheduler.topology/anti-affinity: kubernetes.io/hostname
    spec:
      schedulerName: kubenear
      restartPolicy: Never
      containers:
        - name: worker
          image: registry.example.com/train:1
          resources:
            requests: {cpu: "2", memory: 4Gi}
