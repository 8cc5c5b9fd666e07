{{- define "rollout-xds.istioCertificates" }}/etc/istio-output-certs{{ end }}

{{/* Takes a gateway. The labels and annotations that its `istio` gives its pods, as YAML. */}}
{{- define "rollout-xds.istioMetadata" -}}
{{- if eq .istio "agent" }}
{{- $folder := include "rollout-xds.istioCertificates" . }}
labels:
  sidecar.istio.io/inject: "true"
  # Nothing here ends Istio's mutual TLS, so the mesh's own clients must not send it.
  security.istio.io/tlsMode: disabled
annotations:
  # An agent without an Envoy is ready once the three files exist, and the hold makes ours wait for that.
  proxy.istio.io/config: |
    holdApplicationUntilProxyStarts: true
    proxyMetadata:
      DISABLE_ENVOY: "true"
      OUTPUT_CERTS: {{ $folder }}
  sidecar.istio.io/userVolumeMount: '{"istio-identity": {"mountPath": "{{ $folder }}"}}'
  # This leaves out istio-init, which runs as root and so fails the restricted Pod Security level.
  sidecar.istio.io/interceptionMode: NONE
  traffic.sidecar.istio.io/includeInboundPorts: ""
  traffic.sidecar.istio.io/includeOutboundIPRanges: ""
  sidecar.istio.io/rewriteAppHTTPProbers: "false"
  prometheus.istio.io/merge-metrics: "false"
{{- else if eq .istio "ambient" }}
labels:
  istio.io/dataplane-mode: ambient
  # A sidecar would take precedence, in a namespace that injects them.
  sidecar.istio.io/inject: "false"
annotations:
  ambient.istio.io/bypass-inbound-capture: "true"
{{- else }}
labels: {}
annotations: {}
{{- end }}
{{- end }}

{{/* The settings file. A gateway with Istio's agent gets istioCertificates, unless the values set that. */}}
{{- define "rollout-xds.settings" -}}
{{- $settings := deepCopy (.Values.settings | default dict) }}
{{- range (include "rollout-xds.gateways" . | fromYaml).all }}
{{- if eq .istio "agent" }}
{{- $gateways := $settings.gateways | default dict }}
{{- $own := get $gateways .name | default dict }}
{{- if not (hasKey $own "istioCertificates") }}
{{- $_ := set $own "istioCertificates" (include "rollout-xds.istioCertificates" .) }}
{{- end }}
{{- $_ := set $gateways .name $own }}
{{- $_ = set $settings "gateways" $gateways }}
{{- end }}
{{- end }}
{{- toYaml $settings }}
{{- end }}
