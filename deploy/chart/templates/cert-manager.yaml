{{- if eq .Values.certificates.source "cert-manager" }}
{{- $issuer := .Values.certificates.issuerRef }}
{{- $_ := required "certificates.issuerRef.name must name a CA issuer" $issuer.name }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ .Release.Name }}-server
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rollout-xds.objectLabels" (list . "certs") | nindent 4 }}
spec:
  secretName: {{ .Release.Name }}-server
  dnsNames: {{ include "rollout-xds.hosts" . | splitList " " | toJson }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ toJson $issuer }}
{{- range (include "rollout-xds.gateways" . | fromYaml).all }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ .resource }}
  namespace: {{ quote .namespace }}
  labels: {{- include "rollout-xds.objectLabels" (list $ "certs") | nindent 4 }}
spec:
  secretName: {{ .resource }}
  uris: ["spiffe://rollout-xds/gateway/{{ .name }}"]
  usages: [digital signature, client auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ toJson $issuer }}
{{- end }}
{{- end }}
