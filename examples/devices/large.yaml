apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: large}
spec:
  devices:
    requests:
    - name: cards
      exactly:
        deviceClassName: gpu
        count: 2
        selectors:
        - cel:
            expression: device.capacity['gpu.example.com'].memory.compareTo(quantity('40Gi')) >= 0
---
apiVersion: v1
kind: Pod
metadata: {name: serve}
spec:
  resourceClaims:
  - {name: gpus, resourceClaimName: large}
  containers:
  - name: serve
    image: example.com/serve:1
    resources:
      claims: [{name: gpus}]
