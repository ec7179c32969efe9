{{- /*
`helm upgrade --reuse-values` hands the templates the values of the installed chart, without this chart's defaults.
So no template may count on a value being there, unless the first release had it.
*/}}

{{- /* A string, integer or boolean as it was typed. Helm reads a file's integers as floats, which print as 2.0261225e+07. */}}
{{- define "kubenear.text" -}}
{{- if kindIs "float64" . -}}
  {{- if ge . 9007199254740992.0 }}{{ fail (printf "the number %v has lost digits; put it in quotes" .) }}{{ end -}}
  {{- int64 . -}}
{{- else if not (kindIs "invalid" .) -}}
  {{- . -}}
{{- end -}}
{{- end }}

{{- /* A list of maps as one JSON object of strings, as labels and annotations must be. Later maps win. */}}
{{- define "kubenear.texts" -}}
{{- $texts := dict -}}
{{- range . -}}
  {{- range $key, $value := . -}}
    {{- if not (kindIs "invalid" $value) }}{{ $_ := set $texts $key (include "kubenear.text" $value) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- toJson $texts -}}
{{- end }}

{{- /* A list of maps as one JSON object. A later map's key replaces an earlier one's whole, and null removes it. */}}
{{- define "kubenear.overlay" -}}
{{- $result := dict -}}
{{- range . -}}
  {{- range $key, $value := . -}}
    {{- if kindIs "invalid" $value }}{{ $_ := unset $result $key }}{{ else }}{{ $_ := set $result $key $value }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- toJson $result -}}
{{- end }}

{{- /* Takes the root context and a section of the values. It is empty unless that section and the chart are enabled. */}}
{{- define "kubenear.has" -}}
{{- $values := (first .).Values -}}
{{- if and (get $values (last .) | default dict).enabled (ne (toString $values.enabled) "false") }}true{{ end -}}
{{- end }}
