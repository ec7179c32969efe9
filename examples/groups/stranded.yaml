# A group of two that has to stay in one rack. Another pod has taken the node that its second member had.
apiVersion: v1
kind: Pod
metadata:
  name: tune-0
  annotations:
    scheduler.topology/group: tune
    scheduler.topology/group-size: "2"
    scheduler.topology/max-distance: "0"
spec:
  schedulerName: kubenear
  nodeName: a1
  containers:
    - name: worker
      image: registry.example.com/tune:1
      resources:
        requests: {cpu: "6"}
---
apiVersion: v1
kind: Pod
metadata:
  name: tune-1
  annotations:
    scheduler.topology/group: tune
    scheduler.topology/group-size: "2"
    scheduler.topology/max-distance: "0"
spec:
  schedulerName: kubenear
  containers:
    - name: worker
      image: registry.example.com/tune:1
      resources:
        requests: {cpu: "6"}
---
apiVersion: v1
kind: Pod
metadata:
  name: report
spec:
  nodeName: a2
  containers:
    - name: report
      image: registry.example.com/report:1
      resources:
        requests: {cpu: "4"}
