# Two workloads that make an upgrade of the zone east hard: one has a single replica, and the other's budget is too tight.
apiVersion: apps/v1
kind: Deployment
metadata: {name: login}
spec:
  replicas: 1
  selector:
    matchLabels: {app: login}
  template:
    metadata:
      labels: {app: login}
    spec:
      nodeSelector: {node.topology/rack: r1}
      containers:
      - name: login
        image: registry.example.com/login:1
        resources:
          requests: {cpu: "1"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ledger}
spec:
  replicas: 2
  serviceName: ledger
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      nodeSelector: {node.topology/rack: r2}
      containers:
      - name: ledger
        image: registry.example.com/ledger:1
        resources:
          requests: {cpu: "6"}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ledger}
spec:
  minAvailable: 2
  selector:
    matchLabels: {app: ledger}
