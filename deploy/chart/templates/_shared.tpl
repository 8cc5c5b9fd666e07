{{- define "rollout-xds.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Takes (list $ COMPONENT). These are selectors too, so they never hold a version. */}}
{{- define "rollout-xds.labels" -}}
app.kubernetes.io/name: rollout-xds
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "rollout-xds.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* What every pod's spec starts with. Takes (list $ PODSPEC LABELS); with LABELS, replicas spread. */}}
{{- define "rollout-xds.podSpec" -}}
{{- $values := (first .).Values }}
{{- $security := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- $spec := dict "enableServiceLinks" false "securityContext" (merge $security ($values.podSecurityContext | default dict)) }}
{{- with $values.imagePullSecrets }}{{ $_ := set $spec "imagePullSecrets" . }}{{ end }}
{{- with last . }}
{{- $spread := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" (dict "matchLabels" (fromYaml .)) }}
{{- $_ := set $spec "topologySpreadConstraints" (list $spread) }}
{{- end }}
{{- toYaml (mergeOverwrite $spec (deepCopy (index . 1 | default dict))) }}
{{- end }}

{{/* The gateways with their defaults filled in, as YAML under the key "all". */}}
{{- define "rollout-xds.gateways" -}}
{{- $all := list }}
{{- $seen := dict }}
{{- range .Values.gateways }}
{{- $g := mergeOverwrite (deepCopy $.Values.proxy) (deepCopy .) }}
{{- $object := contains "/" .name }}
{{- $_ := set $g "object" $object }}
{{- $_ = set $g "istio" ($g.istio | default "") }}
{{- $_ = set $g "namespace" (ternary (dir .name) $.Release.Namespace $object) }}
{{- $_ = set $g "resource" (printf "%s-gateway-%s" $.Release.Name (base .name)) }}
{{- $key := printf "%s/%s" $g.namespace $g.resource }}
{{- if hasKey $seen $key }}{{ fail (printf "gateways: two entries would both be %s; rename one" $key) }}{{ end }}
{{- if gt (len $g.resource) 63 }}{{ fail (printf "gateways: %s is longer than the 63 characters of a Service's name" $g.resource) }}{{ end }}
{{- $_ = set $seen $key true }}
{{- if .mesh }}
{{- if or $object (hasKey $seen "mesh") }}{{ fail "gateways: only one gateway can have mesh: true, and it must be built in" }}{{ end }}
{{- if ne (dig "service" "type" "ClusterIP" .) "ClusterIP" }}{{ fail "gateways: the mesh gateway serves internal names, so its Service must be a ClusterIP" }}{{ end }}
{{- $_ = set $seen "mesh" true }}
{{- $_ = set $g "service" (merge (dict "type" "ClusterIP") (.service | default dict)) }}
{{- end }}
{{- $all = append $all $g }}
{{- end }}
{{- toYaml (dict "all" $all) }}
{{- end }}

{{/* The names in the server's certificate. localhost is for kubectl port-forward. */}}
{{- define "rollout-xds.hosts" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc {{ .Release.Name }}-peers.{{ .Release.Namespace }}.svc localhost
{{- end }}

{{/* A role and its binding. Takes (list $ KIND NAMESPACE NAME ACCOUNT RULES). */}}
{{- define "rollout-xds.role" }}
{{- $ := first . }}
{{- $kind := index . 1 }}
{{- $metadata := dict "name" (index . 3) "labels" (include "rollout-xds.labels" (list $ "rbac") | fromYaml) }}
{{- with index . 2 }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- last . | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name | quote }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ $.Release.Namespace | quote }}, name: {{ index . 4 | quote }}}
{{- end }}
