package traffic

import "github.com/rollout-xds/rollout-xds/rollout/input"

// Plan is the traffic of one gateway, or a part of it, as plain data. Every slice is sorted.
type Plan struct {
	Listeners    []Listener    `json:"listeners,omitempty"`
	Scopes       []Scope       `json:"scopes,omitempty"`
	Tables       []Table       `json:"tables,omitempty"`
	Forwarders   []Forwarder   `json:"forwarders,omitempty"`
	Clusters     []Cluster     `json:"clusters,omitempty"`
	Endpoints    []Endpoints   `json:"endpoints,omitempty"`
	Certificates []Certificate `json:"certificates,omitempty"`
	// Credentials are those that the clusters' policies and the listeners' ClientChecks name.
	Credentials []Credential `json:"credentials,omitempty"`
}

// Change takes a gateway from one Plan to the next.
type Change struct {
	Gateway string
	// Put holds what is new or different, and Drop what is gone, as it last was.
	Put, Drop Plan
	Withheld  bool
	// Removed says that the gateway itself is gone.
	Removed bool
}

// Scope sends one host name on one listener to its table. Each listener has a scope "*", whose
// table holds all its wildcard hosts.
type Scope struct {
	Port uint32 `json:"port"`
	// Host has no port.
	Host  string `json:"host"`
	Table string `json:"table"`
}

// Table is the unit that Envoy accepts or rejects. It is named PORT/HOST, or PORT/+HASH if many hosts share it.
type Table struct {
	Name string `json:"name"`
	Port uint32 `json:"port"`
	// Hosts has one entry, but for the wildcard table, which may have any number.
	Hosts []Host `json:"hosts"`
	// Others is the Admission of the hosts that no table has. Only the wildcard table may have one.
	Others *Admission `json:"others,omitempty"`
}

// Host is a list of routes; the first match wins, and none gives 404.
type Host struct {
	// Names are all exact, or all "*.suffix" or "*". None has a port: a route that
	// depends on the Host's port has a condition on :authority.
	Names  []string `json:"names"`
	Routes []Route  `json:"routes"`
	// Admission is nil on a listener without TLS.
	Admission *Admission `json:"admission,omitempty"`
}

// RouteKind tells base routes from the two kinds of managed route.
type RouteKind string

// The kinds of route.
const (
	Base        RouteKind = "base"
	HeaderRoute RouteKind = "header"
	MirrorRoute RouteKind = "mirror"
)

// Route is a base route with its split, or a managed route derived from one.
type Route struct {
	// Name spells out the route's origin, for access logs.
	Name   string    `json:"name"`
	Kind   RouteKind `json:"kind"`
	Source input.Ref `json:"source"`
	// Rollout is the one whose steps shape this route, if any.
	Rollout input.ID `json:"rollout,omitzero"`
	Match   Match    `json:"match,omitzero"`
	Policy  Policy   `json:"policy,omitzero"`
	// Split lists the canary first, and has no zero weights. With no Split, Respond or Redirect,
	// the route answers 503: there is no revision to send to.
	Split   []Destination `json:"split,omitempty"`
	Mirrors []Mirror      `json:"mirrors,omitempty"`
	Sticky  Sticky        `json:"sticky,omitzero"`
	// Guarded and Rescue are set only in an update. With Rescue, all of Split have the same Headers.
	Guarded *Guarded `json:"guarded,omitempty"`
	Rescue  *Rescue  `json:"rescue,omitempty"`
}

// Destination is a share of a route's requests.
type Destination struct {
	// Cluster is empty for a share that answers 500.
	Cluster Cluster `json:"cluster"`
	Weight  uint32  `json:"weight"`
	Headers Headers `json:"headers,omitzero"`
}

// Mirror copies a share of a route's requests.
type Mirror struct {
	Cluster Cluster `json:"cluster"`
	Percent float64 `json:"percent"`
	// Guarded says that the copies are reported, as the route's own tries are.
	Guarded bool `json:"guarded,omitempty"`
}

// Sticky keeps a user on one side of a split. At most one field is set.
type Sticky struct {
	Header string `json:"header,omitempty"`
	Cookie string `json:"cookie,omitempty"`
}

// Endpoints are a cluster's ready pods. Each cluster of a Plan has one, perhaps empty.
type Endpoints struct {
	Cluster Cluster    `json:"cluster"`
	Ready   []Endpoint `json:"ready"`
	// Policy is the one whose hash is in the cluster's name. It is nil for the default.
	Policy *ClusterPolicy `json:"policy,omitempty"`
	// Succeeds has the Line of each cluster whose held requests go to these pods once it has none of its own.
	Succeeds []Cluster `json:"succeeds,omitempty"`
}

// Endpoint is one address. Pod and Version are there for access logs.
type Endpoint struct {
	IP      string `json:"ip"`
	Port    int32  `json:"port"`
	Pod     string `json:"pod,omitempty"`
	Version string `json:"version,omitempty"`
	// These two are set only in a cluster with Istio's mutual TLS. Account is the pod's ServiceAccount.
	Account string `json:"account,omitempty"`
	Sidecar bool   `json:"sidecar,omitempty"`
}

// Certificate is a key pair that one of the gateway's listeners names.
type Certificate struct {
	Secret input.ID         `json:"secret"`
	Chain  []byte           `json:"-"`
	Key    input.PrivateKey `json:"-"`
}
