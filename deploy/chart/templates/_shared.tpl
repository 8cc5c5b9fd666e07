{{- define "rollout-xds.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Takes (list $ COMPONENT). These are selectors too, so they never hold a version. */}}
{{- define "rollout-xds.labels" -}}
app.kubernetes.io/name: rollout-xds
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ OWN MORE...): OWN as YAML, and maps. Adds commonLabels and then MORE, less those that select. */}}
{{- define "rollout-xds.allLabels" -}}
{{- $labels := deepCopy ((first .).Values.commonLabels | default dict) }}
{{- range slice . 2 }}{{ $labels = mergeOverwrite $labels (. | default dict) }}{{ end }}
{{- $labels = omit $labels "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/component" }}
{{- $labels = omit $labels "rollout-xds/proxy" "gateway.networking.k8s.io/gateway-name" }}
{{- toYaml (mergeOverwrite $labels (fromYaml (index . 1))) }}
{{- end }}

{{/* Takes (list $ COMPONENT). The labels of an object, and never a selector. */}}
{{- define "rollout-xds.objectLabels" -}}
{{ include "rollout-xds.allLabels" (list (first .) (include "rollout-xds.labels" .)) }}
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
{{- if $g.mesh }}
{{- if or $object (hasKey $seen "mesh") }}{{ fail "gateways: only one gateway can have mesh: true, and it must be built in" }}{{ end }}
{{- $_ = set $seen "mesh" true }}
{{- end }}
{{- /* A gateway that has `mesh` from `proxy` keeps that one's Service too, so an upgrade never closes it in silence. */}}
{{- if .mesh }}
{{- if ne (dig "service" "type" "ClusterIP" .) "ClusterIP" }}{{ fail "gateways: the mesh gateway serves internal names, so its Service must be a ClusterIP" }}{{ end }}
{{- $_ = set $g "service" (merge (dict "type" "ClusterIP") (.service | default dict)) }}
{{- end }}
{{- if $g.shortNames }}
{{- if not $g.mesh }}{{ fail (printf "gateways: %s has shortNames, which only the mesh gateway serves; move it to the gateway with mesh: true" .name) }}{{ end }}
{{- if ne $g.shortNames ($.Values.watchNamespace | default $g.shortNames) }}
{{- fail (printf "gateways: %s has shortNames: %s, but watchNamespace hides all namespaces but %s; name the same one in both" .name $g.shortNames $.Values.watchNamespace) }}
{{- end }}
{{- end }}
{{- /* The mesh gateway lists the ports of many Services, which may be the same. */}}
{{- $_ = set $g "ports" (uniq ($g.ports | default list)) }}
{{- range $g.ports }}
{{- if and $object (gt (int .) 55535) }}{{ fail (printf "gateways: %s has the port %v, but its proxies listen 10000 higher; use 55535 at most" $g.name .) }}{{ end }}
{{- end }}
{{- /* A gateway's own policy goes over one that `proxy` has in service.spec. */}}
{{- if (.service).externalTrafficPolicy }}
{{- $_ = unset ($g.service.spec | default dict) "externalTrafficPolicy" }}
{{- end }}
{{- $_ = set $g "service" (include "rollout-xds.service" (list $g.service $g.mesh) | fromYaml) }}
{{- $all = append $all $g }}
{{- end }}
{{- toYaml (dict "all" $all) }}
{{- end }}

{{/* Takes (list SERVICE MESH). A gateway's `service`, with all that the values decide of the Service under `spec`. */}}
{{- define "rollout-xds.service" -}}
{{- $service := first . }}
{{- $given := $service.spec | default dict }}
{{- $spec := merge (omit $given "selector" "ports") (dict "type" ($service.type | default "ClusterIP")) }}
{{- if and (last .) (ne $spec.type "ClusterIP") }}{{ fail "gateways: the mesh gateway serves internal names, so its Service must be a ClusterIP" }}{{ end }}
{{- /* The API server refuses the policy on a ClusterIP, which may have it from `proxy`. */}}
{{- if and $service.externalTrafficPolicy (or (ne $spec.type "ClusterIP") $spec.externalIPs) }}
{{- $spec = merge $spec (pick $service "externalTrafficPolicy") }}
{{- end }}
{{- toYaml (dict "annotations" $service.annotations "spec" $spec "ignored" (pick $given "selector" "ports" | keys | sortAlpha)) }}
{{- end }}

{{/* The names in the server's certificate. localhost is for kubectl port-forward. */}}
{{- define "rollout-xds.hosts" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc {{ .Release.Name }}-peers.{{ .Release.Namespace }}.svc localhost
{{- end }}

{{/* A role and its binding. Takes (list $ KIND NAMESPACE NAME ACCOUNT RULES). */}}
{{- define "rollout-xds.role" }}
{{- $ := first . }}
{{- $kind := index . 1 }}
{{- $metadata := dict "name" (index . 3) "labels" (include "rollout-xds.objectLabels" (list $ "rbac") | fromYaml) }}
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
