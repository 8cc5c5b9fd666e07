package main

import (
	"context"
	"net"
	"sync"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rollout-xds/rollout-xds/test/lab"
	"github.com/rollout-xds/rollout-xds/xds"
)

// RivalOptions shape the floor or the baseline.
type RivalOptions struct {
	Kubeconfig, Address string
	// Namespace holds the Rollout that is timed, and Shared all the baseline's others.
	Namespace, Shared string
	SotW              bool
}

// floor does the least that any server must: it watches one Rollout, encodes one small table at each
// change, sends those same bytes to each stream, and reads the ACKs.
type floor struct {
	sotw    bool
	mu      sync.Mutex
	streams map[chan []byte]bool
}

func runFloor(o RivalOptions) error {
	config, err := clientcmd.BuildConfigFromFlags("", o.Kubeconfig)
	if err != nil {
		return err
	}
	rollouts := dynamic.NewForConfigOrDie(config).Resource(lab.Rollouts).Namespace(o.Namespace)
	watch, err := rollouts.Watch(context.Background(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	<-watch.ResultChan() // The Rollout as it is now.
	f := &floor{sotw: o.SotW, streams: map[chan []byte]bool{}}
	go func() {
		for event := range watch.ResultChan() {
			if r, ok := event.Object.(*unstructured.Unstructured); ok {
				table, _ := proto.Marshal(&routev3.RouteConfiguration{
					Name:         "floor",
					VirtualHosts: []*routev3.VirtualHost{virtualHost(r)},
				})
				f.broadcast(f.response(xds.Table, r.GetResourceVersion(), table))
			}
		}
	}()

	l, err := net.Listen("tcp", o.Address)
	if err != nil {
		return err
	}
	// With fixed windows grpc-go sends no pings of its own, as in serve.
	server := grpc.NewServer(
		grpc.ForceServerCodecV2(rawCodec{}),
		grpc.StaticStreamWindowSize(64<<10),
		grpc.StaticConnWindowSize(128<<10),
	)
	ads := discoveryv3.AggregatedDiscoveryService_ServiceDesc
	ads.Streams = append([]grpc.StreamDesc{}, ads.Streams...)
	for i := range ads.Streams {
		ads.Streams[i].Handler = f.serve
	}
	server.RegisterService(&ads, nil)
	return server.Serve(l)
}

func (f *floor) response(t xds.Type, version string, resource []byte) []byte {
	b := appendField(appendField(nil, 4, t.URL()), 5, version)
	if resource == nil {
		return b
	}
	resource = appendField(appendField(nil, 1, t.URL()), 2, resource)
	if !f.sotw {
		resource = appendField(appendField(nil, 1, version), 2, resource)
	}
	return appendField(b, 2, resource)
}

func (f *floor) broadcast(response []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for stream := range f.streams {
		select {
		case stream <- response:
		default: // Only a stream that has ended is ever behind: each step is waited for.
		}
	}
}

func (f *floor) serve(_ any, stream grpc.ServerStream) error {
	responses := make(chan []byte, 2)
	// With no cluster and no listener, a proxy has all its config.
	responses <- f.response(xds.Cluster, "0", nil)
	responses <- f.response(xds.Listener, "0", nil)
	f.mu.Lock()
	f.streams[responses] = true
	f.mu.Unlock()
	go func() {
		for ack := mem.Buffer(nil); stream.RecvMsg(&ack) == nil; {
			ack.Free()
		}
	}()
	for {
		if err := stream.SendMsg(<-responses); err != nil {
			return err
		}
	}
}
