{{- define "kubenear.name" -}}
{{- $name := .Values.nameOverride | default "kubenear" -}}
{{- $whole := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{ .Values.fullnameOverride | default $whole | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- /* A CronJob's name may have 52 characters. */}}
{{- define "kubenear.cronJob" -}}
{{ include "kubenear.name" . | trunc 42 | trimSuffix "-" }}-rebalance
{{- end }}

{{- /* These take a list that starts with the root context and a component, such as "scheduler" or "extender". */}}

{{- define "kubenear.selector" -}}
app.kubernetes.io/name: {{ (first .).Values.nameOverride | default "kubenear" | quote }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "kubenear.account" -}}
{{ include "kubenear.name" (first .) }}{{ if ne (index . 1) "scheduler" }}-{{ index . 1 }}{{ end }}
{{- end }}

{{- /* Any further items of the list are maps of more labels. */}}
{{- define "kubenear.labels" -}}
{{- $selector := include "kubenear.selector" . | fromYaml -}}
{{- $given := prepend (rest (rest .)) (first .).Values.commonLabels -}}
{{- range $key, $_ := include "kubenear.texts" $given | fromJson -}}
  {{- if hasKey $selector $key }}{{ fail (printf "the label %s cannot be set, as the chart selects its pods by it" $key) }}{{ end -}}
{{- end -}}
{{- include "kubenear.texts" (append $given $selector) -}}
{{- end }}

{{- define "kubenear.metadata" -}}
name: {{ include "kubenear.account" . | quote }}
labels: {{ include "kubenear.labels" (append . (dict "app.kubernetes.io/managed-by" (first .).Release.Service)) }}
{{- end }}

{{- define "kubenear.binding" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "kubenear.account" . | quote }}
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{- /* The account, the binding of its ClusterRole, and the right to read the matrix's ConfigMap. */}}
{{- define "kubenear.identity" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kubenear.metadata" . | nindent 2 }}
  namespace: {{ (first .).Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "kubenear.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kubenear.account" . | quote }}}
{{ include "kubenear.binding" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "kubenear.metadata" . | nindent 2 }}
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "kubenear.account" . | quote }}}
{{ include "kubenear.binding" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "kubenear.metadata" . | nindent 2 }}
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [topology-matrix]
    verbs: [list, watch]
{{- end }}
