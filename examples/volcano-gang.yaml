# A Job that was written for Volcano. Only its schedulerName has changed.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: train
spec:
  minMember: 7
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 7
  completions: 7
  template:
    metadata:
      annotations:
        scheduling.k8s.io/group-name: train
    spec:
      schedulerName: kubenear
      restartPolicy: Never
      containers:
        - name: train
          image: registry.example.com/train:1
          resources:
            requests: {cpu: "6"}
