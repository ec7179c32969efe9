{{- if include "kubenear.has" (list . "rebalance") }}
{{- $part := list . "rebalance" }}
{{- /* With `helm upgrade --reuse-values`, the defaults of values.yaml are missing. */}}
{{- $defaults := dict "schedule" "17 * * * *" "apply" true "maxMoves" 10 "minGain" 0 "resources" (dict "requests" (dict "cpu" "250m" "memory" "512Mi")) }}
{{- $profiles := .Values.scheduler.profiles }}
{{- with include "kubenear.overlay" (list $defaults .Values.rebalance) | fromJson }}
{{ include "kubenear.identity" $part }}
{{- if .apply }}
  # Only one run at a time may move pods.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kubenear-rebalance], verbs: [get, update]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "kubenear.metadata" $part | nindent 2 }}
rules:
  {{- include "kubenear.listEverything" . | nindent 2 }}
  {{- if .apply }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # To put its taint on nodes, and to take off one that a killed run has left.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  {{- end }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "kubenear.cronJob" $ | quote }}
  labels: {{ include "kubenear.labels" (append $part (dict "app.kubernetes.io/managed-by" $.Release.Service)) }}
  namespace: {{ $.Release.Namespace | quote }}
spec:
  schedule: {{ quote .schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A run that has stopped at an unready replacement must not go on to the next pod at once.
      backoffLimit: 0
      template:
        metadata:
          labels: {{ include "kubenear.labels" (append $part $.Values.podLabels) }}
          annotations: {{ include "kubenear.texts" (list $.Values.podAnnotations) }}
        spec:
          {{- /* It has to start even if a killed run has left every node held, and it must preempt no pod. */}}
          {{- $pod := include "kubenear.pod" $part | fromYaml }}
          {{- $hold := dict "key" "rebalance.kubenear/held-for" "operator" "Exists" }}
          {{- $own := dict "tolerations" (append ($pod.tolerations | default list) $hold) "restartPolicy" "Never" }}
          {{- include "kubenear.overlay" (list (omit $pod "priorityClassName") $own) | fromJson | toYaml | nindent 10 }}
          containers:
            - name: rebalance
              {{- include "kubenear.image" $ | nindent 14 }}
              args:
                - rebalance
                {{- if .apply }}
                - --apply
                {{- end }}
                {{- if hasKey . "maxMoves" }}
                - --max-moves={{ include "kubenear.text" .maxMoves }}
                {{- end }}
                - --min-gain={{ .minGain | default 0 }}
                {{- if .allowDowntime }}
                - --allow-downtime
                {{- end }}
                {{- with .timeout }}
                - --timeout={{ . }}
                {{- end }}
                {{- with $.Values.levels }}
                - {{ printf "--levels=%s" (join "," .) | quote }}
                {{- end }}
                {{- with $.Values.scheduler.kubeVersion }}
                - {{ printf "--kube-version=%s" (kindIs "string" . | ternary . (printf "%.2f" (float64 .))) | quote }}
                {{- end }}
                {{- if $profiles }}
                - --config=/etc/kubenear/config.json
                {{- end }}
                {{- range .extraArgs }}
                - {{ quote . }}
                {{- end }}
              resources: {{ toJson .resources }}
          {{- if $profiles }}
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
  config.json: {{ dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" "profiles" $profiles | toJson | quote }}
          {{- end }}
{{- end }}
{{- end }}
