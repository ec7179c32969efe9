# Two replicas that share one disk. docs/starting.md plans it against examples/cluster.yaml.
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-pages}
spec:
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce]
  csi: {driver: disk.example.com, volumeHandle: pages}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: pages}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 10Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: wiki}
spec:
  replicas: 2
  selector: {matchLabels: {app: wiki}}
  template:
    metadata: {labels: {app: wiki}}
    spec:
      containers: [{name: wiki, image: example.com/wiki:1}]
      volumes: [{name: pages, persistentVolumeClaim: {claimName: pages}}]
