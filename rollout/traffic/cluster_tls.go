package traffic

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// TLSMode says what the proxies speak to a cluster's pods.
type TLSMode string

// A Reader gives any mode but SidecarTLS. A Plan has only the first four.
const (
	// UnsaidTLS is plain text. But the Planner makes it SidecarTLS on a gateway with an Istio identity.
	UnsaidTLS TLSMode = ""
	// OwnTLS is TLS that the pods end themselves, with the BackendTLS's credentials.
	OwnTLS TLSMode = "tls"
	// IstioTLS is Istio's mutual TLS, to every endpoint.
	IstioTLS TLSMode = "istio"
	// SidecarTLS is Istio's mutual TLS to the pods with a sidecar, and plain text to the others.
	SidecarTLS TLSMode = "sidecars"

	// NoTLS is plain text on any gateway.
	NoTLS TLSMode = "none"
	// UnusableTLS was asked for, and cannot be had. The backend's share answers 500.
	UnusableTLS TLSMode = "unusable"
)

// BackendTLS is TLS to a cluster's pods. It names its credentials, so that their rotation changes no cluster.
type BackendTLS struct {
	Mode TLSMode `json:"mode,omitempty"`
	SNI  string  `json:"sni,omitempty"`
	// Names are host names, IP addresses and URIs. The pod's certificate must have one of them, if there are any.
	// With Istio's modes, they replace each pod's own identity.
	Names Names `json:"names,omitempty"`

	// These are for OwnTLS.

	// CA names a Credential. It is empty only with SkipVerify.
	CA         string `json:"ca,omitempty"`
	SkipVerify bool   `json:"skipVerify,omitempty"`
	// Client names the Credential that the proxy shows, if any.
	Client string `json:"client,omitempty"`
	// ByHost sends each request's Host as the SNI. With no Names, the certificate must be for that.
	ByHost bool `json:"byHost,omitempty"`

	// The Planner sets these, for Istio's modes.

	TrustDomain string `json:"trustDomain,omitempty"`
	// Accounts are the ServiceAccounts of the cluster's pods.
	Accounts Names `json:"accounts,omitempty"`
}

// IsIstio reports whether the proxy shows its Istio identity, to some pods at least.
func (t BackendTLS) IsIstio() bool { return t.Mode == IstioTLS || t.Mode == SidecarTLS }

// Credential is a bundle of CAs or a key pair, for a BackendTLS or a ClientCheck. It has either content or paths.
type Credential struct {
	// Name must stay the same while the content is rotated, and differ from that of any other content.
	Name string `json:"name"`

	CA    []byte           `json:"-"`
	Chain []byte           `json:"-"`
	Key   input.PrivateKey `json:"-"`

	// These are in the proxy's own file system.
	CAFile    string `json:"caFile,omitempty"`
	ChainFile string `json:"chainFile,omitempty"`
	KeyFile   string `json:"keyFile,omitempty"`
}

// Names is a set of texts that can be compared. None may hold a line break.
type Names string

// NewNames drops repeats, and the empty text.
func NewNames(names ...string) Names {
	sorted := slices.Compact(slices.Sorted(slices.Values(names)))
	return Names(strings.TrimPrefix(strings.Join(sorted, "\n"), "\n"))
}

// List is sorted.
func (n Names) List() []string {
	if n == "" {
		return nil
	}
	return strings.Split(string(n), "\n")
}

// MarshalJSON writes a list.
func (n Names) MarshalJSON() ([]byte, error) { return json.Marshal(n.List()) }

// UnmarshalJSON reads a list.
func (n *Names) UnmarshalJSON(data []byte) error {
	var list []string
	err := json.Unmarshal(data, &list)
	*n = NewNames(list...)
	return err
}
