# Three nodes in two racks, and the devices that a driver has published for them. A notebook holds one device.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: gpu-1, labels: {kubernetes.io/hostname: gpu-1, node.topology/rack: rack-a}}
  status: {allocatable: {cpu: "32", memory: 256Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata: {name: gpu-2, labels: {kubernetes.io/hostname: gpu-2, node.topology/rack: rack-a}}
  status: {allocatable: {cpu: "32", memory: 256Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata: {name: gpu-3, labels: {kubernetes.io/hostname: gpu-3, node.topology/rack: rack-b}}
  status: {allocatable: {cpu: "32", memory: 256Gi, pods: "110"}}
- apiVersion: resource.k8s.io/v1
  kind: DeviceClass
  metadata: {name: gpu}
  spec:
    selectors:
    - cel: {expression: device.driver == 'gpu.example.com'}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: {name: gpu-1}
  spec:
    driver: gpu.example.com
    nodeName: gpu-1
    pool: {name: gpu-1, generation: 1, resourceSliceCount: 1}
    devices:
    - {name: card-0, attributes: {index: {int: 0}}, capacity: {memory: {value: 24Gi}}}
    - {name: card-1, attributes: {index: {int: 1}}, capacity: {memory: {value: 24Gi}}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: {name: gpu-2}
  spec:
    driver: gpu.example.com
    nodeName: gpu-2
    pool: {name: gpu-2, generation: 1, resourceSliceCount: 1}
    devices:
    - {name: card-0, attributes: {index: {int: 0}}, capacity: {memory: {value: 24Gi}}}
    - {name: card-1, attributes: {index: {int: 1}}, capacity: {memory: {value: 24Gi}}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: {name: gpu-3}
  spec:
    driver: gpu.example.com
    nodeName: gpu-3
    pool: {name: gpu-3, generation: 1, resourceSliceCount: 1}
    devices:
    - {name: card-0, attributes: {index: {int: 0}}, capacity: {memory: {value: 80Gi}}}
    - {name: card-1, attributes: {index: {int: 1}}, capacity: {memory: {value: 80Gi}}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: {name: notebook}
  spec:
    devices:
      requests:
      - name: card
        exactly: {deviceClassName: gpu}
  status:
    allocation:
      devices:
        results:
        - {request: card, driver: gpu.example.com, pool: gpu-3, device: card-0}
      nodeSelector:
        nodeSelectorTerms:
        - matchFields: [{key: metadata.name, operator: In, values: [gpu-3]}]
    reservedFor:
    - {resource: pods, name: notebook, uid: 5f1c}
- apiVersion: v1
  kind: Pod
  metadata: {name: notebook}
  spec:
    nodeName: gpu-3
    containers: [{name: notebook, image: example.com/notebook:1}]
    resourceClaims: [{name: gpu, resourceClaimName: notebook}]
