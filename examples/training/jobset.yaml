# Two Jobs of three hosts. All six pods start together, and each Job stays in one rack.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: pretrain
spec:
  replicatedJobs:
    - name: workers
      replicas: 2
      template:
        spec:
          parallelism: 3
          completions: 3
          template:
            metadata:
              annotations:
                scheduler.topology/group-size: auto
                scheduler.topology/slice-size: "3"
                scheduler.topology/slice-within: node.topology/rack
            spec:
              schedulerName: kubenear
              restartPolicy: Never
              containers:
                - name: train
                  image: registry.example.com/train:1
                  resources:
                    limits: {nvidia.com/gpu: 8}
