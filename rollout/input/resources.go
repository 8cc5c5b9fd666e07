package input

// Resource says where the API server keeps one Kind.
type Resource struct {
	Kind Kind
	// Group is empty for the core group.
	Group, APIKind, Plural string
	// Versions can all be decoded; the first that is served is the one to read.
	Versions   []string
	Namespaced bool
	// Optional kinds may be missing or forbidden, at the cost of the features that need them.
	Optional bool
	// FilesOnly kinds are not watched in a cluster, where a ReplicaSet says the same.
	FilesOnly bool
	// FailClosed kinds restrict requests. While one cannot be read, a source hands over a Document of that
	// kind with no name and an empty spec, which stands for an object that applies everywhere.
	FailClosed bool
	// NeededFor lets an operator tell whether a right that was left out is missed. It completes
	// "only ... need them", and is empty for a kind that no one feature accounts for.
	NeededFor string
}

// Resources lists every kind that is read.
func Resources() []Resource {
	const (
		gateway  = "gateway.networking.k8s.io"
		network  = "networking.istio.io"
		security = "security.istio.io"
	)
	required := func(kind Kind, group, plural string, versions ...string) Resource {
		return Resource{
			Kind:       kind,
			Group:      group,
			APIKind:    string(kind),
			Plural:     plural,
			Versions:   versions,
			Namespaced: kind.namespaced(),
		}
	}
	optional := func(kind Kind, group, plural string, versions ...string) Resource {
		r := required(kind, group, plural, versions...)
		r.Optional = true
		return r
	}
	policy := func(kind Kind, plural string) Resource {
		r := optional(kind, security, plural, "v1", "v1beta1")
		r.FailClosed = true
		return r
	}
	neededFor := func(features string, r Resource) Resource {
		r.NeededFor = features
		return r
	}
	deployments := optional(KindDeployment, "apps", "deployments", "v1")
	deployments.FilesOnly = true
	istioGateways := optional(KindIstioGateway, network, "gateways", "v1", "v1beta1", "v1alpha3")
	istioGateways.APIKind = "Gateway"
	return []Resource{
		required(KindRollout, "argoproj.io", "rollouts", "v1alpha1"),
		required(KindReplicaSet, "apps", "replicasets", "v1"),
		required(KindPod, "", "pods", "v1"),
		required(KindService, "", "services", "v1"),
		deployments,
		neededFor("pods that are not a Rollout's, such as a Deployment's,",
			optional(KindEndpointSlice, "discovery.k8s.io", "endpointslices", "v1")),
		neededFor("HTTPS listeners and TLS to backends", optional(KindSecret, "", "secrets", "v1")),
		neededFor("the CAs of BackendTLSPolicies", optional(KindConfigMap, "", "configmaps", "v1")),
		neededFor("listeners that choose namespaces by label", optional(KindNamespace, "", "namespaces", "v1")),
		neededFor("Gateway objects", optional(KindGatewayClass, gateway, "gatewayclasses", "v1", "v1beta1")),
		optional(KindGateway, gateway, "gateways", "v1", "v1beta1"),
		neededFor("Gateways with allowedListeners", optional(KindListenerSet, gateway, "listenersets", "v1")),
		optional(KindHTTPRoute, gateway, "httproutes", "v1", "v1beta1"),
		optional(KindGRPCRoute, gateway, "grpcroutes", "v1", "v1alpha2"),
		neededFor("TCP listeners", optional(KindTCPRoute, gateway, "tcproutes", "v1", "v1alpha2")),
		neededFor("TLS listeners", optional(KindTLSRoute, gateway, "tlsroutes", "v1", "v1alpha3", "v1alpha2")),
		optional(KindReferenceGrant, gateway, "referencegrants", "v1", "v1beta1", "v1alpha2"),
		optional(KindBackendTLSPolicy, gateway, "backendtlspolicies", "v1", "v1alpha3"),
		optional(KindVirtualService, network, "virtualservices", "v1", "v1beta1", "v1alpha3"),
		optional(KindDestinationRule, network, "destinationrules", "v1", "v1beta1", "v1alpha3"),
		istioGateways,
		policy(KindAuthorizationPolicy, "authorizationpolicies"),
		policy(KindRequestAuthentication, "requestauthentications"),
		neededFor("warnings of mutual TLS",
			optional(KindPeerAuthentication, security, "peerauthentications", "v1", "v1beta1")),
	}
}

func (k Kind) namespaced() bool { return k != KindNamespace && k != KindGatewayClass }
