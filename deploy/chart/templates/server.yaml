{{- $name := .Release.Name }}
{{- $selector := include "rollout-xds.labels" (list . "server") }}
{{- $labels := include "rollout-xds.objectLabels" (list . "server") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.server.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rollout-xds.allLabels" (list . $selector .Values.server.podLabels) | nindent 8 }}
      {{- with .Values.server.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "rollout-xds.podSpec" (list . (include "rollout-xds.serverPod" .) .Values.server $selector) | nindent 6 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
data:
  settings.yaml: |
    {{- include "rollout-xds.settings" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: xds, port: 18000, targetPort: xds}
    - {name: admin, port: 18080, targetPort: admin}
---
# A replica that is not ready may still have proxies, so the plugin must be able to ask it.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-peers
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rollout-xds.objectLabels" (list . "peers") | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: admin, port: 18080, targetPort: admin}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- $selector | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- with (include "rollout-xds.gateways" . | fromYaml).all }}
    - ports: [{port: 18000}]
      from:
        {{- range . }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote .namespace }}}
          podSelector:
            matchLabels: {rollout-xds/proxy: {{ .resource }}}
        {{- end }}
    {{- end }}
    - ports: [{port: 18080}]
      from:
        - podSelector:
            matchLabels: {{- $selector | nindent 14 }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote .Values.argoNamespace }}}
        {{- with .Values.networkPolicy.monitoringFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
