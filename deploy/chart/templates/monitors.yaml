{{- /* Takes (list $ LABELS). Prometheus may choose these objects by any label, so none is left out. */}}
{{- define "rollout-xds.monitorLabels" -}}
{{- $common := include "rollout-xds.allLabels" (list (first .) "") | fromYaml }}
{{- mergeOverwrite $common (last . | default dict) | toJson }}
{{- end }}

{{- if .Values.serviceMonitor.enabled }}
{{- $namespaces := list .Release.Namespace }}
{{- range (include "rollout-xds.gateways" . | fromYaml).all }}{{ $namespaces = append $namespaces .namespace }}{{ end }}
# honorLabels keeps the namespace label of the metrics, which is the Rollout's.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "rollout-xds.monitorLabels" (list . .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "rollout-xds.labels" (list . "server") | nindent 6 }}
  endpoints:
    - port: admin
      honorLabels: true
      {{- if .Values.server.adminTLS }}
      scheme: https
      tlsConfig:
        serverName: {{ .Release.Name }}.{{ .Release.Namespace }}.svc
        ca: {secret: {name: {{ .Release.Name }}-server, key: ca.crt}}
      {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}-proxies
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "rollout-xds.monitorLabels" (list . .Values.serviceMonitor.labels) }}
spec:
  namespaceSelector:
    matchNames: {{ uniq $namespaces | toJson }}
  selector:
    matchLabels: {{- include "rollout-xds.labels" (list . "proxy") | nindent 6 }}
  podMetricsEndpoints:
    - port: stats
      path: /stats/prometheus
      honorLabels: true
{{- end }}
{{- if (.Values.prometheusRule | default dict).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "rollout-xds.monitorLabels" (list . .Values.prometheusRule.labels) }}
spec: {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
