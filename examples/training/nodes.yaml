# Eight hosts of 8 GPUs, in two racks that are also NVLink domains, and one host without GPUs.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: h1
      labels:
        kubernetes.io/hostname: h1
        topology.kubernetes.io/zone: north
        node.topology/rack: ra
        node.topology/switch: leaf-a
        nvidia.com/gpu.clique: nvl-a.0
    status:
      allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}
  - apiVersion: v1
    kind: Node
    metadata:
      name: h2
      labels:
        kubernetes.io/hostname: h2
        topology.kubernetes.io/zone: north
        node.topology/rack: ra
        node.topology/switch: leaf-a
        nvidia.com/gpu.clique: nvl-a.0
    status:
      allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}
  - apiVersion: v1
    kind: Node
    metadata:
      name: h3
      labels:
        kubernetes.io/hostname: h3
        topology.kubernetes.io/zone: north
        node.topology/rack: ra
        node.topology/switch: leaf-a
        nvidia.com/gpu.clique: nvl-a.0
    status:
      allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}
  - apiVersion: v1
    kind: Node
    metadata:
      name: h4
      labels:
        kubernetes.io/hostname: h4
        topology.kubernetes.io/zone: north
        node.topology/rack: ra
        node.topology/switch: leaf-a
        nvidia.com/gpu.clique: nvl-a.0
    status:
      allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}
  - apiVersion: v1
    kind: Node
    metadata:
      name: h5
      labels:
        kubernetes.io/hostname: h5
        topology.kubernetes.io/zone: north
        node.topology/rack: rb
        node.topology/switch: leaf-b
        nvidia.com/gpu.clique: nvl-b.0
    status:
      allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}
  - apiVersion: v1
    kind: Node
    metadata:
      name: h6
      labels:
        kubernetes.io/hostname: h6
        topology.kubernetes.io/zone: north
        node.topology/rack: rb
        node.topology/switch: leaf-b
        nvidia.com/gpu.clique: nvl-b.0
    status:
      allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}
  - apiVersion: v1
    kind: Node
    metadata:
      name: h7
      labels:
        kubernetes.io/hostname: h7
        topology.kubernetes.io/zone: north
        node.topology/rack: rb
        node.topology/switch: leaf-b
        nvidia.com/gpu.clique: nvl-b.0
    status:
      allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}
  - apiVersion: v1
    kind: Node
    metadata:
      name: h8
      labels:
        kubernetes.io/hostname: h8
        topology.kubernetes.io/zone: north
        node.topology/rack: rb
        node.topology/switch: leaf-b
        nvidia.com/gpu.clique: nvl-b.0
    status:
      allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}
  - apiVersion: v1
    kind: Node
    metadata:
      name: cpu1
      labels:
        kubernetes.io/hostname: cpu1
        topology.kubernetes.io/zone: north
        node.topology/rack: rc
        node.topology/switch: leaf-c
        example.com/pool: cpu
    status:
      allocatable: {cpu: 16, memory: 64Gi, pods: 110}
