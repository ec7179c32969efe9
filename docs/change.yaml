# A change to the two Deployments of snapshot.json: api asks for 3200m cpu instead of 1, and worker has a replica less.
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 3
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers: [{name: app, image: example.com/api:2, resources: {requests: {cpu: 3200m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  replicas: 2
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      containers: [{name: app, image: example.com/worker:1, resources: {requests: {cpu: 500m}}}]
