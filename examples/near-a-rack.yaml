# Rack r1 first, then any rack within distance 1 of it. Each node has room for one replica.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: quotes
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 1} # An update must not count on a spare node.
  selector:
    matchLabels: {app: quotes}
  template:
    metadata:
      labels: {app: quotes}
      annotations:
        scheduler.topology/affinity: node.topology/rack=r1
        scheduler.topology/max-distance: "1"
    spec:
      schedulerName: kubenear
      containers:
        - name: quotes
          image: example.com/quotes:7
          resources:
            requests: {cpu: 6, memory: 8Gi}
