# Judges a revision by its success rate and latency, from a Prometheus that scrapes rollout-xds and
# the proxies. Too few requests are Inconclusive, which pauses the Rollout. See docs/analysis.md.
# For background analysis, set count to "0": it then runs to the end, and passes over windows with too few requests.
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
    - name: hang-weight # a hang counts as this many failed requests; "0" for long polls and gRPC streams
      value: "1"
  metrics:
    - name: success-rate
      initialDelay: "{{args.interval}}"
      interval: "{{args.interval}}"
      count: "{{args.count}}"
      successCondition: "len(result) == 1 ? result[0] >= {{args.min-success-rate}} : {{args.count}} == 0"
      failureCondition: len(result) == 1 && result[0] < {{args.min-success-rate}}
      provider:
        prometheus:
          address: "{{args.prometheus}}"
          query: |
            sum(increase(rollout_xds_requests_total{namespace="{{args.namespace}}", rollout="{{args.rollout}}", hash="{{args.hash}}", result="success"}[{{args.window}}]))
            /
            (
              sum(increase(rollout_xds_requests_total{namespace="{{args.namespace}}", rollout="{{args.rollout}}", hash="{{args.hash}}"}[{{args.window}}]))
              # An older server gives no hangs.
              + {{args.hang-weight}} * (sum(increase(rollout_xds_hangs_total{namespace="{{args.namespace}}", rollout="{{args.rollout}}", hash="{{args.hash}}"}[{{args.window}}])) or vector(0))
              >= {{args.min-requests}}
            )
    - name: p99-ms
      initialDelay: "{{args.interval}}"
      interval: "{{args.interval}}"
      count: "{{args.count}}"
      successCondition: "len(result) == 1 ? result[0] <= {{args.max-p99-ms}} : {{args.count}} == 0"
      failureCondition: len(result) == 1 && result[0] > {{args.max-p99-ms}}
      provider:
        prometheus:
          address: "{{args.prometheus}}"
          query: |
            # With no requests the quantile is NaN, which the comparison drops.
            histogram_quantile(0.99, sum by (le) (
              rate(envoy_cluster_upstream_rq_time_bucket{namespace="{{args.namespace}}", rollout="{{args.rollout}}", hash="{{args.hash}}"}[{{args.window}}])
            )) >= 0
            # In the background, a cold pod's first few requests must not abort.
            and sum(increase(envoy_cluster_upstream_rq_time_count{namespace="{{args.namespace}}", rollout="{{args.rollout}}", hash="{{args.hash}}"}[{{args.window}}]))
              >= {{args.min-requests}} * ({{args.count}} == bool 0)
            # Envoy times no hang and no try that it retried. If there was nothing else, fail: a pause would end the
            # run before the success rate could.
            or vector(+Inf)
            and sum(increase(rollout_xds_requests_total{namespace="{{args.namespace}}", rollout="{{args.rollout}}", hash="{{args.hash}}", result="success"}[{{args.window}}])) == 0
            and sum(increase(rollout_xds_requests_total{namespace="{{args.namespace}}", rollout="{{args.rollout}}", hash="{{args.hash}}"}[{{args.window}}]))
              + {{args.hang-weight}} * (sum(increase(rollout_xds_hangs_total{namespace="{{args.namespace}}", rollout="{{args.rollout}}", hash="{{args.hash}}"}[{{args.window}}])) or vector(0))
              >= {{args.min-requests}}
