{{/* For NOTES.txt: values that install, but do not do what they seem to. */}}
{{- define "rollout-xds.warnings" }}
{{- $server := .Values.server.podSpec | default dict }}
{{- if ne ($server.serviceAccountName | default .Release.Name) .Release.Name }}

WARNING: server.podSpec.serviceAccountName is not used, as the chart gives its rights to its own accounts.
{{- end }}
{{- range $g := (include "rollout-xds.gateways" . | fromYaml).all }}
{{- $settings := get (($.Values.settings).gateways | default dict) .name | default dict }}
{{- $external := or (ne .service.spec.type "ClusterIP") .service.spec.externalIPs }}
{{- $local := eq (.service.spec.externalTrafficPolicy | default "") "Local" }}
{{- if and $settings.trustedRanges $external (not $local) (not $settings.proxyProtocol) }}

WARNING: gateway {{ .name }} has trustedRanges, but not service.externalTrafficPolicy: Local. Its proxies see a node's
address in place of the peer's. If the ranges hold that, any client can forge x-forwarded-for.
{{- end }}
{{- if and .callersFrom (not $.Values.networkPolicy.enabled) }}

WARNING: callersFrom of gateway {{ .name }} is not used, as networkPolicy.enabled is false. Anyone may call it.
{{- end }}
{{- range .service.ignored }}

WARNING: service.spec.{{ . }} of gateway {{ $g.name }} is not used, as the chart sets that.
{{- end }}
{{- $grace := (.podSpec | default dict).terminationGracePeriodSeconds }}
{{- $needed := include "rollout-xds.drainSeconds" . }}
{{- if and (not (kindIs "invalid" $grace)) (lt (int $grace) (int $needed)) }}

WARNING: podSpec.terminationGracePeriodSeconds of gateway {{ .name }} is raised to the {{ $needed }} that its `drain` needs.
{{- end }}
{{- end }}
{{- end }}
