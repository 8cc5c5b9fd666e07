package settings

import (
	"net/netip"
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
)

func readGateway(name, n node, builtIn BuiltIn) gateway {
	// A gateway that comes from a Gateway object is named NAMESPACE/NAME.
	fromObject := strings.Contains(name.Value, "/")
	known := names(builtIn.Gateways)
	if len(known) > 0 && !fromObject && !slices.Contains(known, name.Value) {
		fix := n.d.didYouMean(name.Value, known, "use a name from --gateway, or a Gateway's NAMESPACE/NAME")
		name.fail(fix, "no built-in gateway has this name")
	}
	g := gateway{line: name.Line}
	n.d.clusterRefs = nil
	var policies node
	n.fields(map[string]func(node){
		"accessLog":      g.readAccessLog,
		"revisionHeader": g.readRevisionHeader,
		"trustedHops":    func(n node) { g.TrustedHops = scalar[uint32](n) },
		"trustedRanges":  g.readRanges,
		"proxyProtocol":  func(n node) { g.ProxyProtocol = scalar[bool](n) },
		"hostOwners":     g.readOwners,
		"filters":        g.readFilters,
		"clusters":       g.readClusters,
		"policies":       func(n node) { policies = n },
		"tracing": func(n node) {
			g.Tracing = &hcmv3.HttpConnectionManager_Tracing{}
			n.message(g.Tracing.ProtoReflect())
		},
		"escapedSlashes":    func(n node) { g.EscapedSlashes = n.handling("redirect") },
		"mergeSlashes":      func(n node) { g.NoMergeSlashes = !scalar[bool](n) },
		"underscoreHeaders": func(n node) { g.UnderscoreHeaders = n.handling("drop") },
		"streamIdleTimeout": g.readStreamIdleTimeout,
		"keepRequestID":     func(n node) { g.KeepRequestID = scalar[bool](n) },
		"istioCertificates": g.readIstioCertificates,
		"istioTrustDomain":  g.readTrustDomain,
	})
	if policies.Node != nil {
		g.readPolicies(policies)
	}
	if g.TrustedHops > 0 && len(g.TrustedRanges) > 0 {
		name.fail("keep one", "both trustedHops and trustedRanges are set")
	}
	// The mesh gateway's callers are the cluster's own pods, which pass on the id that they got.
	isMesh := builtIn.Mesh != "" && name.Value == builtIn.Mesh
	if g.KeepRequestID && !isMesh && g.TrustedHops == 0 && len(g.TrustedRanges) == 0 {
		name.fail("set trustedHops or trustedRanges, which only the gateway that --mesh-gateway names can do without",
			"keepRequestID keeps a trusted peer's id, and no peer is trusted")
	}
	if fromObject && len(g.owners) > 0 {
		name.fail("use the Gateway's allowedRoutes", "hostOwners is for built-in gateways")
	}
	g.checkClusterRefs(n.d.clusterRefs)
	return g
}

// checkClusterRefs refuses a call to a cluster that is not defined. Envoy would accept such a filter,
// and then refuse every request or let every one pass.
func (g *gateway) checkClusterRefs(refs []node) {
	defined := g.clusterNames()
	for _, ref := range refs {
		if _, ok := slices.BinarySearch(defined, ref.Value); !ok {
			fix := ref.d.didYouMean(ref.Value, defined, "add it to this gateway's clusters")
			ref.fail(fix, "cluster %q is not defined", ref.Value)
		}
	}
}

func (g *gateway) readAccessLog(n node) {
	n.fields(map[string]func(node){
		"enabled": func(n node) { g.NoAccessLog = !scalar[bool](n) },
		"fields": func(n node) {
			g.LogFields = map[string]string{}
			for key, value := range n.entries() {
				g.LogFields[key.Value], _ = value.text()
			}
		},
	})
}

func (g *gateway) readRevisionHeader(n node) {
	name, ok := n.text()
	g.RevisionHeader = strings.ToLower(name)
	// Envoy rejects every route table for the first of these, and the others frame the response.
	unfit := []string{"host", "connection", "content-length", "transfer-encoding", "upgrade"}
	isFit := valid.CheckHeaderName(name) == nil && !slices.Contains(unfit, g.RevisionHeader)
	if ok && !isFit {
		n.fail("use a name such as x-revision", "%q cannot be the name of this header", name)
	}
}

func (g *gateway) readRanges(n node) {
	seen := map[netip.Prefix]bool{}
	for _, item := range n.oneOrMany() {
		prefix, err := netip.ParsePrefix(item.Value)
		if err != nil {
			item.fail("write it as in 10.0.0.0/8", "%q is not an address range", item.Value)
			continue
		}
		prefix = prefix.Masked()
		if !seen[prefix] {
			seen[prefix] = true
			g.TrustedRanges = append(g.TrustedRanges, prefix)
		}
	}
}

func (g *gateway) readOwners(n node) {
	g.owners = map[string][]string{}
	for host, value := range n.entries() {
		if !hostname.Valid(host.Value) {
			host.fail(`write a lower-case name with no port, or "*.suffix"`, "%q is not a valid host", host.Value)
		}
		g.owners[host.Value] = value.namespaces()
	}
}

// namespaces is never nil: an empty list allows none.
func (n node) namespaces() []string {
	namespaces := []string{}
	for _, item := range n.oneOrMany() {
		if name, ok := item.text(); ok && len(validation.IsDNS1123Label(name)) > 0 {
			item.fail("", "%q is not a valid namespace", name)
		}
		namespaces = append(namespaces, item.Value)
	}
	return namespaces
}

func (g *gateway) readFilters(n node) {
	for _, item := range n.oneOrMany() {
		f := &hcmv3.HttpFilter{}
		switch {
		case !item.message(f.ProtoReflect()): // It has reported why.
		case f.GetTypedConfig() == nil:
			item.fail("", "the filter has no typed_config")
		case f.GetTypedConfig().MessageName() == "envoy.extensions.filters.http.router.v3.Router":
			item.fail("remove it", "the router is always added, as the last filter")
		case f.GetIsOptional():
			item.fail("remove that field", "with is_optional, the gateway could be served without this filter")
		case strings.HasPrefix(f.GetName(), snapshot.Reserved):
			item.fail("choose another", "the name %q is reserved", f.GetName())
		}
		g.Filters = append(g.Filters, f)
	}
}

func (g *gateway) readClusters(n node) {
	seen := map[string]bool{}
	for _, item := range n.oneOrMany() {
		c := &clusterv3.Cluster{}
		ok := item.message(c.ProtoReflect())
		_, ours := traffic.Cluster(c.GetName()).Parts()
		switch {
		case !ok: // message has reported why.
		case ours || strings.HasPrefix(c.GetName(), snapshot.Reserved):
			item.fail("choose another", "the name %q is reserved", c.GetName())
		case seen[c.GetName()]:
			item.fail("keep one", "cluster %q is defined twice", c.GetName())
		case c.GetType() == clusterv3.Cluster_EDS:
			item.fail("use STRICT_DNS with a Service's name", "no endpoints are served for a cluster of type EDS")
		}
		seen[c.GetName()] = true
		g.Clusters = append(g.Clusters, c)
	}
}

// clusterNames are sorted.
func (g *gateway) clusterNames() []string {
	var names []string
	for _, c := range g.Clusters {
		names = append(names, c.GetName())
	}
	slices.Sort(names)
	return names
}
