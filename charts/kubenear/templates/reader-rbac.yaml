{{- if include "kubenear.has" (list . "reader") }}
{{- $part := list . "reader" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "kubenear.metadata" $part | nindent 2 }}
rules:
  {{- include "kubenear.listEverything" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "kubenear.metadata" $part | nindent 2 }}
  namespace: kube-system
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [topology-matrix], verbs: [list]}
{{- with .Values.reader.subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "kubenear.metadata" $part | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kubenear.account" $part | quote }}}
subjects: {{ toJson . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "kubenear.metadata" $part | nindent 2 }}
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "kubenear.account" $part | quote }}}
subjects: {{ toJson . }}
{{- end }}
{{- end }}
