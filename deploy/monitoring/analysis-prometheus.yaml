# Judges a revision by its success rate and latency, from a Prometheus that scrapes rollout-xds and
# the proxies. Too few requests are Inconclusive, which pauses the Rollout. See docs/analysis.md.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: rollout-xds-prometheus
spec:
  args:
    - name: namespace
    - name: rollout
    - name: hash
    - name: prometheus
      value: http://prometheus-operated.monitoring.svc:9090
    - name: window # at least four scrape intervals
      value: 2m
    - name: interval
      value: 1m
    - name: count
      value: "3"
    - name: min-requests
      value: "20"
    - name: min-success-rate
      value: "0.99"
    - name: max-p99-ms
      value: "500"
  metrics:
    - name: success-rate
      initialDelay: "{{args.interval}}"
      interval: "{{args.interval}}"
      count: "{{args.count}}"
      successCondition: len(result) == 1 && result[0] >= {{args.min-success-rate}}
      failureCondition: len(result) == 1 && result[0] < {{args.min-success-rate}}
      provider:
        prometheus:
          address: "{{args.prometheus}}"
          query: |
            sum(increase(rollout_xds_requests_total{namespace="{{args.namespace}}", rollout="{{args.rollout}}", hash="{{args.hash}}", result="success"}[{{args.window}}]))
            /
            (sum(increase(rollout_xds_requests_total{namespace="{{args.namespace}}", rollout="{{args.rollout}}", hash="{{args.hash}}"}[{{args.window}}])) >= {{args.min-requests}})
    - name: p99-ms
      initialDelay: "{{args.interval}}"
      interval: "{{args.interval}}"
      count: "{{args.count}}"
      # With no requests the quantile is NaN, which meets neither condition.
      successCondition: len(result) == 1 && result[0] <= {{args.max-p99-ms}}
      failureCondition: len(result) == 1 && result[0] > {{args.max-p99-ms}}
      provider:
        prometheus:
          address: "{{args.prometheus}}"
          query: |
            histogram_quantile(0.99, sum by (le) (
              rate(envoy_cluster_upstream_rq_time_bucket{namespace="{{args.namespace}}", rollout="{{args.rollout}}", hash="{{args.hash}}"}[{{args.window}}])
            ))
