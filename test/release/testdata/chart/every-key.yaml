# Every key of the chart, each with a value that can be told from the others in the output.
image: {repository: registry.example.com/mine, tag: v9}
imagePullSecrets: [{name: pull}]
watchNamespace: shop
argoNamespace: argo
gateways:
  - name: public
  - name: internal
    mesh: true
  - name: shop/web
    image: registry.example.com/envoy:own
    replicas: 8
    concurrency: 9
    ports: [80, 443]
    service:
      type: LoadBalancer
      annotations: {of: web-service}
      spec: {loadBalancerClass: web}
    drain: {delaySeconds: 11, timeoutSeconds: 12}
    resources: {requests: {cpu: 303m}}
    podAnnotations: {of: web}
    podSpec: {priorityClassName: web}
settings:
  gateways:
    public: {revisionHeader: x-revision}
server:
  replicas: 3
  extraArgs: [--gateway-class=other]
  adminTLS: true
  readSecrets: false
  resources: {requests: {cpu: 301m}}
  podAnnotations: {of: server}
  podSpec: {priorityClassName: server}
proxy:
  image: registry.example.com/envoy:shared
  replicas: 4
  concurrency: 5
  ports: [8080]
  service:
    type: NodePort
    annotations: {of: proxy-service}
    spec: {externalTrafficPolicy: Local}
  drain: {delaySeconds: 6, timeoutSeconds: 7}
  resources: {requests: {cpu: 302m}}
  podAnnotations: {of: proxy}
  podSpec: {priorityClassName: proxy}
  # The schema takes these two here, but only a gateway's own have an effect.
  name: unused
  mesh: false
podSecurityContext: {runAsUser: 1234, runAsGroup: 1234, fsGroup: 1234}
certificates:
  source: cert-manager
  issuerRef: {name: issuer, kind: ClusterIssuer}
networkPolicy:
  enabled: true
  monitoringFrom:
    - namespaceSelector: {matchLabels: {team: metrics}}
serviceMonitor:
  enabled: true
  labels: {release: prometheus}
# A parent chart sets these two.
global: {team: platform}
enabled: true
