# The database has failed over to zone-b, and its callers are still in zone-a.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: a1
    labels: {kubernetes.io/hostname: a1, topology.kubernetes.io/zone: zone-a}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: b1
    labels: {kubernetes.io/hostname: b1, topology.kubernetes.io/zone: zone-b}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: b2
    labels: {kubernetes.io/hostname: b2, topology.kubernetes.io/zone: zone-b}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
- apiVersion: v1
  kind: Service
  metadata: {name: pg}
  spec:
    selector: {app: pg}
    ports: [{port: 5432}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: pg-1
    labels: {app: pg}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: pg, uid: pg, controller: true}]
  spec:
    nodeName: b1
    containers: [{name: app, image: registry.example.com/pg:1, resources: {requests: {cpu: "1"}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: api-0
    labels: {app: api}
    annotations: {scheduler.topology/near: svc/pg=10}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api, uid: api, controller: true}]
  spec:
    nodeName: a1
    schedulerName: kubenear
    containers: [{name: app, image: registry.example.com/api:1, resources: {requests: {cpu: "1"}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: api-1
    labels: {app: api}
    annotations: {scheduler.topology/near: svc/pg=10}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api, uid: api, controller: true}]
  spec:
    nodeName: a1
    schedulerName: kubenear
    containers: [{name: app, image: registry.example.com/api:1, resources: {requests: {cpu: "1"}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: reports-0
    labels: {app: reports}
    annotations: {scheduler.topology/near: svc/pg=1}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: reports, uid: reports, controller: true}]
  spec:
    nodeName: a1
    schedulerName: kubenear
    volumes: [{name: work, emptyDir: {}}]
    containers: [{name: app, image: registry.example.com/reports:1, resources: {requests: {cpu: "1"}}}]
