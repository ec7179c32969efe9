# Two general nodes that hold 8 of api's 10 replicas, and a node that is reserved for a database.
apiVersion: v1
kind: Node
metadata: {name: general-1, labels: {kubernetes.io/hostname: general-1}}
status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata: {name: general-2, labels: {kubernetes.io/hostname: general-2}}
status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata: {name: db-1, labels: {kubernetes.io/hostname: db-1}}
spec:
  taints: [{key: dedicated, value: database, effect: NoSchedule}]
status: {allocatable: {cpu: "16", memory: 64Gi, pods: "110"}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 10
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers:
        - name: api
          image: example.com/api:1
          resources: {requests: {cpu: "1", memory: 1Gi}}
