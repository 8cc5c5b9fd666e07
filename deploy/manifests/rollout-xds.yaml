---
# Source: rollout-xds/templates/proxies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: rollout-xds-gateway-default
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/name: rollout-xds
    app.kubernetes.io/instance: "rollout-xds"
    app.kubernetes.io/component: proxy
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
    app.kubernetes.io/name: rollout-xds
    app.kubernetes.io/instance: "rollout-xds"
    app.kubernetes.io/component: server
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
    app.kubernetes.io/name: rollout-xds
    app.kubernetes.io/instance: "rollout-xds"
    app.kubernetes.io/component: proxy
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
    app.kubernetes.io/name: rollout-xds
    app.kubernetes.io/instance: "rollout-xds"
    app.kubernetes.io/component: server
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
    app.kubernetes.io/name: rollout-xds
    app.kubernetes.io/instance: "rollout-xds"
    app.kubernetes.io/component: certs
---
# Source: rollout-xds/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rollout-xds
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/name: rollout-xds
    app.kubernetes.io/instance: "rollout-xds"
    app.kubernetes.io/component: server
---
# Source: rollout-xds/templates/server.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: rollout-xds
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/name: rollout-xds
    app.kubernetes.io/instance: "rollout-xds"
    app.kubernetes.io/component: server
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
    resources: [gateways, listenersets, httproutes, grpcroutes, referencegrants, backendtlspolicies]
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
    app.kubernetes.io/name: rollout-xds
    app.kubernetes.io/instance: "rollout-xds"
    app.kubernetes.io/component: proxy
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
    app.kubernetes.io/name: rollout-xds
    app.kubernetes.io/instance: "rollout-xds"
    app.kubernetes.io/component: server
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
    app.kubernetes.io/name: rollout-xds
    app.kubernetes.io/instance: "rollout-xds"
    app.kubernetes.io/component: peers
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
    app.kubernetes.io/name: rollout-xds
    app.kubernetes.io/instance: "rollout-xds"
    app.kubernetes.io/component: proxy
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
        app.kubernetes.io/name: rollout-xds
        app.kubernetes.io/instance: "rollout-xds"
        app.kubernetes.io/component: proxy
        rollout-xds/proxy: rollout-xds-gateway-default
    spec:
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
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
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      initContainers:
        # Envoy's image has no shell, so its preStop hook is a copy of rollout-xds.
        - name: copy
          image: registry.example.com/rollout-xds:0.1.0
          args: [copy, /run/rollout-xds/rollout-xds]
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: run, mountPath: /run/rollout-xds}
        - name: bootstrap
          image: registry.example.com/rollout-xds:0.1.0
          args:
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
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: run, mountPath: /run/rollout-xds}
      containers:
        - name: envoy
          image: docker.io/envoyproxy/envoy:distroless-v1.40.0
          command: [/usr/local/bin/envoy]
          args:
            - --config-path
            - /run/rollout-xds/envoy.json
            - --concurrency
            - "2"
            - --file-flush-interval-msec
            - "1000"
            # Otherwise a connection keeps its old filters for up to ten minutes after a change of settings.
            - --drain-strategy
            - immediate
            - --disable-hot-restart
          ports:
            - {name: stats, containerPort: 9902}
            - {containerPort: 10000}
          # A new proxy is ready once it serves all its listeners, so settings that Envoy rejects stop
          # a rolling update. One that has been ready stays so until it is drained.
          readinessProbe:
            httpGet: {path: /ready, port: stats}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          lifecycle:
            preStop:
              exec:
                command:
                  - /run/rollout-xds/rollout-xds
                  - drain
                  - --envoy-admin-address=127.0.0.1:9901
                  - --delay=10s
                  - --timeout=15s
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: run, mountPath: /run/rollout-xds, readOnly: true}
            - {name: tls, mountPath: /etc/rollout-xds/tls, readOnly: true}
      volumes:
        - {name: run, emptyDir: {}}
        - {name: tls, secret: {secretName: rollout-xds-gateway-default}}
---
# Source: rollout-xds/templates/server.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rollout-xds
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/name: rollout-xds
    app.kubernetes.io/instance: "rollout-xds"
    app.kubernetes.io/component: server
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
        app.kubernetes.io/name: rollout-xds
        app.kubernetes.io/instance: "rollout-xds"
        app.kubernetes.io/component: server
    spec:
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: server
            app.kubernetes.io/instance: rollout-xds
            app.kubernetes.io/name: rollout-xds
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      serviceAccountName: rollout-xds
      containers:
        - name: server
          image: registry.example.com/rollout-xds:0.1.0
          args:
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
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: xds, containerPort: 18000}
            - {name: admin, containerPort: 18080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin, scheme: HTTP}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin, scheme: HTTP}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/rollout-xds/tls, readOnly: true}
            - {name: admin, mountPath: /etc/rollout-xds/admin, readOnly: true}
            - {name: settings, mountPath: /etc/rollout-xds/settings, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: rollout-xds-server}}
        - {name: admin, secret: {secretName: rollout-xds-admin}}
        - {name: settings, configMap: {name: rollout-xds}}
---
# Source: rollout-xds/templates/certs-job.yaml
# A Job cannot be edited, so its name changes with its spec.
apiVersion: batch/v1
kind: Job
metadata:
  name: rollout-xds-certs-98d92b77
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/name: rollout-xds
    app.kubernetes.io/instance: "rollout-xds"
    app.kubernetes.io/component: certs
spec:
  backoffLimit: 10
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rollout-xds
        app.kubernetes.io/instance: "rollout-xds"
        app.kubernetes.io/component: certs
    spec:
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: rollout-xds-certs
      restartPolicy: OnFailure
      containers:
        - name: certs
          image: registry.example.com/rollout-xds:0.1.0
          args:
            - certs
            - --secrets=rollout-xds
            - --namespace=rollout-xds
            - --client-namespace=argo-rollouts
            - --valid-for=2160h
            - --host=rollout-xds.rollout-xds.svc
            - --host=rollout-xds-peers.rollout-xds.svc
            - --host=localhost
            - --gateway=default
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {cpu: 500m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
# Source: rollout-xds/templates/certs-job.yaml
apiVersion: batch/v1
kind: CronJob
metadata:
  name: rollout-xds-certs
  namespace: "rollout-xds"
  labels:
    app.kubernetes.io/name: rollout-xds
    app.kubernetes.io/instance: "rollout-xds"
    app.kubernetes.io/component: certs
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
            app.kubernetes.io/name: rollout-xds
            app.kubernetes.io/instance: "rollout-xds"
            app.kubernetes.io/component: certs
        spec:
          enableServiceLinks: false
          securityContext:
            fsGroup: 65532
            runAsGroup: 65532
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile:
              type: RuntimeDefault
          serviceAccountName: rollout-xds-certs
          restartPolicy: OnFailure
          containers:
            - name: certs
              image: registry.example.com/rollout-xds:0.1.0
              args:
                - certs
                - --secrets=rollout-xds
                - --namespace=rollout-xds
                - --client-namespace=argo-rollouts
                - --valid-for=2160h
                - --host=rollout-xds.rollout-xds.svc
                - --host=rollout-xds-peers.rollout-xds.svc
                - --host=localhost
                - --gateway=default
              resources:
                requests: {cpu: 10m, memory: 32Mi}
                limits: {cpu: 500m, memory: 128Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
