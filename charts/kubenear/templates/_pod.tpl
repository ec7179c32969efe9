{{- /* What the pods of all components share. It takes the root context and the component. */}}
{{- define "kubenear.pod" -}}
{{- $values := (first .).Values -}}
{{- $ownPods := dict "matchLabels" (include "kubenear.selector" . | fromYaml) -}}

{{- $affinity := dict -}}
{{- if eq (last .) "scheduler" -}}
  {{- $apart := dict "weight" 100 "podAffinityTerm" (dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $ownPods) -}}
  {{- $affinity = dict "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list $apart)) -}}
{{- end -}}

{{- $spread := list -}}
{{- range $values.topologySpreadConstraints -}}
  {{- $spread = append $spread (include "kubenear.overlay" (list (dict "labelSelector" $ownPods) .) | fromJson) -}}
{{- end -}}

{{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") -}}

serviceAccountName: {{ include "kubenear.account" . | quote }}
priorityClassName: {{ $values.priorityClassName | quote }}
imagePullSecrets: {{ toJson $values.image.pullSecrets }}
nodeSelector: {{ include "kubenear.texts" (list $values.nodeSelector) }}
tolerations: {{ toJson $values.tolerations }}
affinity: {{ include "kubenear.overlay" (list $affinity $values.affinity) }}
topologySpreadConstraints: {{ toJson $spread }}
securityContext: {{ include "kubenear.overlay" (list $restricted $values.podSecurityContext) }}
{{- end }}

{{- /* The image and the security context of a container. It takes the root context. */}}
{{- define "kubenear.image" -}}
{{- $image := .Values.image -}}
{{- $reference := printf "%s:%s" $image.repository (include "kubenear.text" $image.tag | default .Chart.AppVersion) -}}
{{- if $image.digest }}{{ $reference = printf "%s@%s" $image.repository $image.digest }}{{ end -}}
{{- $restricted := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
image: {{ quote $reference }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext: {{ include "kubenear.overlay" (list $restricted .Values.securityContext) }}
{{- end }}

{{- /* A container that serves probes. It takes the root context and the probes' scheme. */}}
{{- define "kubenear.container" -}}
{{ include "kubenear.image" (first .) }}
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
