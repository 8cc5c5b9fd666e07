package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"strconv"
	"time"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	metricsv3 "github.com/envoyproxy/go-control-plane/envoy/config/metrics/v3"
	dnscommonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/common/dns/v3"
	dnsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/dns/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	xdsCluster   = Reserved
	adminCluster = Reserved + "-admin"
)

// Proxy is what a bootstrap says about one Envoy.
type Proxy struct {
	ID, Gateway string
	// Servers are the replicas as HOST:PORT. A DNS name stands for all its addresses.
	Servers []string
	// SotW asks for state-of-the-world xDS in place of delta.
	SotW bool
	// Admin is the address of Envoy's admin API. Stats, if set, serves only /ready and /stats/prometheus.
	Admin, Stats netip.AddrPort
	// TLS is nil for a plain connection.
	TLS *ProxyTLS
	// MemoryLimit is the container's, in bytes. Envoy sheds load as its heap nears it, unless it is 0.
	MemoryLimit uint64
	// TrimStats leaves out most of the statistics that Envoy has for each cluster and route table.
	TrimStats bool
}

// Bootstrap returns Envoy's first config as JSON, and the files that it refers to, by path.
func Bootstrap(p Proxy) (config []byte, files map[string][]byte, err error) {
	var b builder
	ads := grpcSource(corev3.ApiConfigSource_DELTA_GRPC, p.Servers)
	if p.SotW {
		ads.ApiType = corev3.ApiConfigSource_GRPC
	}
	out := &bootstrapv3.Bootstrap{
		Node: &corev3.Node{Id: p.ID, Cluster: p.Gateway},
		Admin: &bootstrapv3.Admin{
			Address:               ipAddress(p.Admin),
			IgnoreGlobalConnLimit: true,
		},
		DynamicResources: &bootstrapv3.Bootstrap_DynamicResources{AdsConfig: ads, CdsConfig: overADS, LdsConfig: overADS},
		ClusterManager:   &bootstrapv3.ClusterManager{LoadStatsConfig: grpcSource(corev3.ApiConfigSource_GRPC, p.Servers)},
		StaticResources:  &bootstrapv3.Bootstrap_StaticResources{Clusters: []*clusterv3.Cluster{b.serverCluster(p)}},
		StatsConfig: &metricsv3.StatsConfig{StatsTags: []*metricsv3.TagSpecifier{
			statsTag("namespace", `^cluster\.rollout/([^/]+)/`),
			statsTag("rollout", `^cluster\.rollout/[^/]+/([^/]+)/`),
			statsTag("hash", `^cluster\.rollout/[^/]+/[^/]+/([^/]+)/`),
		}},
		// A cluster's traffic statistics cost memory, and time for the tags, only once it has traffic.
		DeferredStatOptions: &bootstrapv3.Bootstrap_DeferredStatOptions{EnableDeferredCreationStats: true},
		LayeredRuntime:      &bootstrapv3.LayeredRuntime{Layers: []*bootstrapv3.RuntimeLayer{staticLayer()}},
		OverloadManager:     b.overloadManager(p.MemoryLimit),
	}
	if p.Stats.IsValid() {
		b.serveStats(out.StaticResources, p)
		// The admin API can set startingKey only in a layer of its own.
		out.LayeredRuntime.Layers = append(out.LayeredRuntime.Layers, &bootstrapv3.RuntimeLayer{
			Name:           "admin",
			LayerSpecifier: &bootstrapv3.RuntimeLayer_AdminLayer_{AdminLayer: &bootstrapv3.RuntimeLayer_AdminLayer{}},
		})
	}
	if p.TrimStats {
		out.StatsConfig.StatsMatcher = trimmedStats()
	}
	if p.TLS != nil {
		files = b.secretFiles(*p.TLS)
	}
	config = b.json(out)
	if b.err != nil {
		return nil, nil, b.err
	}
	return config, files, nil
}

func staticLayer() *bootstrapv3.RuntimeLayer {
	values := map[string]*structpb.Value{
		// The default of 100 rejects ordinary regexes, and with them a whole table.
		"re2.max_program_size.error_level": structpb.NewNumberValue(1 << 20),
	}
	return &bootstrapv3.RuntimeLayer{
		Name:           Reserved,
		LayerSpecifier: &bootstrapv3.RuntimeLayer_StaticLayer{StaticLayer: &structpb.Struct{Fields: values}},
	}
}

func grpcSource(api corev3.ApiConfigSource_ApiType, servers []string) *corev3.ApiConfigSource {
	service := &corev3.GrpcService_EnvoyGrpc{
		ClusterName: xdsCluster,
		// A proxy that lost its connection holds steps until it is back.
		RetryPolicy: &corev3.RetryPolicy{RetryBackOff: &corev3.BackoffStrategy{
			BaseInterval: durationpb.New(100 * time.Millisecond),
			MaxInterval:  durationpb.New(time.Second),
		}},
	}
	if len(servers) == 1 {
		service.Authority = servers[0]
	}
	return &corev3.ApiConfigSource{
		ApiType:                   api,
		TransportApiVersion:       corev3.ApiVersion_V3,
		SetNodeOnFirstMessageOnly: true,
		GrpcServices: []*corev3.GrpcService{{
			TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: service},
		}},
	}
}

// serverCluster has the replicas. It is round robin from a random start, so proxies spread over them,
// and one whose stream is refused tries the next.
func (b *builder) serverCluster(p Proxy) *clusterv3.Cluster {
	// A proxy must leave a dead replica within the grace time, or steps would go on without it.
	options := http2(&corev3.Http2ProtocolOptions{ConnectionKeepalive: &corev3.KeepaliveSettings{
		Interval: durationpb.New(5 * time.Second),
		Timeout:  durationpb.New(7 * time.Second),
	}})
	// Behind one address, such as a Service's, only a new connection can reach another replica.
	options.CommonHttpProtocolOptions = &corev3.HttpProtocolOptions{MaxRequestsPerConnection: wrapperspb.UInt32(1)}
	c := &clusterv3.Cluster{
		Name:                          xdsCluster,
		ConnectTimeout:                durationpb.New(3 * time.Second),
		TypedExtensionProtocolOptions: protocolOptions(b.pack(options)),
	}
	var names []string
	var replicas []*endpointv3.LbEndpoint
	for _, server := range p.Servers {
		name, port, ok := splitHostPort(server)
		if !ok {
			b.err = errors.Join(b.err, fmt.Errorf("xDS address %q is not HOST:PORT", server))
			continue
		}
		if !isIP(name) {
			c.ClusterDiscoveryType = &clusterv3.Cluster_ClusterType{ClusterType: &clusterv3.Cluster_CustomClusterType{
				Name:        "envoy.cluster.dns",
				TypedConfig: b.pack(&dnsv3.DnsCluster{DnsLookupFamily: dnscommonv3.DnsLookupFamily_V4_PREFERRED}),
			}}
		}
		names = append(names, name)
		replicas = append(replicas, lbEndpoint(address(name, port)))
	}
	c.LoadAssignment = loadAssignment(xdsCluster, replicas...)
	if p.TLS != nil {
		c.TransportSocket = b.tlsSocket(clientTLS(*p.TLS, names))
	}
	return c
}

func splitHostPort(server string) (host string, port uint32, ok bool) {
	host, portText, err := net.SplitHostPort(server)
	if err != nil || host == "" {
		return "", 0, false
	}
	n, err := strconv.Atoi(portText)
	if err != nil || n < 1 || n > math.MaxUint16 {
		return "", 0, false
	}
	return host, uint32(n), true
}

func statsTag(name, pattern string) *metricsv3.TagSpecifier {
	return &metricsv3.TagSpecifier{TagName: name, TagValue: &metricsv3.TagSpecifier_Regex{Regex: pattern}}
}

func ipAddress(a netip.AddrPort) *corev3.Address {
	return listenAddress(a.Addr().String(), uint32(a.Port()))
}

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// json does its own indenting, as protojson varies its spaces from build to build.
func (b *builder) json(m message) []byte {
	raw, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(m)
	var out bytes.Buffer
	indentErr := json.Indent(&out, raw, "", "  ")
	b.err = errors.Join(b.err, m.Validate(), err, indentErr)
	return append(out.Bytes(), '\n')
}
