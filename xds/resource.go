package xds

import (
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"
)

// Type is a kind of xDS resource. Within one push, types go out in this order.
type Type uint8

// The types that are served.
const (
	Secret Type = iota
	Cluster
	Endpoints
	Listener
	Scope
	Table
	Forwarder
	numTypes
)

var types = [numTypes]struct{ name, url string }{
	Secret:    {"secret", "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret"},
	Cluster:   {"cluster", "type.googleapis.com/envoy.config.cluster.v3.Cluster"},
	Endpoints: {"endpoints", "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"},
	Listener:  {"listener", "type.googleapis.com/envoy.config.listener.v3.Listener"},
	Scope:     {"scope", "type.googleapis.com/envoy.config.route.v3.ScopedRouteConfiguration"},
	Table:     {"table", "type.googleapis.com/envoy.config.route.v3.RouteConfiguration"},
	Forwarder: {"forwarder", "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig"},
}

func (t Type) String() string { return types[t].name }

// URL is the type's name on the wire.
func (t Type) URL() string { return types[t].url }

// wildcard reports whether a proxy subscribes to all resources of this type. It asks for the others by name.
func (t Type) wildcard() bool { return t == Cluster || t == Listener || t == Scope }

// routingTypes send traffic to clusters. A step changes resources of these types.
var routingTypes = [...]Type{Table, Forwarder}

func (t Type) routes() bool { return slices.Contains(routingTypes[:], t) }

// Key names a resource within a gateway. A cluster and its endpoints have the same Name.
type Key struct {
	Type Type
	Name string
}

func (k Key) String() string { return k.Type.String() + " " + k.Name }

// Resource is an encoded Envoy resource. It must not change once it has been applied.
type Resource struct {
	Key
	// Version is a hash of Bytes, so every replica and every restart agrees on it.
	Version uint64
	Bytes   []byte
	// Needs lists what a proxy must hold before it is sent this resource, and keep while it may use it.
	// A table or forwarder needs its clusters and their endpoints. A scope lists its table, but waits for it only
	// when the host moves there from another.
	Needs []Key
	// Secrets names those that a cluster uses or, for endpoints, those without which some cannot be reached.
	Secrets []string
	// Reword is for a secret that names files. It returns Bytes with the same meaning, which differ for each number.
	Reword func(uint64) []byte
	// Empty marks endpoints with no address. They are sent only after the routes have moved away.
	Empty bool
	// Copies marks a cluster that gets only a mirror's copies. One that a proxy drops is no error of its pods.
	Copies bool
	// Unreported keeps a cluster out of load reports. Envoy would count each TCP connection as a request that hangs.
	Unreported bool
	// Lineage is for endpoints. Without one, a cluster does not retire, and succeeds no other.
	Lineage *Lineage
}

// Encode makes a Resource of m. Any message nested in m must have been marshalled deterministically.
func Encode(key Key, m proto.Message, needs ...Key) (Resource, error) {
	b, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		return Resource{}, fmt.Errorf("encode %s: %w", key, err)
	}
	return Resource{Key: key, Version: xxhash.Sum64(b), Bytes: b, Needs: needs}, nil
}
