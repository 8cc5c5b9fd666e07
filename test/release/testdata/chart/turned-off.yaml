proxy: {replicas: null}
podSecurityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}
certificates: {source: existing}
networkPolicy: {enabled: false}
