# Four replicas that call the database. Its zone has room for three.
apiVersion: apps/v1
kind: Deployment
metadata: {name: quotes}
spec:
  replicas: 4
  selector:
    matchLabels: {app: quotes}
  template:
    metadata:
      labels: {app: quotes}
      annotations:
        scheduler.topology/near: svc/data/pg
    spec:
      schedulerName: kubenear
      containers:
      - {name: quotes, image: "example.com/quotes:1", resources: {requests: {cpu: "2"}}}
