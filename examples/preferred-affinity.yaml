# a3 and b1 match both preferences, for 100; a1 matches one, for 90. Once a3 and b1 each hold a replica,
# spreading and free room outvote those 10 points. With --config examples/config/preferences-win.yaml they do not.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
spec:
  replicas: 4
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 90
              preference:
                matchExpressions:
                  - {key: example.com/disk, operator: In, values: [ssd]}
            - weight: 10
              preference:
                matchExpressions:
                  - {key: example.com/generation, operator: Gt, values: ["4"]}
      containers:
        - name: storefront
          image: example.com/storefront:12
          resources:
            requests: {cpu: 2, memory: 8Gi}
