package traffic

import "github.com/rollout-xds/rollout-xds/rollout/input"

// Gateway is a group of proxies that get the same config.
type Gateway struct {
	Name      string
	Listeners []Listener
	// Withheld gateways are sent only endpoints, so their proxies keep the routes that they hold.
	Withheld bool
	// Source is the object that declares the gateway, if one does.
	Source input.Ref
	// Needs lists what must be readable, or else the gateway is withheld: the kinds that its routes come from,
	// as Refs with no name, and the Secrets that it names, whether or not they exist.
	Needs []input.Ref
	// ClientCredential names the Credential that its proxies show where a backend's OwnTLS names none.
	// If no Reader gives one of that name, those backends answer 500.
	ClientCredential string
}

// Listener is one port of a gateway.
type Listener struct {
	Address string `json:"address"`
	Port    uint32 `json:"port"`
	// TLS has the servers for HTTPS. It is empty for plain HTTP.
	TLS []TLSServer `json:"tls,omitempty"`
	// Isolated answers 421 if a request's host belongs to another of TLS than its SNI name does. Without it, that
	// happens only between servers whose Clients differ.
	Isolated bool `json:"isolated,omitempty"`

	// Forwarded has the SNI names whose connections go to a Forwarder. One with no Secrets leaves TLS to the pods.
	// A Reader gives those of its servers, and the Planner adds the narrower names of their routes.
	Forwarded []TLSServer `json:"forwarded,omitempty"`
	// TCP gives every connection to one Forwarder, without reading a byte of it. There is then no TLS or Forwarded.
	TCP bool `json:"tcp,omitempty"`
}

// ServesHTTP is false of a listener that only forwards connections.
func (l Listener) ServesHTTP() bool {
	return len(l.TLS) > 0 || (!l.TCP && len(l.Forwarded) == 0)
}

// HasSNI reports whether the listener picks a server by SNI name, for HTTPS or to forward.
func (l Listener) HasSNI() bool { return len(l.TLS) > 0 || len(l.Forwarded) > 0 }

// TLSServer picks certificates by SNI. No two on a listener share a name.
type TLSServer struct {
	// Name is a host, "*.suffix", or "*" for the default.
	Name    string      `json:"name"`
	Secrets []input.ID  `json:"secrets"`
	Clients ClientCheck `json:"clients,omitzero"`
}

// BaseRoute is one match of one rule on one host, before any step is laid over it.
type BaseRoute struct {
	Gateway string
	// Port is the Port of one of the gateway's listeners.
	Port uint32
	// Host is a lower-case name, "*.suffix" or "*". A request tries only the most specific host
	// that fits it. On the mesh gateway an exact name may end in ":port".
	Host string
	// Source and Field locate the rule, and Name is its own name, if any.
	Source input.Ref
	Field  string
	Name   string
	// IstioKey is the input.IstioRuleKey of a VirtualService's tcp or tls rule, and empty for any other.
	IstioKey string

	Match    Match
	Policy   Policy
	Backends []Backend
	Mirrors  []MirrorBackend
	// AuthServer is the one that Policy.Auth asks.
	AuthServer *Backend
}

// Backend is a Service port that a rule sends to. The Reader has checked that the rule may use it.
type Backend struct {
	Service input.ID
	// Port is one of the Service's port numbers.
	Port   int32
	Weight uint32
	// Subset names an Istio subset, and Labels are its labels, if it is defined.
	Subset string
	Labels map[string]string
	// HTTP2 and HTTP1 force that protocol, whatever the ports say.
	HTTP2 bool
	HTTP1 bool
	// Invalid backends answer 500 for their share.
	Invalid bool
	Headers Headers
	// Policy is that of the clusters that it leads to.
	Policy ClusterPolicy
}

// MirrorBackend gets copies of a rule's requests.
type MirrorBackend struct {
	Backend
	Percent float64
}
