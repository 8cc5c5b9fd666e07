{{- range $g := (include "rollout-xds.gateways" . | fromYaml).all }}
{{- $selector := printf "%s\nrollout-xds/proxy: %s" (include "rollout-xds.labels" (list $ "proxy")) .resource }}
{{- $labels := include "rollout-xds.allLabels" (list $ $selector) }}
{{- $autoscaling := .autoscaling | default dict }}
{{- /* A Gateway's listeners are moved up by serve's --port-offset. A built-in gateway has one. */}}
{{- $targets := list }}
{{- range .ports }}{{ $targets = append $targets (add 10000 (ternary . 0 $g.object)) }}{{ end }}
{{- $istio := include "rollout-xds.istioMetadata" . | fromYaml }}
{{- /* The account is the proxy's identity in the mesh, so it must not be the namespace's default one. */}}
{{- $ownAccount := and .istio (not (.podSpec | default dict).serviceAccountName) }}
{{- if $ownAccount }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .resource }}
  namespace: {{ quote .namespace }}
  labels: {{- $labels | nindent 4 }}
automountServiceAccountToken: false
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .resource }}
  namespace: {{ quote .namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  {{- if not (or $autoscaling.enabled (kindIs "invalid" .replicas)) }}
  replicas: {{ .replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rollout-xds.allLabels" (list $ $selector $istio.labels .podLabels) | nindent 8 }}
      {{- with mergeOverwrite $istio.annotations (.podAnnotations | default dict) }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- $pod := include "rollout-xds.proxyPod" (list $ . $targets $ownAccount) }}
      {{- include "rollout-xds.podSpec" (list $ $pod . $selector) | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .resource }}
  namespace: {{ quote .namespace }}
  labels:
    {{- $labels | nindent 4 }}
    {{- if .object }}
    gateway.networking.k8s.io/gateway-name: {{ base .name | quote }}
    {{- end }}
  {{- with .service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- toYaml .service.spec | nindent 2 }}
  selector: {{- $selector | nindent 4 }}
  ports:
    {{- range $i, $port := .ports }}
    - {name: tcp-{{ $port }}, port: {{ $port }}, targetPort: {{ index $targets $i }}}
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .resource }}
  namespace: {{ quote .namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- if $.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .resource }}
  namespace: {{ quote .namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- $selector | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        {{- range uniq $targets }}
        - port: {{ . }}
        {{- end }}
        {{- if eq .istio "ambient" }}
        # Clients in the mesh come through ztunnel's tunnel.
        - port: 15008
        {{- end }}
      {{- with .callersFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- with concat ($.Values.networkPolicy.monitoringFrom | default list) (.readyFrom | default list) }}
    - ports: [{port: 9902}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
{{- end }}
