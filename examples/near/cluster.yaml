# A cloud cluster with three zones and no matrix. Its database runs in zone-b.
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
    name: a2
    labels: {kubernetes.io/hostname: a2, topology.kubernetes.io/zone: zone-a}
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
  kind: Node
  metadata:
    name: c1
    labels: {kubernetes.io/hostname: c1, topology.kubernetes.io/zone: zone-c}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: c2
    labels: {kubernetes.io/hostname: c2, topology.kubernetes.io/zone: zone-c}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
- apiVersion: v1
  kind: Service
  metadata: {name: pg, namespace: data}
  spec:
    selector: {app: pg}
    ports: [{port: 5432}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: pg-0
    namespace: data
    labels: {app: pg}
  spec:
    nodeName: b1
    containers:
    - {name: postgres, image: "postgres:17", resources: {requests: {cpu: "2"}}}
  status: {phase: Running}
