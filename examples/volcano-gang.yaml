# A Job that was written for Volcano. Only its schedulerName has changed.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: gang
spec:
  minMember: 7
---
apiVersion: batch/v1
kind: Job
metadata:
  name: gang
spec:
  parallelism: 7
  completions: 7
  template:
    metadata:
      annotations:
        scheduling.k8s.io/group-name: gang
    spec:
      schedulerName: kubenear
      restartPolicy: Never
      containers:
        - name: worker
          image: registry.example.com/train:1
          resources:
            requests: {cpu: "6"}
