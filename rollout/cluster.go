package rollout

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// Cluster is the name of an Envoy cluster, and says all there is to say about it:
//
//	rollout/NAMESPACE/NAME/HASH/PORT/PROTOCOL[/VARIANT]
//	service/NAMESPACE/NAME/SUBSET/PORT/PROTOCOL[/VARIANT]
//
// So a cluster never changes under its name, and one that a proxy still uses can be built again
// after a restart. Dots, which would end the name in Envoy's statistics, become underscores.
type Cluster string

// ClusterParts is a Cluster taken apart.
type ClusterParts struct {
	// Owner is a Rollout or a Service.
	Owner Ref
	// Group is a Rollout's hash, with "+ARM" after it for an experiment arm, or a Service's subset ("-" for none).
	Group string
	// Port is a name or a number.
	Port  string
	HTTP2 bool
	// Variant tells apart clusters that hold only some of the group's pods. It is empty for one that has all.
	Variant string
}

const variantLength = 12

// variant is short, and the same wherever the same text describes the endpoints.
func variant(text string) string {
	if text == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])[:variantLength]
}

// Cluster joins the parts.
func (p ClusterParts) Cluster() Cluster {
	protocol := "h1"
	if p.HTTP2 {
		protocol = "h2"
	}
	parts := []string{strings.ToLower(string(p.Owner.Kind)), p.Owner.Namespace, p.Owner.Name, p.Group, p.Port, protocol}
	if p.Variant != "" {
		parts = append(parts, p.Variant)
	}
	return Cluster(strings.ReplaceAll(strings.Join(parts, "/"), ".", "_"))
}

// Parts takes the name apart. It reports false for a name that is not ours.
func (c Cluster) Parts() (ClusterParts, bool) {
	f := strings.Split(strings.ReplaceAll(string(c), "_", "."), "/")
	hasVariant := len(f) == 7 && len(f[6]) == variantLength
	if len(f) != 6 && !hasVariant {
		return ClusterParts{}, false
	}
	p := ClusterParts{Owner: Ref{KindRollout, ID{f[1], f[2]}}, Group: f[3], Port: f[4], HTTP2: f[5] == "h2"}
	if hasVariant {
		p.Variant = f[6]
	}
	if f[0] == "service" {
		p.Owner.Kind = KindService
	}
	return p, p.Cluster() == c
}

// Hash is the pod template hash of a Rollout's cluster.
func (p ClusterParts) Hash() string {
	hash, _, _ := strings.Cut(p.Group, "+")
	return hash
}
