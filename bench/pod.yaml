# The model for full-size pods: an application with a sidecar, as the API server holds it once it runs.
metadata:
  labels:
    app.kubernetes.io/name: storefront
    app.kubernetes.io/instance: storefront-production
    app.kubernetes.io/version: 4.18.2
    app.kubernetes.io/part-of: commerce
    app.kubernetes.io/managed-by: Helm
    helm.sh/chart: storefront-12.4.0
    team: checkout
  annotations:
    checksum/config: 9f2c1d7be04a46a3b1f58c0d2e7a9b6c4d3e8f1a0b5c7d9e2f4a6b8c0d1e3f5a
    kubectl.kubernetes.io/default-container: app
    prometheus.io/scrape: "true"
    prometheus.io/port: "15020"
    prometheus.io/path: /stats/prometheus
    sidecar.example.com/status: '{"initContainers":["init"],"containers":["sidecar"],"volumes":["config","secrets","scratch","token"],"revision":"default"}'
spec:
  serviceAccountName: storefront
  securityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
  topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {team: checkout}}}
  initContainers:
    - name: init
      image: registry.example.com/mesh/init:1.28.0
      args: [redirect, --port, "15001", --inbound-port, "15006", --exclude, "15020,15021,15090"]
      resources: &resources {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 1Gi}}
      securityContext: &locked {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
  containers:
    - name: app
      image: registry.example.com/commerce/storefront:4.18.2
      ports: [{name: http, containerPort: 28081}, {name: metrics, containerPort: 9090}]
      env: &env
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        - {name: MEMORY_LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
        - {name: DATABASE_PASSWORD, valueFrom: {secretKeyRef: {name: storefront-database, key: password}}}
        - {name: DATABASE_URL, value: "postgres://storefront@database.commerce.svc.cluster.local:5432/storefront"}
        - {name: CACHE_URL, value: "redis://cache.commerce.svc.cluster.local:6379/0"}
        - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector.observability.svc.cluster.local:4317"}
        - {name: OTEL_RESOURCE_ATTRIBUTES, value: "service.name=storefront,service.version=4.18.2,deployment.environment=production"}
        - {name: LOG_LEVEL, value: info}
      resources: *resources
      securityContext: *locked
      readinessProbe: &probe {httpGet: {path: /healthz, port: 15021}}
      livenessProbe: *probe
      lifecycle: {preStop: {sleep: {seconds: 5}}}
      volumeMounts: &mounts
        - {name: config, mountPath: /etc/storefront, readOnly: true}
        - {name: secrets, mountPath: /etc/secrets, readOnly: true}
        - {name: scratch, mountPath: /tmp}
        - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
    - name: sidecar
      image: registry.example.com/mesh/proxy:1.28.0
      ports: [{name: stats, containerPort: 15090}]
      env: *env
      resources: *resources
      securityContext: *locked
      readinessProbe: *probe
      volumeMounts: *mounts
  volumes:
    - {name: config, configMap: {name: storefront-config}}
    - {name: secrets, secret: {secretName: storefront-secrets}}
    - {name: scratch, emptyDir: {}}
    - {name: token, projected: {sources: [{serviceAccountToken: {path: token}}, {configMap: {name: kube-root-ca.crt}}]}}
status:
  startTime: &then "2026-01-01T00:00:00Z"
  conditions:
    - {type: PodScheduled, status: "True", lastTransitionTime: *then}
    - {type: Initialized, status: "True", lastTransitionTime: *then}
    - {type: ContainersReady, status: "True", lastTransitionTime: *then}
  containerStatuses:
    - name: app
      image: registry.example.com/commerce/storefront:4.18.2
      imageID: &digest registry.example.com/commerce/storefront@sha256:4b1e7c9a2d5f8e0b3c6a9d2f5e8b1c4a7d0f3e6b9c2a5d8f1e4b7c0a3d6f9e2b
      containerID: &container containerd://7d0f3e6b9c2a5d8f1e4b7c0a3d6f9e2b4b1e7c9a2d5f8e0b3c6a9d2f5e8b1c4a
      ready: true
      state: {running: {startedAt: *then}}
    - {name: sidecar, image: "registry.example.com/mesh/proxy:1.28.0", imageID: *digest, containerID: *container, ready: true, state: {running: {startedAt: *then}}}
