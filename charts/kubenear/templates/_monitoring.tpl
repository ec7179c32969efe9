{{- /* A file of monitoring/, with its queries narrowed to this release. It takes the root context and the file's name. */}}
{{- define "kubenear.forRelease" -}}
{{- $root := first . -}}
{{- $scope := printf "namespace='%s',job='%s${1}'" $root.Release.Namespace (include "kubenear.name" $root) -}}
{{- regexReplaceAll "job='kubenear(-extender)?'" ($root.Files.Get (printf "monitoring/%s" (last .))) $scope -}}
{{- end }}

{{- /* The groups of monitoring/alerts.yaml that apply to what is installed, as YAML. It takes the root context. */}}
{{- define "kubenear.alertGroups" -}}
{{- $values := .Values -}}
{{- $given := $values.monitoring.rules | default dict -}}
{{- $binds := and $values.scheduler.enabled (not $values.scheduler.dryRun) -}}
{{- $applies := dict
  "kubenear-watching" $values.scheduler.enabled
  "kubenear-scheduling" $binds
  "kubenear-standby" (and $binds (gt (int $values.scheduler.replicas) 1))
  "kubenear-extender" $values.extender.enabled
-}}
{{- $groups := list -}}
{{- $names := list -}}
{{- range (include "kubenear.forRelease" (list . "alerts.yaml") | fromYaml).groups -}}
  {{- $component := eq .name "kubenear-extender" | ternary "extender" "scheduler" -}}
  {{- $release := dict "namespace" $.Release.Namespace "job" (include "kubenear.account" (list $ $component)) -}}
  {{- $rules := list -}}
  {{- range .rules -}}
    {{- $names = append $names .alert -}}
    {{- $_ := set . "labels" (include "kubenear.texts" (list $release .labels $given.alertLabels) | fromJson) -}}
    {{- if not (has .alert ($given.disabled | default list)) }}{{ $rules = append $rules . }}{{ end -}}
  {{- end -}}
  {{- if and $rules (get $applies .name) }}{{ $groups = append $groups (dict "name" .name "rules" $rules) }}{{ end -}}
{{- end -}}
{{- range $given.disabled -}}
  {{- if not (has . $names) -}}
    {{- fail (printf "monitoring.rules.disabled: there is no alert %s; there are %s" . (join ", " $names)) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $groups -}}
{{- end }}
