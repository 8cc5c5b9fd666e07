# Judges a canary by its success rate, straight from rollout-xds: no Prometheus is needed.
# Too few requests are Inconclusive, which pauses the Rollout. See docs/analysis.md.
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
    - name: token
      valueFrom:
        secretKeyRef: {name: rollout-xds-analysis, key: token}
  metrics:
    - name: success-rate
      initialDelay: "{{args.interval}}"
      interval: "{{args.interval}}"
      count: "{{args.count}}"
      successCondition: result.requests >= {{args.min-requests}} && result.successRate >= {{args.min-success-rate}}
      failureCondition: result.requests >= {{args.min-requests}} && result.successRate < {{args.min-success-rate}}
      provider:
        web:
          url: "{{args.server}}/v1/rollouts/{{args.namespace}}/{{args.rollout}}/analysis?window={{args.window}}"
          headers:
            - key: Authorization
              value: Bearer {{args.token}}
          jsonPath: "{$.canary}"
