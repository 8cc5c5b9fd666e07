{{- $name := .Release.Name }}
{{- $labels := include "rollout-xds.labels" (list . "server") }}
{{- $scheme := ternary "HTTPS" "HTTP" .Values.server.adminTLS }}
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
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      {{- with .Values.server.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "rollout-xds.podSpec" (list . .Values.server.podSpec $labels) | nindent 6 }}
      serviceAccountName: {{ $name }}
      containers:
        - name: server
          image: {{ include "rollout-xds.image" . }}
          args:
            - serve
            - --xds-address=0.0.0.0:18000
            - --admin-address=0.0.0.0:18080
            - --peers={{ lower $scheme }}://{{ $name }}-peers.{{ .Release.Namespace }}.svc:18080
            - --tls-cert=/etc/rollout-xds/tls/tls.crt
            - --tls-key=/etc/rollout-xds/tls/tls.key
            - --tls-ca=/etc/rollout-xds/tls/ca.crt
            - --token-file=/etc/rollout-xds/admin/token
            - --config=/etc/rollout-xds/settings/settings.yaml
            - --port-offset=10000
            {{- if .Values.server.adminTLS }}
            - --admin-tls
            {{- end }}
            {{- with .Values.watchNamespace }}
            - --namespace={{ . }}
            {{- end }}
            {{- range (include "rollout-xds.gateways" . | fromYaml).all }}
            {{- if not .object }}
            - --gateway={{ .name }}=0.0.0.0:10000
            {{- end }}
            {{- if .mesh }}
            - --mesh-gateway={{ .name }}
            {{- end }}
            {{- end }}
            {{- range .Values.server.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: xds, containerPort: 18000}
            - {name: admin, containerPort: 18080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.server.resources | nindent 12 }}
          {{- include "rollout-xds.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/rollout-xds/tls, readOnly: true}
            - {name: admin, mountPath: /etc/rollout-xds/admin, readOnly: true}
            - {name: settings, mountPath: /etc/rollout-xds/settings, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: {{ $name }}-server}}
        - {name: admin, secret: {secretName: {{ $name }}-admin}}
        - {name: settings, configMap: {name: {{ $name }}}}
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
  selector: {{- $labels | nindent 4 }}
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
  labels: {{- include "rollout-xds.labels" (list . "peers") | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- $labels | nindent 4 }}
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
    matchLabels: {{- $labels | nindent 6 }}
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
    matchLabels: {{- $labels | nindent 6 }}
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
            matchLabels: {{- $labels | nindent 14 }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote .Values.argoNamespace }}}
        {{- with .Values.networkPolicy.monitoringFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
