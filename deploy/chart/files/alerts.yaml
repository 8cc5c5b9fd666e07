# A Prometheus rule file. Edit it in deploy/monitoring: "make manifests" copies it for the chart's PrometheusRule.
groups:
  - name: rollout-xds
    rules:
      - alert: RolloutXDSDown
        expr: absent(rollout_xds_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No rollout-xds replica is ready.
          description: Proxies keep their last config and do not hear of new or ended pods. Read the replicas' logs.
      - alert: RolloutXDSReplicaNotReady
        expr: rollout_xds_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.instance }} is cut off from the API server.
          description: Its proxies keep their last config. Read its log.
      - alert: RolloutXDSNoProxies
        expr: sum by (gateway) (rollout_xds_proxies_connected) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Gateway {{ $labels.gateway }} serves Rollouts and has no proxy.
          description: Their steps are held. Check the proxies' pods, and their path to the xDS port.
      - alert: RolloutXDSProxyRejecting
        expr: sum by (gateway) (rollout_xds_proxies_rejecting) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Proxies of gateway {{ $labels.gateway }} reject their config.
          description: rollout-xds status shows the resource and Envoy's reason.
      - alert: RolloutXDSProxyBehind
        expr: sum by (gateway) (rollout_xds_proxies_behind) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Proxies of gateway {{ $labels.gateway }} are behind.
          description: Steps wait for them. rollout-xds status names them.
      - alert: RolloutXDSSlowAcknowledgements
        expr: histogram_quantile(0.99, sum by (le) (rate(rollout_xds_event_to_ack_seconds_bucket[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Changes take more than a second to reach every proxy.
          description: A pod that stops before the proxies know fails requests. Look for a proxy or replica that is short of CPU.
      - alert: RolloutXDSProblem
        expr: max by (namespace, kind, name, code) (rollout_xds_problems{severity="error"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has the error {{ $labels.code }}."
          description: Traffic is not as asked, and steps are held. rollout-xds status gives the cause and the fix.
      - alert: RolloutXDSSplitNotAsAsked
        expr: max by (namespace, rollout, version, role) (rollout_xds_split_asked_ratio - rollout_xds_split_ratio) > 0.001
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Version {{ $labels.version }} of {{ $labels.namespace }}/{{ $labels.rollout }} does not get its share.
          description: It has no ready pod.
      - alert: RolloutXDSRevisionFailing
        expr: |
          sum by (namespace, rollout, version, role) (rate(rollout_xds_requests_total{result="error"}[5m]))
          /
          sum by (namespace, rollout, version, role) (rate(rollout_xds_requests_total[5m]))
          > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Version {{ $labels.version }} of {{ $labels.namespace }}/{{ $labels.rollout }} fails {{ $value | humanizePercentage }} of its requests.
          description: Its role is {{ $labels.role }}. Abort the Rollout if that is the canary.
  - name: rollout-xds-upkeep
    rules:
      - alert: RolloutXDSCertificateExpiring
        expr: rollout_xds_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate of replica {{ $labels.instance }} expires in {{ $value | humanizeDuration }}.
          description: No proxy can connect after that. Find out why it was not renewed, from the certs Job or cert-manager.
      - alert: RolloutXDSProxyCertificateExpiring
        expr: min by (gateway) (rollout_xds_proxy_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate of gateway {{ $labels.gateway }}, or its CA, expires in {{ $value | humanizeDuration }}.
          description: Its proxies get no config after that. Renew it. This alert ends when they reconnect, in about two hours.
      - alert: RolloutXDSProxyShortOfMemory
        # Other products' Envoys have this gauge too, but no cluster of that name.
        expr: |
          max_over_time(envoy_overload_envoy_resource_monitors_fixed_heap_pressure[5m]) >= 70
          and on (job, instance) max_over_time(envoy_cluster_membership_healthy{envoy_cluster_name="rollout-xds"}[5m])
        labels: {severity: warning}
        annotations:
          summary: The heap of proxy {{ $labels.instance }} has reached {{ $value }}% of its memory limit.
          description: It resets large streams from 70%, and answers 503 from 80%. Raise the limit, or add proxies.
