{{- with .Values.scheduler }}{{ if .enabled }}
{{- $part := list $ "scheduler" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kubenear.metadata" $part | nindent 2 }}
  namespace: {{ $.Release.Namespace | quote }}
spec:
  replicas: {{ .dryRun | ternary (min 1 .replicas) .replicas }}
  selector:
    matchLabels:
      {{- include "kubenear.selector" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "kubenear.selector" $part | nindent 8 }}
      annotations: {{ merge (dict "checksum/profiles" (toJson .profiles | sha256sum)) $.Values.podAnnotations | toJson }}
    spec:
      {{- include "kubenear.pod" $part | nindent 6 }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "kubenear.selector" $part | nindent 20 }}
      containers:
        - name: scheduler
          {{- include "kubenear.container" (list $ "HTTP") | nindent 10 }}
          args:
            - run
            - --listen=0.0.0.0:10261
            - --scheduler-name={{ .name }}
            - --log-format={{ $.Values.logFormat }}
            - --preemption={{ .preemption }}
            - {{ .dryRun | ternary "--dry-run" "--leader-elect=true" }}
            {{- with $.Values.levels }}
            - {{ printf "--levels=%s" (join "," .) | quote }}
            {{- end }}
            {{- if .profiles }}
            - --config=/etc/kubenear/config.json
            {{- end }}
            {{- range .extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 10261}
          resources: {{ toJson .resources }}
      {{- if .profiles }}
          volumeMounts:
            - {name: config, mountPath: /etc/kubenear, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ include "kubenear.account" $part }}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kubenear.metadata" $part | nindent 2 }}
  namespace: {{ $.Release.Namespace | quote }}
data:
  config.json: {{ dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" "profiles" .profiles | toJson | quote }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "kubenear.metadata" $part | nindent 2 }}
  namespace: {{ $.Release.Namespace | quote }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "kubenear.selector" $part | nindent 6 }}
{{- end }}{{ end }}
