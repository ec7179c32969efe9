image:
  # When you install from a clone, build the Dockerfile, push the image, and name it here.
  repository: kubenear
  # Default: the chart's appVersion.
  tag: ""
  # Such as sha256:0123... It outranks the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Label keys, widest first. They replace the default levels and the matrix's.
levels: []
# text or json
logFormat: json

# In place of "kubenear" in names and in the label app.kubernetes.io/name. Set it before the first install.
nameOverride: ""
# In place of the whole name, RELEASE-kubenear.
fullnameOverride: ""
# For every object and pod.
commonLabels: {}
podLabels: {}
podAnnotations: {}

priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
# Each of nodeAffinity, podAffinity and podAntiAffinity that is given is used as it is.
# Without a podAntiAffinity, the scheduler's copies prefer different hosts.
affinity: {}
# One that has no labelSelector spreads the pods of its own Deployment.
topologySpreadConstraints: []

# These two are laid over settings that meet the restricted Pod Security Standard.
# On OpenShift, which assigns the ids itself, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
securityContext: {}

scheduler:
  enabled: true
  # The schedulerName of the pods to schedule.
  name: kubenear
  replicas: 2
  # With false, it gets no right to delete or evict pods.
  preemption: true
  # Decide and log, with the right to read and nothing else.
  dryRun: false
  # Reserve room for the oldest group that has waited this long, such as 10m. Default: never.
  reserveAfter: ""
  # Restart a group with `disruption: group` once a lost member has found no place for this long. Default: 5m.
  restartAfter: ""
  # The Kubernetes release whose scheduler to copy, such as "1.34". Default: the API server's.
  kubeVersion: ""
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
  ipFamilyPolicy: PreferDualStack
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}

# A CronJob that moves running pods back near what they call. It has an account of its own.
rebalance:
  enabled: false
  schedule: "17 * * * *"
  # With false, it only prints the moves, and has the right to read and nothing else.
  apply: true
  # The most pods to move in one run.
  maxMoves: 10
  # The least by which a move has to lower the cost.
  minGain: 0
  # Move a workload's only ready pod too.
  allowDowntime: false
  # How long each replacement has to become ready. Default: 5m.
  timeout: ""
  extraArgs: []
  resources:
    requests: {cpu: 250m, memory: 512Mi}

# Roles for people and pipelines that only ask questions: every command but run, extender and rebalance --apply.
reader:
  enabled: false
  # Whom to bind them to, such as [{kind: Group, name: developers}].
  subjects: []

monitoring:
  # The PodMonitors and the PrometheusRule need the Prometheus Operator's definitions.
  enabled: false
  # For those objects: the labels by which your Prometheus selects them, such as {release: kube-prometheus-stack}.
  labels: {}
  podMonitor:
    enabled: true
    interval: 30s
    # How to verify an extender that has a tlsSecret. Default: by that Secret's ca.crt, as NAME.NAMESPACE.svc.
    extenderTLSConfig: {}
  rules:
    enabled: true
    # Names of alerts to leave out.
    disabled: []
    # For every alert, such as {team: platform}.
    alertLabels: {}
  dashboard:
    # A ConfigMap for Grafana's sidecar. It gets the label grafana_dashboard: "1", unless other labels are given.
    enabled: true
    labels: {}
    annotations: {}
    # Default: the release's.
    namespace: ""
