image:
  repository: registry.example.com/rollout-xds
  # Defaults to the chart's appVersion.
  tag: ""
imagePullSecrets: []
# Labels for every object and pod. They never reach a selector, and those that the chart selects by are ignored.
commonLabels: {}

# Watch only this namespace, with a Role in place of a ClusterRole.
watchNamespace: ""
# Where Argo's controller runs. It gets a copy of the admin token, and may reach the admin API.
argoNamespace: argo-rollouts

# Each gateway gets an Envoy Deployment and a Service. An entry may override anything under `proxy`.
#
#   - name: public               # built in: plain HTTP
#     service: {type: LoadBalancer}
#   - name: mesh                 # serves internal names; always a ClusterIP
#     mesh: true
#     ports: [80, 9090]          # every port of the Services that lead to it
#     shortNames: shop           # also serves `stock` for stock.shop; for one namespace only
#   - name: shop/web             # the Gateway object web; its proxies run in namespace shop
#     ports: [80, 443]
gateways:
  - name: default

# The settings file of `serve --config`.
settings:
  gateways: {}

server:
  replicas: 2
  # Further flags of `serve`, such as --gateway-class=NAME.
  extraArgs: []
  # Serve the admin API over TLS. Its clients then need https:// and --tls-ca.
  adminTLS: false
  # Secrets are read only for HTTPS listeners and TLS to backends, and only if `gateways` lists a Gateway object.
  readSecrets: true
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  podLabels: {}
  podAnnotations: {}
  # Further volumes of the pod, and mounts of its main container.
  extraVolumes: []
  extraVolumeMounts: []
  # Merged into the pod's spec: nodeSelector, tolerations, affinity, priorityClassName and so on.
  # Its containers, initContainers, volumes and imagePullSecrets are added to the chart's.
  podSpec: {}

proxy:
  image: docker.io/envoyproxy/envoy:distroless-v1.40.0
  # null leaves the number to an autoscaler of your own.
  replicas: 2
  # A HorizontalPodAutoscaler, in place of `replicas`. Read docs/installation.md before you turn it on under load.
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    # Of Envoy's CPU request.
    targetCPUUtilizationPercentage: 70
    # These replace the CPU target.
    metrics: []
    # Merged over the chart's, which removes one proxy a minute at most.
    behavior: {}
  # Envoy's worker threads.
  concurrency: 2
  # Further arguments of Envoy, such as [--log-level, debug].
  extraArgs: []
  # Keep only the main statistics of each cluster; see docs/metrics.md.
  trimStats: false
  # The Service's ports. On a built-in gateway all lead to its one listener. For a Gateway object, those of its listeners.
  ports: [80]
  service:
    type: ClusterIP
    # Local keeps the peer's address, which trustedRanges needs. A ClusterIP does not use it.
    externalTrafficPolicy: ""
    annotations: {}
    # Merged into the Service's spec: loadBalancerSourceRanges, loadBalancerClass and so on.
    spec: {}
  # NetworkPolicy peers that may send requests, such as {namespaceSelector: {matchLabels: {team: shop}}}.
  # With none, anyone may. A backend's own NetworkPolicy sees only the proxy, and not who called it.
  callersFrom: []
  # NetworkPolicy peers that may probe /ready on port 9902, such as a balancer's {ipBlock: {cidr: 10.0.8.0/24}}.
  # They can read the statistics too.
  readyFrom: []
  # A stopping proxy serves on while the load balancer notices, and then waits for its connections.
  drain: {delaySeconds: 10, timeoutSeconds: 15}
  # Set limits.memory: Envoy sheds load as its heap nears that, or else the node's memory.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  # An identity in an Istio mesh. Read docs/mutual-tls.md before you set it on a gateway that is in use.
  # agent: Istio's agent runs beside Envoy, for mutual TLS to sidecars. ambient: the pods join an ambient mesh.
  istio: ""
  podLabels: {}
  podAnnotations: {}
  extraVolumes: []
  extraVolumeMounts: []
  podSpec: {}

# Set these three to null on OpenShift, which assigns its own.
podSecurityContext: {runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}

certificates:
  # job: a Job makes the CA, certificates and token, and a CronJob renews the certificates.
  # cert-manager: Certificates from issuerRef. existing: Secrets of your own.
  source: job
  issuerRef: {}

networkPolicy:
  enabled: true
  # Who else may reach the admin API and the proxies' statistics.
  monitoringFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

# A ServiceMonitor for the server and a PodMonitor for the proxies.
serviceMonitor:
  enabled: false
  labels: {}

# The alerts of deploy/monitoring/alerts.yaml, as a PrometheusRule.
prometheusRule:
  enabled: false
  labels: {}
