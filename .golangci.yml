version: "2"
run:
  build-tags: [system]
  allow-parallel-runners: true
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, lll, misspell, nolintlint, revive, unconvert]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln, (io.Closer).Close]
    lll:
      line-length: 120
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
          files:
            - ${config-path}/rollout/**
            - ${config-path}/internal/{argo,catalog,config,cost,mesh,readers}/**
            - "!$test"
          deny:
            - {pkg: github.com/envoyproxy, desc: the rules know nothing of Envoy}
            - {pkg: github.com/rollout-xds/rollout-xds/snapshot, desc: the rules know nothing of Envoy}
            - {pkg: github.com/rollout-xds/rollout-xds/xds, desc: the rules know nothing of Envoy}
        route-apis:
          files:
            - ${config-path}/{rollout,snapshot}/**
            - ${config-path}/internal/{argo,catalog,config,mesh,readers}/*.go
            - "!$test"
          deny:
            - {pkg: github.com/rollout-xds/rollout-xds/internal/readers/, desc: only its reader knows a route API}
        planner:
          files:
            - $all
            - "!$test"
            - "!${config-path}/cmd/**"
            - "!${config-path}/internal/{control,inspect,readers/readertest}/**"
          deny:
            - pkg: github.com/rollout-xds/rollout-xds/rollout$
              desc: only what runs a Planner imports it; the types are in rollout/input and rollout/traffic
        plain-data:
          files: ["${config-path}/rollout/{input,traffic}/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/go-json-experiment/json
            - k8s.io/utils/ptr
            - github.com/rollout-xds/rollout-xds/internal/hostname
            - github.com/rollout-xds/rollout-xds/internal/jsonfield
            - github.com/rollout-xds/rollout-xds/internal/limit
            - github.com/rollout-xds/rollout-xds/internal/valid
            - github.com/rollout-xds/rollout-xds/rollout/input
        watch:
          files: ["${config-path}/rollout/watch/**", "!$test"]
          deny:
            - {pkg: github.com/rollout-xds/rollout-xds/rollout/traffic, desc: a source only hands over objects}
        pure:
          files: ["${config-path}/rollout/*.go", "${config-path}/internal/{argo,catalog,config,mesh}/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: a Plan is a pure function of the objects}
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
        guard:
          files: ["${config-path}/internal/guard/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: the guard only judges what it is given}
            - {pkg: github.com/envoyproxy, desc: the guard only judges what it is given}
            - {pkg: github.com/rollout-xds/rollout-xds/xds, desc: the guard only judges what it is given}
        argo:
          deny:
            - {pkg: github.com/argoproj, desc: its go.mod breaks go list -m all}
  exclusions:
    presets: [std-error-handling]
    rules:
      # The formatter folds a test's code. What stays long there is a manifest or an expected text.
      - {path: _test\.go$, linters: [lll]}
formatters:
  enable: [golines]
  settings:
    golines:
      max-len: 120
      tab-len: 1
      reformat-tags: false
  exclusions:
    # These pin the release, and are never edited.
    paths: [test/release/api]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
