{{/* The chart's own part of a replica's pod. */}}
{{- define "rollout-xds.serverPod" -}}
{{- $name := .Release.Name }}
{{- $scheme := ternary "HTTPS" "HTTP" .Values.server.adminTLS }}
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
      {{- with .shortNames }}
      - --mesh-short-names={{ . }}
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
    resources: {{- toYaml .Values.server.resources | nindent 6 }}
    {{- include "rollout-xds.containerSecurity" . | nindent 4 }}
    volumeMounts:
      - {name: tls, mountPath: /etc/rollout-xds/tls, readOnly: true}
      - {name: admin, mountPath: /etc/rollout-xds/admin, readOnly: true}
      - {name: settings, mountPath: /etc/rollout-xds/settings, readOnly: true}
      {{- with .Values.server.extraVolumeMounts }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
volumes:
  - {name: tls, secret: {secretName: {{ $name }}-server}}
  - {name: admin, secret: {secretName: {{ $name }}-admin}}
  - {name: settings, configMap: {name: {{ $name }}}}
{{- end }}
