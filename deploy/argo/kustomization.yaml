# A component for a kustomization that holds Argo's install.yaml. It installs the plugin.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: argo-rollouts-config
      data:
        trafficRouterPlugins: |
          - name: rollout-xds/envoy
            location: file:///plugins/rollout-xds
            args:
              - plugin
              - --server=http://rollout-xds-peers.rollout-xds.svc:18080
              - --token-file=/etc/rollout-xds/admin/token
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: argo-rollouts
      spec:
        template:
          spec:
            initContainers:
              - name: rollout-xds
                image: registry.example.com/rollout-xds:0.1.0
                args: [copy, /plugins/rollout-xds]
                securityContext:
                  allowPrivilegeEscalation: false
                  readOnlyRootFilesystem: true
                  capabilities: {drop: [ALL]}
                  seccompProfile: {type: RuntimeDefault}
                volumeMounts:
                  - {name: rollout-xds-plugin, mountPath: /plugins}
            containers:
              - name: argo-rollouts
                volumeMounts:
                  - {name: rollout-xds-plugin, mountPath: /plugins, readOnly: true}
                  - {name: rollout-xds-admin, mountPath: /etc/rollout-xds/admin, readOnly: true}
            volumes:
              - {name: rollout-xds-plugin, emptyDir: {}}
              # Optional, so that Argo starts, and serves its other Rollouts, without rollout-xds.
              - {name: rollout-xds-admin, secret: {secretName: rollout-xds-admin, optional: true}}
