# Ends a step as soon as the guard's verdict is pass, and aborts on fail. The Rollout's config needs `guard: {}`.
# While the verdict is undecided the step waits, and each measurement says what for. See docs/guard.md.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: rollout-xds-guard
spec:
  args:
    - name: namespace
    - name: rollout
    - name: server
      value: http://rollout-xds.rollout-xds.svc:18080
    - name: interval
      value: 2s
    - name: count # A day. The Rollout pauses if it is still undecided then.
      value: "43200"
    - name: token
      valueFrom:
        secretKeyRef: {name: rollout-xds-analysis, key: token}
  metrics:
    - name: verdict
      interval: "{{args.interval}}"
      count: "{{args.count}}"
      consecutiveSuccessLimit: 1
      inconclusiveLimit: "{{args.count}}"
      # A restart of the control plane must not abort a healthy release.
      consecutiveErrorLimit: 30
      successCondition: result.verdict == "pass"
      failureCondition: result.verdict == "fail"
      provider:
        web:
          url: "{{args.server}}/v1/rollouts/{{args.namespace}}/{{args.rollout}}/analysis"
          headers:
            - key: Authorization
              value: Bearer {{args.token}}
          jsonPath: "{$}"
