package traffic

import (
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Cluster is the name of an Envoy cluster, and says all there is to say about it:
//
//	rollout/NAMESPACE/NAME/HASH/PORT/PROTOCOL[/[VARIANT][+POLICY]]
//	service/NAMESPACE/NAME/SUBSET/PORT/PROTOCOL[/[VARIANT][+POLICY]]
//
// So a cluster never changes under its name, and one that a proxy still uses can be built again after a
// restart, if its policy is known. Dots, which would end the name in Envoy's statistics, become underscores.
type Cluster string

// ClusterParts is a Cluster taken apart.
type ClusterParts struct {
	// Owner is a Rollout or a Service.
	Owner input.Ref
	// Group is a Rollout's hash, with "+ARM" after it for an experiment arm, or a Service's subset ("-" for none).
	Group string
	// Port is a name or a number.
	Port  string
	HTTP2 bool
	// WebSocket marks the twin of an HTTP/2 cluster, which speaks HTTP/1.1 to the same pods. No Plan names one.
	WebSocket bool
	// TCP marks a cluster that gets a Forwarder's connections, and no requests.
	TCP bool
	// Variant tells apart clusters that hold only some of the group's pods. It is empty for one
	// that has all, and otherwise 12 hex digits.
	Variant string
	// Policy is the Hash of its ClusterPolicy.
	Policy string
}

// hashLength is that of a Variant and of a Policy, in hex digits.
const hashLength = 12

// Cluster joins the parts.
func (p ClusterParts) Cluster() Cluster {
	protocol := "h1"
	switch {
	case p.HTTP2:
		protocol = "h2"
	case p.WebSocket:
		protocol = "ws"
	case p.TCP:
		protocol = "tcp"
	}
	kind := strings.ToLower(string(p.Owner.Kind))
	parts := []string{kind, p.Owner.Namespace, p.Owner.Name, p.Group, p.Port, protocol}
	if p.Policy != "" {
		parts = append(parts, p.Variant+"+"+p.Policy)
	} else if p.Variant != "" {
		parts = append(parts, p.Variant)
	}
	return Cluster(strings.ReplaceAll(strings.Join(parts, "/"), ".", "_"))
}

// Parts takes the name apart. It reports false for a name that is not ours.
func (c Cluster) Parts() (ClusterParts, bool) {
	fields := strings.Split(strings.ReplaceAll(string(c), "_", "."), "/")
	if len(fields) != 6 && len(fields) != 7 {
		return ClusterParts{}, false
	}
	p := ClusterParts{
		Owner: input.Ref{Kind: input.KindRollout, ID: input.ID{Namespace: fields[1], Name: fields[2]}},
		Group: fields[3],
		Port:  fields[4],
		HTTP2: fields[5] == "h2",
	}
	p.WebSocket = fields[5] == "ws"
	p.TCP = fields[5] == "tcp"
	if fields[0] == "service" {
		p.Owner.Kind = input.KindService
	}
	if len(fields) == 7 {
		p.Variant, p.Policy, _ = strings.Cut(fields[6], "+")
	}
	for _, hash := range []string{p.Variant, p.Policy} {
		if hash != "" && len(hash) != hashLength {
			return ClusterParts{}, false
		}
	}
	// A name with any other kind or protocol does not come out the same.
	return p, p.Cluster() == c
}

// ForWebSockets is the twin of an HTTP/2 cluster. Any other cluster takes WebSockets itself.
func (c Cluster) ForWebSockets() Cluster {
	// Each route of a changed table comes by here, and most clusters need not be taken apart.
	if !strings.Contains(string(c), "/h2") {
		return c
	}
	p, ok := c.Parts()
	if !ok || !p.HTTP2 {
		return c
	}
	p.HTTP2 = false
	p.WebSocket = true
	return p.Cluster()
}

// Hash is the pod template hash of a Rollout's cluster.
func (p ClusterParts) Hash() string {
	hash, _, _ := strings.Cut(p.Group, "+")
	return hash
}

// Line is the name without its group and its policy. It is what the clusters of one backend have in common,
// from one revision to the next.
func (c Cluster) Line() Cluster {
	parts, _ := c.Parts()
	parts.Group = ""
	parts.Policy = ""
	return parts.Cluster()
}

// WithoutPolicy is the name that the same pods have under the default policy.
func (c Cluster) WithoutPolicy() Cluster {
	parts, _ := c.Parts()
	parts.Policy = ""
	return parts.Cluster()
}
