# A NodePool with no nodes, and a Job for it. docs/new-nodes.md plans it against examples/cluster.yaml.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: batch}
spec:
  limits: {cpu: 20}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]
      taints: [{key: batch, effect: NoSchedule}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: render}
spec:
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {karpenter.sh/nodepool: batch}
      tolerations: [{key: batch, operator: Exists}]
      containers: [{name: render, image: example.com/render:1, resources: {requests: {cpu: 6}}}]
