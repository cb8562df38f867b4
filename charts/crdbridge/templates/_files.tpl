{{- /* Named by its content, so that a change rolls the pods and no pod ever sees another release's files. */ -}}
{{- define "crdbridge.configMap" -}}
{{ include "crdbridge.name" . }}-{{ toJson .Values.files | sha256sum | trunc 10 }}
{{- end -}}

{{- define "crdbridge.fileData" }}
{{- $plain := dict }}
{{- $packed := dict }}
{{- range $file, $text := .Values.files }}
  {{- if hasSuffix ".gz" $file }}
    {{- $_ := set $packed $file (toString $text | nospace) }}
  {{- else }}
    {{- $_ := set $plain $file $text }}
  {{- end }}
{{- end }}
{{- range $field, $files := dict "data" $plain "binaryData" $packed }}
{{- with $files }}
{{ $field }}:
  {{- range $file, $text := . }}
  {{ quote $file }}: {{ quote $text }}
  {{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{- /* A JSON list: crds.names, and each CRD or XRD in a YAML or JSON file of `files`. */ -}}
{{- define "crdbridge.crdNames" -}}
{{- $names := .Values.crds.names -}}
{{- range $file, $text := .Values.files -}}
  {{- if and (kindIs "string" $text) (regexMatch `(?i)\.(ya?ml|json)$` $file) -}}
    {{- range regexSplit `(?m)^---(\s|$)` $text -1 -}}
      {{- $document := fromYaml . -}}
      {{- range kindIs "slice" $document.items | ternary $document.items (list $document) -}}
        {{- if and (kindIs "map" .) (has .kind (list "CustomResourceDefinition" "CompositeResourceDefinition")) -}}
          {{- $names = append $names (dig "metadata" "name" "" . | toString) -}}
          {{- if dig "spec" "claimNames" "" . -}}
            {{- $names = append $names (printf "%s.%s" .spec.claimNames.plural .spec.group) -}}
          {{- end -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $names | uniq | sortAlpha | toJson -}}
{{- end -}}
