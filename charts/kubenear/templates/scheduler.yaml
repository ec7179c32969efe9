{{- with .Values.scheduler }}{{ if include "kubenear.has" (list $ "scheduler") }}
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
      labels: {{ include "kubenear.labels" (append $part $.Values.podLabels) }}
      annotations: {{ include "kubenear.texts" (list $.Values.podAnnotations (dict "checksum/profiles" (toJson .profiles | sha256sum))) }}
    spec:
      {{- include "kubenear.pod" $part | nindent 6 }}
      containers:
        - name: scheduler
          {{- include "kubenear.container" (list $ "HTTP") | nindent 10 }}
          args:
            - run
            # This address takes IPv6 connections too.
            - --listen=0.0.0.0:10261
            - --scheduler-name={{ .name }}
            - --log-format={{ $.Values.logFormat }}
            - --preemption={{ .preemption }}
            - {{ .dryRun | ternary "--dry-run" "--leader-elect=true" }}
            {{- with $.Values.levels }}
            - {{ printf "--levels=%s" (join "," .) | quote }}
            {{- end }}
            {{- with include "kubenear.text" .reserveAfter }}
            - --reserve-after={{ . }}
            {{- end }}
            {{- with include "kubenear.text" .restartAfter }}
            - --restart-after={{ . }}
            {{- end }}
            {{- with .kubeVersion }}
            {{- /* Unquoted, 1.40 arrives as the number 1.4. */}}
            - {{ printf "--kube-version=%s" (kindIs "string" . | ternary . (printf "%.2f" (float64 .))) | quote }}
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
          configMap: {name: {{ include "kubenear.account" $part | quote }}}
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
