{{- define "kubenear.name" -}}
{{ (contains "kubenear" .Release.Name | ternary .Release.Name (printf "%s-kubenear" .Release.Name)) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- /* These take a list: the root context, and "scheduler" or "extender". */}}

{{- define "kubenear.selector" -}}
app.kubernetes.io/name: kubenear
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "kubenear.account" -}}
{{ include "kubenear.name" (first .) }}{{ if eq (last .) "extender" }}-extender{{ end }}
{{- end }}

{{- define "kubenear.metadata" -}}
name: {{ include "kubenear.account" . }}
labels:
  {{- include "kubenear.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "kubenear.binding" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "kubenear.account" . }}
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
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kubenear.account" . }}}
{{ include "kubenear.binding" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "kubenear.metadata" . | nindent 2 }}
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "kubenear.account" . }}}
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

{{- define "kubenear.pod" -}}
{{- $values := (first .).Values -}}
serviceAccountName: {{ include "kubenear.account" . }}
priorityClassName: {{ $values.priorityClassName | quote }}
imagePullSecrets: {{ toJson $values.image.pullSecrets }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- /* This one takes the root context and the probes' scheme. */}}
{{- define "kubenear.container" -}}
{{- $root := first . -}}
image: {{ printf "%s:%v" $root.Values.image.repository ($root.Values.image.tag | default $root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
livenessProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ last . }}}
  timeoutSeconds: 10
  periodSeconds: 15
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http, scheme: {{ last . }}}
  timeoutSeconds: 5
  periodSeconds: 5
{{- end }}
