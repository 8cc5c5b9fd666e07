# Judges a canary by its success rate, straight from rollout-xds: no Prometheus is needed.
# Too few requests are Inconclusive, which pauses the Rollout. See docs/analysis.md.
# For background analysis, set count to "0": it then runs to the end, and passes over windows with too few requests.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: rollout-xds-web
spec:
  args:
    - name: namespace
    - name: rollout
    - name: server
      value: http://rollout-xds.rollout-xds.svc:18080
    - name: window
      value: 30s
    - name: interval
      value: 30s
    - name: count
      value: "3"
    - name: min-requests
      value: "20"
    - name: min-success-rate
      value: "0.99"
    - name: hang-weight # a hang counts as this many failed requests; "0" for long polls and gRPC streams
      value: "1"
    - name: token
      valueFrom:
        secretKeyRef: {name: rollout-xds-analysis, key: token}
  metrics:
    - name: success-rate
      initialDelay: "{{args.interval}}"
      interval: "{{args.interval}}"
      count: "{{args.count}}"
      # An older server gives no hangs.
      successCondition: >-
        let total = result.requests + (result.hangs ?? 0) * {{args.hang-weight}};
        let rate = (result.requests - result.errors) / max(total, 1);
        total >= {{args.min-requests}} ? rate >= {{args.min-success-rate}} : {{args.count}} == 0
      failureCondition: >-
        let total = result.requests + (result.hangs ?? 0) * {{args.hang-weight}};
        let rate = (result.requests - result.errors) / max(total, 1);
        total >= {{args.min-requests}} && rate < {{args.min-success-rate}}
      provider:
        web:
          url: "{{args.server}}/v1/rollouts/{{args.namespace}}/{{args.rollout}}/analysis?window={{args.window}}"
          headers:
            - key: Authorization
              value: Bearer {{args.token}}
          jsonPath: "{$.canary}"
