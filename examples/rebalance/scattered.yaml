# 18 of 32 GPUs are free, but no rack has the two whole hosts that the Job needs.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: r1-a
    labels: {kubernetes.io/hostname: r1-a, node.topology/rack: r1}
  status:
    allocatable: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8", pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: r1-b
    labels: {kubernetes.io/hostname: r1-b, node.topology/rack: r1}
  status:
    allocatable: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8", pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: r2-a
    labels: {kubernetes.io/hostname: r2-a, node.topology/rack: r2}
  status:
    allocatable: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8", pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: r2-b
    labels: {kubernetes.io/hostname: r2-b, node.topology/rack: r2}
  status:
    allocatable: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8", pods: "110"}
- apiVersion: v1
  kind: Pod
  metadata:
    name: embed-0
    labels: {app: embed}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: embed, uid: embed, controller: true}]
  spec:
    nodeName: r1-a
    containers: [{name: app, image: registry.example.com/embed:1, resources: {limits: {nvidia.com/gpu: "2"}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: chat-0
    labels: {app: chat}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: chat, uid: chat, controller: true}]
  spec:
    nodeName: r1-b
    containers: [{name: app, image: registry.example.com/chat:1, resources: {limits: {nvidia.com/gpu: "4"}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: chat-1
    labels: {app: chat}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: chat, uid: chat, controller: true}]
  spec:
    nodeName: r2-a
    containers: [{name: app, image: registry.example.com/chat:1, resources: {limits: {nvidia.com/gpu: "4"}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: embed-1
    labels: {app: embed}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: embed, uid: embed, controller: true}]
  spec:
    nodeName: r2-a
    containers: [{name: app, image: registry.example.com/embed:1, resources: {limits: {nvidia.com/gpu: "2"}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: embed-2
    labels: {app: embed}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: embed, uid: embed, controller: true}]
  spec:
    nodeName: r2-b
    containers: [{name: app, image: registry.example.com/embed:1, resources: {limits: {nvidia.com/gpu: "2"}}}]
- apiVersion: batch/v1
  kind: Job
  metadata: {name: train}
  spec:
    parallelism: 2
    template:
      metadata:
        annotations: {scheduler.topology/group-size: "2", scheduler.topology/within: node.topology/rack}
      spec:
        schedulerName: kubenear
        restartPolicy: Never
        containers: [{name: app, image: registry.example.com/train:1, resources: {limits: {nvidia.com/gpu: "8"}}}]
