# A component for a kustomization that holds Argo's install.yaml. It installs the plugin.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
# Argo's list of plugins is one string, which a patch would replace. So ours becomes its first line, and yours must be
# a list with one "- " at the start of a line for each plugin, and no "---", after which Argo reads nothing.
configMapGenerator:
  - name: rollout-xds-plugin
    options:
      annotations: {config.kubernetes.io/local-config: "true"}
    literals:
      - >-
        entry=- {name: rollout-xds/envoy,
        location: "file:///opt/rollout-xds/rollout-xds",
        args: [plugin,
        "--server=http://rollout-xds-peers.rollout-xds.svc:18080",
        "--token-file=/etc/rollout-xds/admin/token"]}
replacements:
  - source: {kind: ConfigMap, name: rollout-xds-plugin, fieldPath: data.entry}
    targets:
      - select: {kind: ConfigMap, name: argo-rollouts-config}
        fieldPaths: [data.trafficRouterPlugins]
        options: {create: true, delimiter: "\n", index: -1}
patches:
  # Without this, the replacement would silently do nothing if the ConfigMap were missing, or its data null.
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: argo-rollouts-config
      data: {}
  # Mounts are merged by their path, and other plugins have /plugins.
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
                args: [copy, /opt/rollout-xds/rollout-xds]
                securityContext:
                  allowPrivilegeEscalation: false
                  readOnlyRootFilesystem: true
                  capabilities: {drop: [ALL]}
                  seccompProfile: {type: RuntimeDefault}
                volumeMounts:
                  - {name: rollout-xds-plugin, mountPath: /opt/rollout-xds}
            containers:
              - name: argo-rollouts
                volumeMounts:
                  - {name: rollout-xds-plugin, mountPath: /opt/rollout-xds, readOnly: true}
                  - {name: rollout-xds-admin, mountPath: /etc/rollout-xds/admin, readOnly: true}
            volumes:
              - {name: rollout-xds-plugin, emptyDir: {}}
              # Optional, so that Argo starts, and serves its other Rollouts, without rollout-xds.
              - {name: rollout-xds-admin, secret: {secretName: rollout-xds-admin, optional: true}}
