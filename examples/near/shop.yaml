# Two services with one replica in each zone, and a cache that follows its callers.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations:
        scheduler.topology/near: svc/api=10
        scheduler.topology/anti-affinity: topology.kubernetes.io/zone
    spec:
      schedulerName: kubenear
      containers:
      - {name: web, image: "example.com/web:1", resources: {requests: {cpu: 500m}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 3
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
      annotations:
        scheduler.topology/near: svc/cache=6, svc/data/pg=2, callers
        scheduler.topology/anti-affinity: topology.kubernetes.io/zone
    spec:
      schedulerName: kubenear
      containers:
      - {name: api, image: "example.com/api:1", resources: {requests: {cpu: 500m}}}
---
apiVersion: v1
kind: Service
metadata: {name: api}
spec:
  selector: {app: api}
  ports: [{port: 80}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cache}
spec:
  replicas: 1
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
      annotations:
        scheduler.topology/near: callers
    spec:
      schedulerName: kubenear
      containers:
      - {name: cache, image: "example.com/cache:1", resources: {requests: {cpu: 500m}}}
---
apiVersion: v1
kind: Service
metadata: {name: cache}
spec:
  selector: {app: cache}
  ports: [{port: 80}]
