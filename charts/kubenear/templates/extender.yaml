{{- with .Values.extender }}{{ if include "kubenear.has" (list $ "extender") }}
{{- $part := list $ "extender" }}
{{ include "kubenear.identity" $part }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "kubenear.metadata" $part | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods, services]
    verbs: [list, watch]
  - apiGroups: [scheduler.topology]
    resources: [topologymatrices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
---
apiVersion: v1
kind: Service
metadata:
  {{- include "kubenear.metadata" $part | nindent 2 }}
  namespace: {{ $.Release.Namespace | quote }}
spec:
  clusterIP: {{ .clusterIP | quote }}
  ipFamilyPolicy: {{ .ipFamilyPolicy | default "PreferDualStack" }}
  # Only the copy that gave a pod its nodes knows to wait for that pod's binding.
  sessionAffinity: ClientIP
  # A copy with a stale cache still lets pods without annotations through.
  publishNotReadyAddresses: true
  selector:
    {{- include "kubenear.selector" $part | nindent 4 }}
  ports:
    - {name: http, port: 10262, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kubenear.metadata" $part | nindent 2 }}
  namespace: {{ $.Release.Namespace | quote }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "kubenear.selector" $part | nindent 6 }}
  template:
    metadata:
      labels: {{ include "kubenear.labels" (append $part $.Values.podLabels) }}
      annotations: {{ include "kubenear.texts" (list $.Values.podAnnotations) }}
    spec:
      {{- include "kubenear.pod" $part | nindent 6 }}
      {{- if and $.Values.scheduler.enabled (not $.Values.scheduler.dryRun) }}
      # kube-scheduler binds nothing while its extender is down, so it could not bring this pod back.
      schedulerName: {{ $.Values.scheduler.name | quote }}
      {{- end }}
      containers:
        - name: extender
          {{- include "kubenear.container" (list $ (empty .tlsSecret | ternary "HTTP" "HTTPS")) | nindent 10 }}
          args:
            - extender
            # This address takes IPv6 connections too.
            - --listen=0.0.0.0:10262
            - --log-format={{ $.Values.logFormat }}
            {{- with $.Values.levels }}
            - {{ printf "--levels=%s" (join "," .) | quote }}
            {{- end }}
            {{- if .tlsSecret }}
            - --tls-cert-file=/etc/kubenear/tls.crt
            - --tls-private-key-file=/etc/kubenear/tls.key
            - --client-ca-file=/etc/kubenear/ca.crt
            {{- end }}
            {{- range .extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 10262}
          resources: {{ toJson .resources }}
      {{- if .tlsSecret }}
          volumeMounts:
            - {name: tls, mountPath: /etc/kubenear, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ .tlsSecret | quote }}}
      {{- end }}
{{- end }}{{ end }}
