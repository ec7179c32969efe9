{{- /* The rules of a ClusterRole that may list every kind that the offline commands read, but for the matrix's ConfigMap. */}}
{{- define "kubenear.listEverything" -}}
- apiGroups: [""]
  resources: [limitranges, namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers, resourcequotas, services]
  verbs: [list]
- {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
- {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
  verbs: [list]
- {apiGroups: [scheduling.k8s.io], resources: [podgroups, priorityclasses, workloads], verbs: [list]}
- apiGroups: [storage.k8s.io]
  resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
  verbs: [list]
- {apiGroups: [scheduler.topology], resources: [topologymatrices], verbs: [list]}
# Other projects' workloads, groups and autoscalers.
- {apiGroups: [argoproj.io], resources: [rollouts], verbs: [list]}
- {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list]}
- {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list]}
- {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list]}
- {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list]}
- {apiGroups: [kubeflow.org], resources: [mpijobs, pytorchjobs], verbs: [list]}
- {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list]}
- {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [list]}
- {apiGroups: [scheduling.run.ai, scheduling.volcano.sh, scheduling.x-k8s.io], resources: [podgroups], verbs: [list]}
- {apiGroups: [trainer.kubeflow.org], resources: [clustertrainingruntimes, trainingruntimes, trainjobs], verbs: [list]}
{{- end }}
