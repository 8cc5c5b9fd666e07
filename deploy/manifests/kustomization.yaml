# rollout-xds.yaml is rendered from ../chart by "make manifests".
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, rollout-xds.yaml]
