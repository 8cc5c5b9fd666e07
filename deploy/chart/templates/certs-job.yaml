{{- define "rollout-xds.certsPod" -}}
serviceAccountName: {{ .Release.Name }}-certs
restartPolicy: OnFailure
containers:
  - name: certs
    image: {{ include "rollout-xds.image" . }}
    args:
      - certs
      - --secrets={{ .Release.Name }}
      - --namespace={{ .Release.Namespace }}
      - --client-namespace={{ .Values.argoNamespace }}
      - --valid-for=2160h
      {{- range include "rollout-xds.hosts" . | splitList " " }}
      - --host={{ . }}
      {{- end }}
      {{- range .Values.gateways }}
      - --gateway={{ .name }}
      {{- end }}
    resources:
      requests: {cpu: 10m, memory: 32Mi}
      limits: {cpu: 500m, memory: 128Mi}
    {{- include "rollout-xds.containerSecurity" . | nindent 4 }}
{{- end }}

{{/*
Takes `server`. The Job runs where the replicas do, but without their sidecars, which would keep it from ending,
and without an init container that mounts one of the chart's volumes, which it lacks.
*/}}
{{- define "rollout-xds.certsValues" -}}
{{- $given := .podSpec | default dict }}
{{- $volumes := dict }}
{{- range concat ($given.volumes | default list) (.extraVolumes | default list) }}
{{- $_ := set $volumes .name true }}
{{- end }}
{{- $kept := list }}
{{- range $given.initContainers }}
{{- $fits := true }}
{{- range .volumeMounts }}{{ $fits = and $fits (hasKey $volumes .name) }}{{ end }}
{{- if $fits }}{{ $kept = append $kept . }}{{ end }}
{{- end }}
{{- $podSpec := omit $given "containers" "initContainers" }}
{{- with $kept }}{{ $_ := set $podSpec "initContainers" . }}{{ end }}
{{- toYaml (dict "podSpec" $podSpec "extraVolumes" .extraVolumes) }}
{{- end }}

{{- /* Helm's own genCA would make new certificates at every Argo CD sync, which renders with no cluster. */}}
{{- define "rollout-xds.certsJob" -}}
{{- $values := include "rollout-xds.certsValues" .Values.server | fromYaml -}}
backoffLimit: 10
template:
  metadata:
    labels: {{- include "rollout-xds.objectLabels" (list . "certs") | nindent 6 }}
  spec: {{- include "rollout-xds.podSpec" (list . (include "rollout-xds.certsPod" .) $values "") | nindent 4 }}
{{- end }}

{{- if eq .Values.certificates.source "job" }}
{{- $name := print .Release.Name "-certs" }}
{{- $labels := include "rollout-xds.objectLabels" (list . "certs") }}
{{- $job := include "rollout-xds.certsJob" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
---
# A Job cannot be edited, so its name changes with its spec.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-{{ sha256sum $job | trunc 8 }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec: {{- $job | nindent 2 }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  schedule: 17 10 * * 2
  concurrencyPolicy: Replace
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec: {{- $job | nindent 6 }}

{{- $admin := print .Release.Name "-admin" }}
{{- $secrets := dict .Values.argoNamespace (list $admin) }}
{{- $_ := set $secrets .Release.Namespace (list (print .Release.Name "-ca") (print .Release.Name "-server") $admin) }}
{{- range (include "rollout-xds.gateways" . | fromYaml).all }}
{{- $_ = set $secrets .namespace (append (get $secrets .namespace | default list) .resource) }}
{{- end }}
{{- range $namespace, $names := $secrets }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" $names "verbs" (list "get" "create" "patch") }}
{{- include "rollout-xds.role" (list $ "Role" $namespace $name $name (toYaml (list $rule))) }}
{{- end }}
{{- end }}
