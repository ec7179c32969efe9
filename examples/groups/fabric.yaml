# Three racks whose host names say nothing of where they are. Rack r1 has 3 hosts, r2 has 2 and r3 has 1.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: gpu-1
      labels: {kubernetes.io/hostname: gpu-1, node.topology/rack: r1}
    status:
      allocatable: {cpu: "96", memory: 1Ti, pods: "110", nvidia.com/gpu: "8"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: gpu-2
      labels: {kubernetes.io/hostname: gpu-2, node.topology/rack: r2}
    status:
      allocatable: {cpu: "96", memory: 1Ti, pods: "110", nvidia.com/gpu: "8"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: gpu-3
      labels: {kubernetes.io/hostname: gpu-3, node.topology/rack: r1}
    status:
      allocatable: {cpu: "96", memory: 1Ti, pods: "110", nvidia.com/gpu: "8"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: gpu-4
      labels: {kubernetes.io/hostname: gpu-4, node.topology/rack: r2}
    status:
      allocatable: {cpu: "96", memory: 1Ti, pods: "110", nvidia.com/gpu: "8"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: gpu-5
      labels: {kubernetes.io/hostname: gpu-5, node.topology/rack: r1}
    status:
      allocatable: {cpu: "96", memory: 1Ti, pods: "110", nvidia.com/gpu: "8"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: gpu-6
      labels: {kubernetes.io/hostname: gpu-6, node.topology/rack: r3}
    status:
      allocatable: {cpu: "96", memory: 1Ti, pods: "110", nvidia.com/gpu: "8"}
