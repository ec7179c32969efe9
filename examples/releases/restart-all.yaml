# Two nodes halfway through an upgrade, and a pod that needs a feature of the newer kubelet.
apiVersion: v1
kind: Node
metadata: {name: a-old}
status:
  allocatable: {cpu: 8, memory: 32Gi, pods: 110}
  nodeInfo: {kubeletVersion: v1.35.4}
---
apiVersion: v1
kind: Node
metadata: {name: b-new}
status:
  allocatable: {cpu: 8, memory: 32Gi, pods: 110}
  nodeInfo: {kubeletVersion: v1.36.3}
  declaredFeatures: [RestartAllContainersOnContainerExits]
---
apiVersion: v1
kind: Pod
metadata: {name: trainer}
spec:
  restartPolicy: Never
  containers:
    - name: train
      image: registry.example.com/train:1
      restartPolicy: Never
      restartPolicyRules:
        - action: RestartAllContainers
          exitCodes: {operator: In, values: [42]}
