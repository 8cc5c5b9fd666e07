version: "2"
run:
  build-tags: [system]
  allow-parallel-runners: true
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nolintlint, revive, unconvert]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln, (io.Closer).Close]
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: indent-error-flow
        - name: var-naming
        - name: use-any
    depguard:
      rules:
        rollout:
          files: ["${config-path}/rollout/**", "!$test"]
          deny:
            - {pkg: github.com/envoyproxy, desc: the rules know nothing of Envoy}
        snapshot:
          files: ["${config-path}/snapshot/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: a snapshot is a pure function of a Plan}
        xds:
          files: ["${config-path}/xds/**", "!$test"]
          deny:
            - {pkg: k8s.io, desc: the ADS server knows nothing of Kubernetes}
            - {pkg: github.com/rollout-xds/rollout-xds/rollout, desc: order comes from Needs alone}
        gate:
          files: ["${config-path}/internal/gate/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: the gate only judges what it is given}
            - {pkg: net/http, desc: the gate only judges what it is given}
        argo:
          deny:
            - {pkg: github.com/argoproj, desc: its go.mod breaks go list -m all}
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
