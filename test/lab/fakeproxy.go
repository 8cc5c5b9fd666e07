package lab

import (
	"context"
	"slices"
	"sync/atomic"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

const (
	typePrefix   = "type.googleapis.com/envoy.config."
	listenerType = typePrefix + "listener.v3.Listener"
	scopeType    = typePrefix + "route.v3.ScopedRouteConfiguration"
	tableType    = typePrefix + "route.v3.RouteConfiguration"
	clusterType  = typePrefix + "cluster.v3.Cluster"
	endpointType = typePrefix + "endpoint.v3.ClusterLoadAssignment"
)

// FakeProxy subscribes over state-of-the-world ADS as Envoy would, and carries no traffic. It
// acknowledges everything, until it is told to be slow or to reject. Only route tables are affected.
type FakeProxy struct {
	ID string

	gate   gate
	reason atomic.Pointer[string]
	tables atomic.Int64
}

// StartFakeProxy connects a fake proxy of the gateway, and waits for the server's first answer.
func (r *Replica) StartFakeProxy(t T, gateway, id string) *FakeProxy {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+r.XDS,
		grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	p := &FakeProxy{ID: id}
	t.Cleanup(func() { _ = conn.Close(); p.Release() })
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(context.Background())
	must(t, err)
	requests := map[string]*discoveryv3.DiscoveryRequest{}
	for _, url := range []string{clusterType, listenerType, scopeType} {
		requests[url] = &discoveryv3.DiscoveryRequest{TypeUrl: url, Node: &corev3.Node{Id: id, Cluster: gateway}}
		must(t, stream.Send(requests[url]))
	}
	var answered atomic.Bool
	go func() {
		for {
			resp, err := stream.Recv()
			if err != nil {
				return
			}
			answered.Store(true)
			for _, req := range p.answer(resp, requests) {
				_ = stream.Send(req) // a broken stream shows in Recv
			}
		}
	}()
	Until(t, id+" to be served", answered.Load)
	return p
}

// answer returns the ACK or NACK, after any change of subscription that the response calls for.
func (p *FakeProxy) answer(
	resp *discoveryv3.DiscoveryResponse,
	requests map[string]*discoveryv3.DiscoveryRequest,
) (out []*discoveryv3.DiscoveryRequest) {
	if url, names := referenced(resp); url != "" && !slices.Equal(names, requests[url].GetResourceNames()) {
		old := requests[url]
		requests[url] = &discoveryv3.DiscoveryRequest{
			TypeUrl:       url,
			ResourceNames: names,
			VersionInfo:   old.GetVersionInfo(),
			ResponseNonce: old.GetResponseNonce(),
		}
		out = append(out, requests[url])
	}
	old := requests[resp.TypeUrl]
	req := &discoveryv3.DiscoveryRequest{
		TypeUrl:       resp.TypeUrl,
		ResourceNames: old.GetResourceNames(),
		VersionInfo:   resp.VersionInfo,
		ResponseNonce: resp.Nonce,
	}
	if resp.TypeUrl == tableType {
		p.tables.Add(1)
		p.gate.pass()
		if reason := p.reason.Load(); reason != nil {
			req.VersionInfo = old.GetVersionInfo()
			req.ErrorDetail = status.New(codes.Internal, *reason).Proto()
		}
	}
	requests[resp.TypeUrl] = req
	return append(out, req)
}

// referenced returns the endpoints that clusters name, or the tables that scopes do.
func referenced(resp *discoveryv3.DiscoveryResponse) (url string, names []string) {
	for _, resource := range resp.Resources {
		var (
			cluster clusterv3.Cluster
			scope   routev3.ScopedRouteConfiguration
		)
		if resource.UnmarshalTo(&cluster) == nil && cluster.GetType() == clusterv3.Cluster_EDS {
			names = append(names, cluster.Name)
		} else if resource.UnmarshalTo(&scope) == nil {
			names = append(names, scope.RouteConfigurationName)
		}
	}
	slices.Sort(names)
	return map[string]string{clusterType: endpointType, scopeType: tableType}[resp.TypeUrl], slices.Compact(names)
}

// Hold makes the proxy fall silent at the next table, until Release.
func (p *FakeProxy) Hold() { p.gate.shut() }

// Release undoes Hold.
func (p *FakeProxy) Release() { p.gate.open() }

// Reject makes the proxy reject tables for the reason, until Accept.
func (p *FakeProxy) Reject(reason string) { p.reason.Store(&reason) }

// Accept undoes Reject, for the tables that are sent from now on.
func (p *FakeProxy) Accept() { p.reason.Store(nil) }

// Tables is the number of responses with tables so far.
func (p *FakeProxy) Tables() int { return int(p.tables.Load()) }
