apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: two-gpus}
spec:
  spec:
    devices:
      requests:
      - name: cards
        exactly: {deviceClassName: gpu, count: 2}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  completions: 2
  parallelism: 2
  completionMode: Indexed
  template:
    metadata:
      annotations:
        scheduler.topology/group-size: "2"
        scheduler.topology/affinity: node.topology/rack
    spec:
      schedulerName: kubenear
      restartPolicy: Never
      resourceClaims:
      - {name: gpus, resourceClaimTemplateName: two-gpus}
      containers:
      - name: train
        image: example.com/train:1
        resources:
          claims: [{name: gpus}]
