{{- $name := .Release.Name }}
{{- $objects := false }}
{{- range .Values.gateways }}{{ $objects = or $objects (contains "/" .name) }}{{ end }}
{{- $mesh := false }}
{{- range (include "rollout-xds.gateways" . | fromYaml).all }}{{ $mesh = or $mesh .mesh }}{{ end }}

{{- define "rollout-xds.namespacedRules" }}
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
{{- if and .objects .secrets }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
{{- end }}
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
{{- if .objects }}
- apiGroups: [gateway.networking.k8s.io]
  resources:
    - gateways/status
    - listenersets/status
    - httproutes/status
    - grpcroutes/status
    - tcproutes/status
    - tlsroutes/status
    - backendtlspolicies/status
  verbs: [get, update]
{{- else if .mesh }}
- apiGroups: [gateway.networking.k8s.io]
  resources: [httproutes/status, grpcroutes/status]
  verbs: [update]
{{- end }}
{{- end }}

{{- define "rollout-xds.clusterRules" }}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses]
  verbs: [list, watch]
{{- if .objects }}
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses/status]
  verbs: [get, update]
{{- end }}
{{- end }}

{{- define "rollout-xds.leaseRules" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rollout-xds.objectLabels" (list . "server") | nindent 4 }}

{{- $options := dict "objects" $objects "mesh" $mesh "secrets" .Values.server.readSecrets }}
{{- $namespaced := include "rollout-xds.namespacedRules" $options }}
{{- $cluster := include "rollout-xds.clusterRules" $options }}
{{- $unique := printf "%s:%s" .Release.Namespace $name }}
{{- if not .Values.watchNamespace }}
{{- include "rollout-xds.role" (list . "ClusterRole" "" $unique $name (print $namespaced $cluster)) }}
{{- else }}
{{- include "rollout-xds.role" (list . "Role" .Values.watchNamespace $unique $name $namespaced) }}
{{- if $objects }}
{{- include "rollout-xds.role" (list . "ClusterRole" "" $unique $name $cluster) }}
{{- end }}
{{- end }}
{{- if or $objects $mesh }}
{{- include "rollout-xds.role" (list . "Role" .Release.Namespace (print $name "-lease") $name (include "rollout-xds.leaseRules" .)) }}
{{- end }}
