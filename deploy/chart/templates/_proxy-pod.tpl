{{/* Takes a gateway. How long its pods need to stop. */}}
{{- define "rollout-xds.drainSeconds" }}{{ add .drain.delaySeconds .drain.timeoutSeconds 5 }}{{ end }}

{{/* The chart's own part of a proxy's pod. Takes (list $ GATEWAY PORTS OWNACCOUNT). */}}
{{- define "rollout-xds.proxyPod" -}}
{{- $targets := index . 2 }}
{{- $ownAccount := last . }}
{{- $ := first . }}
{{- with index . 1 }}
{{- if $ownAccount }}
serviceAccountName: {{ .resource }}
{{- end }}
{{- $given := .podSpec | default dict }}
automountServiceAccountToken: {{ $given.automountServiceAccountToken | default false }}
terminationGracePeriodSeconds: {{ max (include "rollout-xds.drainSeconds" .) $given.terminationGracePeriodSeconds }}
initContainers:
  # Envoy's image has no shell, so its preStop hook is a copy of rollout-xds.
  - name: copy
    image: {{ include "rollout-xds.image" $ }}
    args: [copy, /run/rollout-xds/rollout-xds]
    resources: {{- toYaml .resources | nindent 6 }}
    {{- include "rollout-xds.containerSecurity" $ | nindent 4 }}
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
      {{- if .trimStats }}
      - --trim-stats
      {{- end }}
    env:
      - name: POD_NAME
        valueFrom: {fieldRef: {fieldPath: metadata.name}}
      # This sees a LimitRange's default too. With no limit, it is the node's allocatable memory.
      - name: PROXY_MEMORY_LIMIT
        valueFrom: {resourceFieldRef: {containerName: envoy, resource: limits.memory, divisor: "1"}}
    resources: {{- toYaml .resources | nindent 6 }}
    {{- include "rollout-xds.containerSecurity" $ | nindent 4 }}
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
      {{- range .extraArgs }}
      {{- if regexMatch "^(-c|--config-path|--concurrency|--file-flush-interval-msec|--drain-strategy|--disable-hot-restart)( |$)" . }}
      {{- fail (printf "extraArgs: the chart sets %s, and Envoy would exit if it got that twice" .) }}
      {{- else if regexMatch "^--[a-z-]+=" . }}
      {{- fail (printf "extraArgs: Envoy does not read %s; give the flag and its value as two items" .) }}
      {{- end }}
      - {{ quote . }}
      {{- end }}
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
    resources: {{- toYaml .resources | nindent 6 }}
    {{- include "rollout-xds.containerSecurity" $ | nindent 4 }}
    volumeMounts:
      - {name: run, mountPath: /run/rollout-xds, readOnly: true}
      - {name: tls, mountPath: /etc/rollout-xds/tls, readOnly: true}
      {{- if eq .istio "agent" }}
      - {name: istio-identity, mountPath: {{ include "rollout-xds.istioCertificates" . }}, readOnly: true}
      {{- end }}
      {{- with .extraVolumeMounts }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
volumes:
  - {name: run, emptyDir: {}}
  - {name: tls, secret: {secretName: {{ .resource }}}}
  {{- if eq .istio "agent" }}
  - {name: istio-identity, emptyDir: {medium: Memory}}
  {{- end }}
{{- end }}
{{- end }}
