# Any one term is enough, and all the expressions of a term must hold. The nodeSelector applies as well.
# a3 meets the first term and b1 the second.
apiVersion: v1
kind: Pod
metadata:
  name: indexer
spec:
  nodeSelector:
    example.com/disk: ssd
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: topology.kubernetes.io/zone, operator: In, values: [east]}
              - {key: example.com/generation, operator: Gt, values: ["4"]}
          - matchExpressions:
              - {key: topology.kubernetes.io/zone, operator: NotIn, values: [east]}
              - {key: example.com/gpu-model, operator: DoesNotExist}
  containers:
    - name: indexer
      image: example.com/indexer:1
      resources:
        requests: {cpu: 2, memory: 4Gi}
