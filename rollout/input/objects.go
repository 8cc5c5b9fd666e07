package input

import (
	"cmp"
	"encoding/json"
	"time"
)

// ID names an object within its kind.
type ID struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (id ID) String() string {
	if id.Namespace == "" {
		return id.Name
	}
	return id.Namespace + "/" + id.Name
}

// Compare orders IDs by namespace, then name.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Namespace, other.Namespace), cmp.Compare(id.Name, other.Name))
}

// Kind is a Kubernetes kind. Istio's Gateway is renamed, as the Gateway API has one too.
type Kind string

// The kinds that are read.
const (
	KindRollout       Kind = "Rollout"
	KindReplicaSet    Kind = "ReplicaSet"
	KindDeployment    Kind = "Deployment"
	KindPod           Kind = "Pod"
	KindService       Kind = "Service"
	KindEndpointSlice Kind = "EndpointSlice"
	KindSecret        Kind = "Secret"
	KindConfigMap     Kind = "ConfigMap"
	KindNamespace     Kind = "Namespace"

	KindGatewayClass     Kind = "GatewayClass"
	KindGateway          Kind = "Gateway"
	KindListenerSet      Kind = "ListenerSet"
	KindHTTPRoute        Kind = "HTTPRoute"
	KindGRPCRoute        Kind = "GRPCRoute"
	KindTCPRoute         Kind = "TCPRoute"
	KindTLSRoute         Kind = "TLSRoute"
	KindReferenceGrant   Kind = "ReferenceGrant"
	KindBackendTLSPolicy Kind = "BackendTLSPolicy"

	KindVirtualService        Kind = "VirtualService"
	KindDestinationRule       Kind = "DestinationRule"
	KindIstioGateway          Kind = "IstioGateway"
	KindAuthorizationPolicy   Kind = "AuthorizationPolicy"
	KindRequestAuthentication Kind = "RequestAuthentication"
	KindPeerAuthentication    Kind = "PeerAuthentication"
)

// KindUnread is the kind of a Document by which a source says that it cannot list some other kind. The Document
// has that kind as its name. For Secrets, its Spec lists the IDs of those that are known not to exist.
// For ConfigMaps, its Spec is UnreadDenied if the source lacks the right.
const KindUnread Kind = "Unread"

// UnreadDenied is JSON. See KindUnread.
const UnreadDenied = `"denied"`

// Ref names an object of any kind.
type Ref struct {
	Kind Kind `json:"kind,omitempty"`
	ID
}

func (r Ref) String() string { return string(r.Kind) + " " + r.ID.String() }

// Object is a Kubernetes object cut down to the fields that are read: a *Rollout, *Workload, *Pod,
// *Service, *EndpointSlice, *Secret, *ConfigMap or *Document. It must not change once it has been handed over.
type Object interface{ Metadata() *Meta }

// Meta is the part of an object's metadata that is read.
type Meta struct {
	Ref
	UID             string
	ResourceVersion string
	Generation      int64
	Created         time.Time
	Labels          map[string]string
	// Annotations keeps only the keys under rollout-xds/ and Argo's own.
	Annotations map[string]string
	// Owner is the controlling owner, or zero.
	Owner       Ref
	Terminating bool
}

// Metadata makes each type that embeds Meta an Object.
func (m *Meta) Metadata() *Meta { return m }

// Template is what is read of a pod or a pod template.
type Template struct {
	Labels     map[string]string
	Containers []Container
	// Annotations keeps only the one that asks for a sidecar, or refuses it.
	Annotations map[string]string
	// ServiceAccount is empty for the default one.
	ServiceAccount string
}

// Container is one of a pod's containers.
type Container struct {
	Name    string
	Image   string
	Ports   []ContainerPort
	PreStop bool
}

// ContainerPort is a TCP port that a container declares.
type ContainerPort struct {
	Name   string
	Number int32
}

// Workload is a ReplicaSet or, in manifests, the Deployment that a workloadRef names.
type Workload struct {
	Meta
	Template Template
}

// Pod is a possible endpoint.
type Pod struct {
	Meta
	Containers []Container
	IP         string
	Ready      bool
	// SecondIP is a dual-stack pod's address in the other family.
	SecondIP string
	// ServiceAccount is empty for the default one.
	ServiceAccount string
}

// Service gives ports and a selector. The selector's hash is not followed where a Rollout names the Service.
type Service struct {
	Meta
	Selector map[string]string
	Ports    []ServicePort
	// OtherPorts are the names of those that are not TCP.
	OtherPorts   []string
	ExternalName bool
	// NamesService says that the external name is that of another Service in the cluster.
	NamesService bool
	// Addresses are the load balancer's IPs or host names, else the cluster IPs.
	Addresses []string
	// Family is the first of its IP families, IPv4 or IPv6. It is empty where a manifest does not say.
	Family string
}

// ServicePort is a TCP port of a Service.
type ServicePort struct {
	Name        string
	Number      int32
	AppProtocol string
	// Target is a container port's name or number, never empty.
	Target string
}

// EndpointSlice holds some of a Service's endpoints.
type EndpointSlice struct {
	Meta
	Service string
	// Ports are named as the Service's ports are.
	Ports []ContainerPort
	Ready []SliceEndpoint
	// Draining are the endpoints that are terminating, and still serve.
	Draining []SliceEndpoint
}

// SliceEndpoint is one address, and its pod's name if it has one.
type SliceEndpoint struct {
	IP  string
	Pod string
}

// Secret holds a TLS key pair, a bundle of CAs, or both; any other data is dropped.
type Secret struct {
	Meta
	Chain []byte
	Key   PrivateKey
	CA    []byte
	// IstioCA is the key cacert, where CA is from another.
	IstioCA []byte
	// HasCRL says that a list of revoked certificates comes with the CA.
	HasCRL bool
}

// PrivateKey is PEM that stays out of logs and JSON.
type PrivateKey []byte

const redacted = "[redacted]"

func (PrivateKey) String() string { return redacted }

// GoString covers %#v.
func (PrivateKey) GoString() string { return redacted }

// MarshalText covers JSON and YAML.
func (PrivateKey) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// Document is a Namespace, or a route object that its Reader decodes.
type Document struct {
	Meta
	// APIVersion is the one that it was read in, with its group.
	APIVersion string
	Spec       json.RawMessage
	Status     json.RawMessage
}
