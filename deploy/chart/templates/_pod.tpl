{{- define "rollout-xds.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* What a podSpec may replace. Takes (list $ SELECTOR); with a SELECTOR, replicas spread. */}}
{{- define "rollout-xds.podDefaults" -}}
{{- $security := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
enableServiceLinks: false
securityContext: {{ merge $security ((first .).Values.podSecurityContext | default dict) | toJson }}
{{- with last . }}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector: {matchLabels: {{ fromYaml . | toJson }}}
{{- end }}
{{- end }}

{{/*
A pod's spec. Takes (list $ OWN VALUES SELECTOR): the chart's part as YAML, and `server` or a gateway.
Their podSpec goes over the defaults and under OWN, and its lists of named things add to OWN's.
*/}}
{{- define "rollout-xds.podSpec" -}}
{{- $ := first . }}
{{- $own := fromYaml (index . 1) }}
{{- with $own.Error }}{{ fail . }}{{ end }}
{{- $values := index . 2 }}
{{- $given := deepCopy ($values.podSpec | default dict) }}
{{- $spec := mergeOverwrite (include "rollout-xds.podDefaults" (list $ (last .)) | fromYaml) $given $own }}
{{- $_ := set $given "volumes" (concat ($given.volumes | default list) ($values.extraVolumes | default list)) }}
{{- range $key := list "initContainers" "containers" "volumes" }}
{{- with concat (get $own $key | default list) (get $given $key | default list) }}
{{- include "rollout-xds.unique" (list $key "name" .) }}
{{- $_ = set $spec $key . }}
{{- end }}
{{- end }}
{{- with concat ($.Values.imagePullSecrets | default list) ($given.imagePullSecrets | default list) }}
{{- $_ = set $spec "imagePullSecrets" (uniq .) }}
{{- end }}
{{- include "rollout-xds.unique" (list "volume mounts" "mountPath" ((first $own.containers).volumeMounts | default list)) }}
{{- toYaml $spec }}
{{- end }}

{{/* Takes (list WHAT FIELD ITEMS), and fails if two items have the same FIELD. */}}
{{- define "rollout-xds.unique" -}}
{{- $seen := dict }}
{{- range $item := last . }}
{{- $value := get $item (index $ 1) | toString }}
{{- if hasKey $seen $value }}
{{- fail (printf "two %s of a pod have the %s %q: yours are added to the chart's, so choose another" (first $) (index $ 1) $value) }}
{{- end }}
{{- $_ := set $seen $value true }}
{{- end }}
{{- end }}
