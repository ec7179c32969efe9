# Replicas as close to each other as they can be, but never two under one switch, and never in rack r3.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: journal
spec:
  replicas: 2
  selector:
    matchLabels: {app: journal}
  template:
    metadata:
      labels: {app: journal}
      annotations:
        scheduler.topology/affinity: node.topology/rack
        scheduler.topology/anti-affinity: node.topology/switch, node.topology/rack=r3
        scheduler.topology/max-distance: "2"
    spec:
      schedulerName: kubenear
      containers:
        - name: journal
          image: example.com/journal:4
          resources:
            requests: {cpu: 1, memory: 4Gi}
