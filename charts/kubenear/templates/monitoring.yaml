{{- if include "kubenear.has" (list . "monitoring") }}
{{- $monitoring := .Values.monitoring }}

{{- if dig "podMonitor" "enabled" true $monitoring }}
{{- range $component := list "scheduler" "extender" }}
{{- if include "kubenear.has" (list $ $component) }}
{{- $part := list $ $component $monitoring.labels }}
{{- $name := include "kubenear.account" $part }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "kubenear.metadata" $part | nindent 2 }}
  namespace: {{ $.Release.Namespace | quote }}
spec:
  selector:
    matchLabels:
      {{- include "kubenear.selector" $part | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: {{ dig "podMonitor" "interval" "30s" $monitoring }}
      # The alerts and the dashboard select by this job, which keeps kube-scheduler's series of the same names out.
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ quote $name }}}
      {{- if and (eq $component "extender") $.Values.extender.tlsSecret }}
      {{- $authority := dict "secret" (dict "name" $.Values.extender.tlsSecret "key" "ca.crt") }}
      {{- $byDefault := dict "ca" $authority "serverName" (printf "%s.%s.svc" $name $.Release.Namespace) }}
      scheme: https
      tlsConfig: {{ include "kubenear.overlay" (list $byDefault (dig "podMonitor" "extenderTLSConfig" dict $monitoring)) }}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- if dig "rules" "enabled" true $monitoring }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "kubenear.metadata" (list . "alerts" $monitoring.labels) | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  groups:
    {{- include "kubenear.alertGroups" . | nindent 4 }}
{{- end }}

{{- if dig "dashboard" "enabled" true $monitoring }}
{{- $given := $monitoring.dashboard | default dict }}
{{- $release := printf "%s/%s" .Release.Namespace (include "kubenear.name" .) }}
{{- $dashboard := include "kubenear.forRelease" (list . "dashboard.json") | fromJson }}
{{- /* Grafana keeps one dashboard for each uid and title, and its sidecar one file for each key. */}}
{{- $uid := printf "kubenear-%s" (sha256sum $release | trunc 12) }}
{{- $_ := set $dashboard "uid" $uid }}
{{- $_ := set $dashboard "title" (printf "kubenear (%s)" $release) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kubenear.metadata" (list . "dashboard" ($given.labels | default (dict "grafana_dashboard" "1"))) | nindent 2 }}
  namespace: {{ $given.namespace | default .Release.Namespace | quote }}
  annotations: {{ include "kubenear.texts" (list $given.annotations) }}
data:
  {{ $uid }}.json: {{ toJson $dashboard | quote }}
{{- end }}
{{- end }}
