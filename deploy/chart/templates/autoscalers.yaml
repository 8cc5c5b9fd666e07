{{- range $g := (include "rollout-xds.gateways" . | fromYaml).all }}
{{- if (.autoscaling | default dict).enabled }}
{{- /* The defaults are here too, as --reuse-values keeps an older chart's values. */}}
{{- $min := .autoscaling.minReplicas | default 2 | int }}
{{- $max := .autoscaling.maxReplicas | default 10 | int }}
{{- if gt $min $max }}{{ fail (printf "gateway %s: autoscaling.minReplicas is above maxReplicas, %d" .name $max) }}{{ end }}
{{- /* A proxy that leaves can hold steps for serve's --grace, so the pauses between two must be longer than that. */}}
{{- $slowly := dict "scaleDown" (dict "policies" (list (dict "type" "Pods" "value" 1 "periodSeconds" 60))) }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ .resource }}
  namespace: {{ quote .namespace }}
  labels:
    {{- include "rollout-xds.objectLabels" (list $ "proxy") | nindent 4 }}
    rollout-xds/proxy: {{ .resource }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ .resource }}}
  minReplicas: {{ $min }}
  maxReplicas: {{ $max }}
  behavior: {{- mergeOverwrite $slowly (.autoscaling.behavior | default dict) | toYaml | nindent 4 }}
  metrics:
    {{- with .autoscaling.metrics }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    # Envoy's alone, as a sidecar's idle request would hide its load.
    - type: ContainerResource
      containerResource:
        name: cpu
        container: envoy
        target: {type: Utilization, averageUtilization: {{ $g.autoscaling.targetCPUUtilizationPercentage | default 70 }}}
    {{- end }}
{{- end }}
{{- end }}
