{{- range $g := (include "rollout-xds.gateways" . | fromYaml).all }}
{{- $labels := printf "%s\nrollout-xds/proxy: %s" (include "rollout-xds.labels" (list $ "proxy")) .resource }}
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
  {{- if not (kindIs "invalid" .replicas) }}
  replicas: {{ .replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
        {{- with omit (mergeOverwrite $istio.labels (.podLabels | default dict)) "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/component" "rollout-xds/proxy" }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with mergeOverwrite $istio.annotations (.podAnnotations | default dict) }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "rollout-xds.podSpec" (list $ .podSpec $labels) | nindent 6 }}
      {{- if $ownAccount }}
      serviceAccountName: {{ .resource }}
      {{- end }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add .drain.delaySeconds .drain.timeoutSeconds 5 }}
      initContainers:
        # Envoy's image has no shell, so its preStop hook is a copy of rollout-xds.
        - name: copy
          image: {{ include "rollout-xds.image" $ }}
          args: [copy, /run/rollout-xds/rollout-xds]
          resources: {{- toYaml .resources | nindent 12 }}
          {{- include "rollout-xds.containerSecurity" $ | nindent 10 }}
          volumeMounts:
            - {name: run, mountPath: /run/rollout-xds}
        - name: bootstrap
          image: {{ include "rollout-xds.image" $ }}
          args:
            - bootstrap
            - --output=/run/rollout-xds/envoy.json
            - --gateway={{ .name }}
            - --id=$(POD_NAME)
            - --xds-address={{ $.Release.Name }}.{{ $.Release.Namespace }}.svc:18000
            - --envoy-admin-address=127.0.0.1:9901
            - --stats-address=0.0.0.0:9902
            - --tls-cert=/etc/rollout-xds/tls/tls.crt
            - --tls-key=/etc/rollout-xds/tls/tls.key
            - --tls-ca=/etc/rollout-xds/tls/ca.crt
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          resources: {{- toYaml .resources | nindent 12 }}
          {{- include "rollout-xds.containerSecurity" $ | nindent 10 }}
          volumeMounts:
            - {name: run, mountPath: /run/rollout-xds}
      containers:
        - name: envoy
          image: {{ .image }}
          command: [/usr/local/bin/envoy]
          args:
            - --config-path
            - /run/rollout-xds/envoy.json
            - --concurrency
            - {{ quote .concurrency }}
            - --file-flush-interval-msec
            - "1000"
            # Otherwise a connection keeps its old filters for up to ten minutes after a change of settings.
            - --drain-strategy
            - immediate
            - --disable-hot-restart
          ports:
            - {name: stats, containerPort: 9902}
            {{- range uniq $targets }}
            - {containerPort: {{ . }}}
            {{- end }}
          # A new proxy is ready once it serves all its listeners, so settings that Envoy rejects stop
          # a rolling update. One that has been ready stays so until it is drained.
          readinessProbe:
            httpGet: {path: /ready, port: stats}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          lifecycle:
            preStop:
              exec:
                command:
                  - /run/rollout-xds/rollout-xds
                  - drain
                  - --envoy-admin-address=127.0.0.1:9901
                  - --delay={{ .drain.delaySeconds }}s
                  - --timeout={{ .drain.timeoutSeconds }}s
          resources: {{- toYaml .resources | nindent 12 }}
          {{- include "rollout-xds.containerSecurity" $ | nindent 10 }}
          volumeMounts:
            - {name: run, mountPath: /run/rollout-xds, readOnly: true}
            - {name: tls, mountPath: /etc/rollout-xds/tls, readOnly: true}
            {{- if eq .istio "agent" }}
            - {name: istio-identity, mountPath: {{ include "rollout-xds.istioCertificates" . }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: run, emptyDir: {}}
        - {name: tls, secret: {secretName: {{ .resource }}}}
        {{- if eq .istio "agent" }}
        - {name: istio-identity, emptyDir: {medium: Memory}}
        {{- end }}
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
  type: {{ .service.type }}
  {{- with .service.spec }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  selector: {{- $labels | nindent 4 }}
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
    matchLabels: {{- $labels | nindent 6 }}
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
    matchLabels: {{- $labels | nindent 6 }}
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
    {{- with $.Values.networkPolicy.monitoringFrom }}
    - ports: [{port: 9902}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
{{- end }}
