---
# Source: rollout-xds/templates/proxies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: rollout-xds-gateway-default
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/component: proxy
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
    rollout-xds/proxy: rollout-xds-gateway-default
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: rollout-xds
      app.kubernetes.io/instance: "rollout-xds"
      app.kubernetes.io/component: proxy
      rollout-xds/proxy: rollout-xds-gateway-default
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 10000
    - ports: [{port: 9902}]
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring

---
# Source: rollout-xds/templates/server.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: rollout-xds
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/component: server
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: rollout-xds
      app.kubernetes.io/instance: "rollout-xds"
      app.kubernetes.io/component: server
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 18000}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: "rollout-xds"}
          podSelector:
            matchLabels: {rollout-xds/proxy: rollout-xds-gateway-default}
    - ports: [{port: 18080}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: rollout-xds
              app.kubernetes.io/instance: "rollout-xds"
              app.kubernetes.io/component: server
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: "argo-rollouts"}
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring

---
# Source: rollout-xds/templates/proxies.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rollout-xds-gateway-default
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/component: proxy
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
    rollout-xds/proxy: rollout-xds-gateway-default
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: rollout-xds
      app.kubernetes.io/instance: "rollout-xds"
      app.kubernetes.io/component: proxy
      rollout-xds/proxy: rollout-xds-gateway-default
---
# Source: rollout-xds/templates/server.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rollout-xds
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/component: server
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: rollout-xds
      app.kubernetes.io/instance: "rollout-xds"
      app.kubernetes.io/component: server
---
# Source: rollout-xds/templates/certs-job.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rollout-xds-certs
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/component: certs
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
---
# Source: rollout-xds/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rollout-xds
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/component: server
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
---
# Source: rollout-xds/templates/server.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: rollout-xds
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/component: server
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
data:
  settings.yaml: |
    gateways: {}
---
# Source: rollout-xds/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
  name: rollout-xds:rollout-xds
rules:
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods, services]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways, listenersets, httproutes, grpcroutes, tcproutes, tlsroutes, referencegrants, backendtlspolicies]
    verbs: [list, watch]
  - apiGroups: [networking.istio.io]
    resources: [gateways, virtualservices, destinationrules]
    verbs: [list, watch]
  - apiGroups: [security.istio.io]
    resources: [authorizationpolicies, requestauthentications, peerauthentications]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses]
    verbs: [list, watch]
---
# Source: rollout-xds/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
  name: rollout-xds:rollout-xds
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "rollout-xds:rollout-xds"}
subjects:
  - {kind: ServiceAccount, namespace: "rollout-xds", name: "rollout-xds"}

---
# Source: rollout-xds/templates/certs-job.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
  name: rollout-xds-certs
  namespace: argo-rollouts
rules:
  - apiGroups:
    - ""
    resourceNames:
    - rollout-xds-admin
    resources:
    - secrets
    verbs:
    - get
    - create
    - patch
---
# Source: rollout-xds/templates/certs-job.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
  name: rollout-xds-certs
  namespace: rollout-xds
rules:
  - apiGroups:
    - ""
    resourceNames:
    - rollout-xds-ca
    - rollout-xds-server
    - rollout-xds-admin
    - rollout-xds-gateway-default
    resources:
    - secrets
    verbs:
    - get
    - create
    - patch
---
# Source: rollout-xds/templates/certs-job.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
  name: rollout-xds-certs
  namespace: argo-rollouts
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "rollout-xds-certs"}
subjects:
  - {kind: ServiceAccount, namespace: "rollout-xds", name: "rollout-xds-certs"}
---
# Source: rollout-xds/templates/certs-job.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
  name: rollout-xds-certs
  namespace: rollout-xds
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "rollout-xds-certs"}
subjects:
  - {kind: ServiceAccount, namespace: "rollout-xds", name: "rollout-xds-certs"}

---
# Source: rollout-xds/templates/proxies.yaml
apiVersion: v1
kind: Service
metadata:
  name: rollout-xds-gateway-default
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/component: proxy
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
    rollout-xds/proxy: rollout-xds-gateway-default
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: rollout-xds
    app.kubernetes.io/instance: "rollout-xds"
    app.kubernetes.io/component: proxy
    rollout-xds/proxy: rollout-xds-gateway-default
  ports:
    - {name: tcp-80, port: 80, targetPort: 10000}
---
# Source: rollout-xds/templates/server.yaml
apiVersion: v1
kind: Service
metadata:
  name: rollout-xds
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/component: server
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
spec:
  selector:
    app.kubernetes.io/name: rollout-xds
    app.kubernetes.io/instance: "rollout-xds"
    app.kubernetes.io/component: server
  ports:
    - {name: xds, port: 18000, targetPort: xds}
    - {name: admin, port: 18080, targetPort: admin}
---
# Source: rollout-xds/templates/server.yaml
# A replica that is not ready may still have proxies, so the plugin must be able to ask it.
apiVersion: v1
kind: Service
metadata:
  name: rollout-xds-peers
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/component: peers
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: rollout-xds
    app.kubernetes.io/instance: "rollout-xds"
    app.kubernetes.io/component: server
  ports:
    - {name: admin, port: 18080, targetPort: admin}
---
# Source: rollout-xds/templates/proxies.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rollout-xds-gateway-default
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/component: proxy
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
    rollout-xds/proxy: rollout-xds-gateway-default
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: rollout-xds
      app.kubernetes.io/instance: "rollout-xds"
      app.kubernetes.io/component: proxy
      rollout-xds/proxy: rollout-xds-gateway-default
  template:
    metadata:
      labels:
        app.kubernetes.io/component: proxy
        app.kubernetes.io/instance: rollout-xds
        app.kubernetes.io/name: rollout-xds
        rollout-xds/proxy: rollout-xds-gateway-default
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - --config-path
        - /run/rollout-xds/envoy.json
        - --concurrency
        - "2"
        - --file-flush-interval-msec
        - "1000"
        - --drain-strategy
        - immediate
        - --disable-hot-restart
        command:
        - /usr/local/bin/envoy
        image: docker.io/envoyproxy/envoy:distroless-v1.40.0
        lifecycle:
          preStop:
            exec:
              command:
              - /run/rollout-xds/rollout-xds
              - drain
              - --envoy-admin-address=127.0.0.1:9901
              - --delay=10s
              - --timeout=15s
        name: envoy
        ports:
        - containerPort: 9902
          name: stats
        - containerPort: 10000
        readinessProbe:
          failureThreshold: 2
          httpGet:
            path: /ready
            port: stats
          periodSeconds: 2
          timeoutSeconds: 2
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /run/rollout-xds
          name: run
          readOnly: true
        - mountPath: /etc/rollout-xds/tls
          name: tls
          readOnly: true
      enableServiceLinks: false
      initContainers:
      - args:
        - copy
        - /run/rollout-xds/rollout-xds
        image: registry.example.com/rollout-xds:0.1.0
        name: copy
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /run/rollout-xds
          name: run
      - args:
        - bootstrap
        - --output=/run/rollout-xds/envoy.json
        - --gateway=default
        - --id=$(POD_NAME)
        - --xds-address=rollout-xds.rollout-xds.svc:18000
        - --envoy-admin-address=127.0.0.1:9901
        - --stats-address=0.0.0.0:9902
        - --tls-cert=/etc/rollout-xds/tls/tls.crt
        - --tls-key=/etc/rollout-xds/tls/tls.key
        - --tls-ca=/etc/rollout-xds/tls/ca.crt
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: PROXY_MEMORY_LIMIT
          valueFrom:
            resourceFieldRef:
              containerName: envoy
              divisor: "1"
              resource: limits.memory
        image: registry.example.com/rollout-xds:0.1.0
        name: bootstrap
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /run/rollout-xds
          name: run
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: proxy
            app.kubernetes.io/instance: rollout-xds
            app.kubernetes.io/name: rollout-xds
            rollout-xds/proxy: rollout-xds-gateway-default
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - emptyDir: {}
        name: run
      - name: tls
        secret:
          secretName: rollout-xds-gateway-default
---
# Source: rollout-xds/templates/server.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rollout-xds
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/component: server
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: rollout-xds
      app.kubernetes.io/instance: "rollout-xds"
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/component: server
        app.kubernetes.io/instance: rollout-xds
        app.kubernetes.io/name: rollout-xds
    spec:
      containers:
      - args:
        - serve
        - --xds-address=0.0.0.0:18000
        - --admin-address=0.0.0.0:18080
        - --peers=http://rollout-xds-peers.rollout-xds.svc:18080
        - --tls-cert=/etc/rollout-xds/tls/tls.crt
        - --tls-key=/etc/rollout-xds/tls/tls.key
        - --tls-ca=/etc/rollout-xds/tls/ca.crt
        - --token-file=/etc/rollout-xds/admin/token
        - --config=/etc/rollout-xds/settings/settings.yaml
        - --port-offset=10000
        - --gateway=default=0.0.0.0:10000
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        image: registry.example.com/rollout-xds:0.1.0
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: admin
            scheme: HTTP
          timeoutSeconds: 5
        name: server
        ports:
        - containerPort: 18000
          name: xds
        - containerPort: 18080
          name: admin
        readinessProbe:
          failureThreshold: 2
          httpGet:
            path: /readyz
            port: admin
            scheme: HTTP
          periodSeconds: 2
          timeoutSeconds: 2
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/rollout-xds/tls
          name: tls
          readOnly: true
        - mountPath: /etc/rollout-xds/admin
          name: admin
          readOnly: true
        - mountPath: /etc/rollout-xds/settings
          name: settings
          readOnly: true
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: rollout-xds
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: server
            app.kubernetes.io/instance: rollout-xds
            app.kubernetes.io/name: rollout-xds
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - name: tls
        secret:
          secretName: rollout-xds-server
      - name: admin
        secret:
          secretName: rollout-xds-admin
      - configMap:
          name: rollout-xds
        name: settings
---
# Source: rollout-xds/templates/certs-job.yaml
# A Job cannot be edited, so its name changes with its spec.
apiVersion: batch/v1
kind: Job
metadata:
  name: rollout-xds-certs-f3b6ba5d
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/component: certs
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
spec:
  backoffLimit: 10
  template:
    metadata:
      labels:
        app.kubernetes.io/component: certs
        app.kubernetes.io/instance: rollout-xds
        app.kubernetes.io/name: rollout-xds
    spec:
      containers:
      - args:
        - certs
        - --secrets=rollout-xds
        - --namespace=rollout-xds
        - --client-namespace=argo-rollouts
        - --valid-for=2160h
        - --host=rollout-xds.rollout-xds.svc
        - --host=rollout-xds-peers.rollout-xds.svc
        - --host=localhost
        - --gateway=default
        image: registry.example.com/rollout-xds:0.1.0
        name: certs
        resources:
          limits:
            cpu: 500m
            memory: 128Mi
          requests:
            cpu: 10m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
      enableServiceLinks: false
      restartPolicy: OnFailure
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: rollout-xds-certs
---
# Source: rollout-xds/templates/certs-job.yaml
apiVersion: batch/v1
kind: CronJob
metadata:
  name: rollout-xds-certs
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/component: certs
    app.kubernetes.io/instance: rollout-xds
    app.kubernetes.io/name: rollout-xds
spec:
  schedule: 17 10 * * 2
  concurrencyPolicy: Replace
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 10
      template:
        metadata:
          labels:
            app.kubernetes.io/component: certs
            app.kubernetes.io/instance: rollout-xds
            app.kubernetes.io/name: rollout-xds
        spec:
          containers:
          - args:
            - certs
            - --secrets=rollout-xds
            - --namespace=rollout-xds
            - --client-namespace=argo-rollouts
            - --valid-for=2160h
            - --host=rollout-xds.rollout-xds.svc
            - --host=rollout-xds-peers.rollout-xds.svc
            - --host=localhost
            - --gateway=default
            image: registry.example.com/rollout-xds:0.1.0
            name: certs
            resources:
              limits:
                cpu: 500m
                memory: 128Mi
              requests:
                cpu: 10m
                memory: 32Mi
            securityContext:
              allowPrivilegeEscalation: false
              capabilities:
                drop:
                - ALL
              readOnlyRootFilesystem: true
          enableServiceLinks: false
          restartPolicy: OnFailure
          securityContext:
            fsGroup: 65532
            runAsGroup: 65532
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile:
              type: RuntimeDefault
          serviceAccountName: rollout-xds-certs
