# Three mistakes, for the example in lint.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels: {app: gateway}
      tolerations:
        - operator: Exists
      containers:
        - name: gateway
          image: example.com/gateway:1
          resources:
            requests: {cpu: 500m, memory: 512m}
