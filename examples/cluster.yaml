# Eight nodes: two zones, four racks, two GPU machines. Every example plans against these.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: a1
      labels:
        kubernetes.io/hostname: a1
        topology.kubernetes.io/zone: east
        node.topology/rack: r1
        node.topology/switch: leaf-1
        example.com/disk: ssd
        example.com/generation: "4"
    status:
      allocatable: {cpu: 8, memory: 32Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata:
      name: a2
      labels:
        kubernetes.io/hostname: a2
        topology.kubernetes.io/zone: east
        node.topology/rack: r1
        node.topology/switch: leaf-1
        example.com/disk: hdd
        example.com/generation: "3"
    status:
      allocatable: {cpu: 8, memory: 32Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata:
      name: a3
      labels:
        kubernetes.io/hostname: a3
        topology.kubernetes.io/zone: east
        node.topology/rack: r2
        node.topology/switch: leaf-2
        example.com/disk: ssd
        example.com/generation: "5"
    status:
      allocatable: {cpu: 8, memory: 32Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata:
      name: a4
      labels:
        kubernetes.io/hostname: a4
        topology.kubernetes.io/zone: east
        node.topology/rack: r2
        node.topology/switch: leaf-2
        example.com/disk: hdd
        example.com/generation: "2"
    status:
      allocatable: {cpu: 8, memory: 32Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata:
      name: b1
      labels:
        kubernetes.io/hostname: b1
        topology.kubernetes.io/zone: west
        node.topology/rack: r3
        node.topology/switch: leaf-3
        example.com/disk: ssd
        example.com/generation: "5"
    status:
      allocatable: {cpu: 8, memory: 32Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata:
      name: b2
      labels:
        kubernetes.io/hostname: b2
        topology.kubernetes.io/zone: west
        node.topology/rack: r3
        node.topology/switch: leaf-3
        example.com/disk: hdd
        example.com/generation: "4"
    status:
      allocatable: {cpu: 8, memory: 32Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata:
      name: gpu1
      labels:
        kubernetes.io/hostname: gpu1
        topology.kubernetes.io/zone: west
        node.topology/rack: r4
        node.topology/switch: leaf-4
        example.com/disk: ssd
        example.com/generation: "5"
        example.com/gpu-model: l40s
    spec:
      taints:
        - {key: example.com/reserved, value: gpu, effect: NoSchedule}
    status:
      allocatable: {cpu: 32, memory: 256Gi, pods: 110, nvidia.com/gpu: 4}
  - apiVersion: v1
    kind: Node
    metadata:
      name: gpu2
      labels:
        kubernetes.io/hostname: gpu2
        topology.kubernetes.io/zone: west
        node.topology/rack: r4
        node.topology/switch: leaf-4
        example.com/disk: ssd
        example.com/generation: "5"
        example.com/gpu-model: h200
    spec:
      taints:
        - {key: example.com/reserved, value: gpu, effect: NoSchedule}
    status:
      allocatable: {cpu: 32, memory: 256Gi, pods: 110, nvidia.com/gpu: 4}
