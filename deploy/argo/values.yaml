# Values for Argo's own chart, argo/argo-rollouts, that install the plugin.
#
# Helm replaces a list, and never adds to it. If your values set any of the four lists below, copy these entries into
# yours: passing this file beside them would delete your other plugins, or this one.
controller:
  trafficRouterPlugins:
    - name: rollout-xds/envoy
      location: file:///opt/rollout-xds/rollout-xds
      args:
        - plugin
        - --server=http://rollout-xds-peers.rollout-xds.svc:18080
        - --token-file=/etc/rollout-xds/admin/token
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
  volumeMounts:
    - {name: rollout-xds-plugin, mountPath: /opt/rollout-xds, readOnly: true}
    - {name: rollout-xds-admin, mountPath: /etc/rollout-xds/admin, readOnly: true}
  volumes:
    - {name: rollout-xds-plugin, emptyDir: {}}
    # Optional, so that Argo starts, and serves its other Rollouts, without rollout-xds.
    - {name: rollout-xds-admin, secret: {secretName: rollout-xds-admin, optional: true}}
