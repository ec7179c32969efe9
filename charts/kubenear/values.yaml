image:
  # There is no published image. Build the Dockerfile, push it, and name it here.
  repository: kubenear
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Label keys, widest first. They replace the default levels and the matrix's.
levels: []
# text or json
logFormat: json

priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
podAnnotations: {}

scheduler:
  enabled: true
  # The schedulerName of the pods to schedule.
  name: kubenear
  replicas: 2
  # With false, it gets no right to delete pods.
  preemption: true
  # Decide and log, with the right to read and nothing else.
  dryRun: false
  # The profiles of a KubeSchedulerConfiguration.
  profiles: []
  extraArgs: []
  resources:
    requests: {cpu: 250m, memory: 512Mi}

extender:
  enabled: false
  # A Secret with tls.crt, tls.key and ca.crt. With it, only clients with a certificate from ca.crt are answered.
  tlsSecret: ""
  # kube-scheduler often cannot resolve Service names, so give it an address that stays.
  clusterIP: ""
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
