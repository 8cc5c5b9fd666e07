package main

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	cachev3 "github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	serverv3 "github.com/envoyproxy/go-control-plane/pkg/server/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/test/lab"
	"github.com/rollout-xds/rollout-xds/xds"
)

// oneSnapshot gives every proxy the same snapshot, which is the cache's cheapest use.
type oneSnapshot struct{}

func (oneSnapshot) ID(*corev3.Node) string { return "" }

// runBaseline is a control plane as most people would write it: informers, a new snapshot at each
// change with no debounce, one route table, and go-control-plane's cache and server.
func runBaseline(o RivalOptions) error {
	ctx := context.Background()
	config, err := clientcmd.BuildConfigFromFlags("", o.Kubeconfig)
	if err != nil {
		return err
	}
	changed := make(chan struct{}, 1)
	var stores []cache.Store
	for _, namespace := range []string{o.Namespace, o.Shared} {
		// The shared namespace's first Rollout is the one by which serve is timed.
		selector := "app!=" + appName(0)
		if namespace == o.Namespace {
			selector = ""
		}
		rollouts := dynamic.NewForConfigOrDie(config).Resource(lab.Rollouts).Namespace(namespace)
		pods := kubernetes.NewForConfigOrDie(config).CoreV1().Pods(namespace)
		stores = append(stores,
			inform(ctx, rollouts.List, rollouts.Watch, &unstructured.Unstructured{}, selector, changed),
			inform(ctx, pods.List, pods.Watch, &corev1.Pod{}, selector, changed))
	}

	snapshots := cachev3.NewSnapshotCache(true, oneSnapshot{}, nil)
	failed := make(chan error)
	server := grpc.NewServer()
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(server, serverv3.NewServer(ctx, snapshots, nil))
	l, err := net.Listen("tcp", o.Address)
	if err != nil {
		return err
	}
	go func() { failed <- server.Serve(l) }()
	for version := 0; ; version++ {
		select {
		case err := <-failed:
			return err
		case <-changed:
		}
		snapshot, err := cachev3.NewSnapshot(strconv.Itoa(version), baselineResources(stores))
		if err == nil {
			err = snapshots.SetSnapshot(ctx, "", snapshot)
		}
		if err != nil {
			return err
		}
	}
}

func inform[List runtime.Object](
	ctx context.Context,
	list func(context.Context, metav1.ListOptions) (List, error),
	watchFor func(context.Context, metav1.ListOptions) (watch.Interface, error),
	object runtime.Object,
	selector string,
	changed chan<- struct{},
) cache.Store {
	notify := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: object,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    notify,
			DeleteFunc: notify,
			UpdateFunc: func(_, o any) { notify(o) },
		},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
				o.LabelSelector = selector
				return list(ctx, o)
			},
			WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
				o.LabelSelector = selector
				return watchFor(ctx, o)
			},
		},
	})
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	return store
}

func baselineResources(stores []cache.Store) map[string][]types.Resource {
	ads := &corev3.ConfigSource{ConfigSourceSpecifier: &corev3.ConfigSource_Ads{}}
	table := &routev3.RouteConfiguration{Name: "all"}
	endpoints := map[string][]*endpointv3.LbEndpoint{}
	for _, store := range stores {
		for _, object := range store.List() {
			switch o := object.(type) {
			case *unstructured.Unstructured:
				table.VirtualHosts = append(table.VirtualHosts, virtualHost(o))
			case *corev1.Pod:
				name := o.Labels["app"] + "-" + o.Labels[input.HashLabel]
				endpoints[name] = append(endpoints[name], &endpointv3.LbEndpoint{HostIdentifier: &endpointv3.LbEndpoint_Endpoint{
					Endpoint: &endpointv3.Endpoint{Address: socket(o.Status.PodIP, lab.Port)},
				}})
			}
		}
	}
	// A store lists in any order, and delta xDS would take each new order for a change.
	slices.SortFunc(table.VirtualHosts, func(a, b *routev3.VirtualHost) int { return strings.Compare(a.Name, b.Name) })
	manager, _ := anypb.New(&hcmv3.HttpConnectionManager{
		StatPrefix: "http",
		RouteSpecifier: &hcmv3.HttpConnectionManager_Rds{
			Rds: &hcmv3.Rds{ConfigSource: ads, RouteConfigName: table.Name},
		},
	})
	out := map[string][]types.Resource{
		xds.Table.URL(): {table},
		xds.Listener.URL(): {&listenerv3.Listener{
			Name:    "http",
			Address: socket("127.0.0.1", 10000),
			FilterChains: []*listenerv3.FilterChain{{
				Filters: []*listenerv3.Filter{{Name: "http", ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: manager}}},
			}},
		}},
	}
	for name, hosts := range endpoints {
		slices.SortFunc(hosts, func(a, b *endpointv3.LbEndpoint) int {
			return strings.Compare(
				a.GetEndpoint().Address.GetSocketAddress().Address,
				b.GetEndpoint().Address.GetSocketAddress().Address)
		})
		out[xds.Cluster.URL()] = append(out[xds.Cluster.URL()], &clusterv3.Cluster{
			Name:                 name,
			ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS},
			EdsClusterConfig:     &clusterv3.Cluster_EdsClusterConfig{EdsConfig: ads},
		})
		out[xds.Endpoints.URL()] = append(out[xds.Endpoints.URL()], &endpointv3.ClusterLoadAssignment{
			ClusterName: name, Endpoints: []*endpointv3.LocalityLbEndpoints{{LbEndpoints: hosts}},
		})
	}
	return out
}

func socket(ip string, port uint32) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address: ip, PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: port},
	}}}
}

// virtualHost is the least that routes by a Rollout's weights.
func virtualHost(r *unstructured.Unstructured) *routev3.VirtualHost {
	split := &routev3.WeightedCluster{}
	for _, side := range []string{"canary", "stable"} {
		weight, _, _ := unstructured.NestedInt64(r.Object, "status", "canary", "weights", side, "weight")
		hash, _, _ := unstructured.NestedString(r.Object, "status", "canary", "weights", side, "podTemplateHash")
		if weight > 0 {
			split.Clusters = append(split.Clusters, &routev3.WeightedCluster_ClusterWeight{
				Name: fmt.Sprint(r.GetName(), "-", hash), Weight: wrapperspb.UInt32(uint32(weight)),
			})
		}
	}
	return &routev3.VirtualHost{Name: r.GetName(), Domains: []string{hostOf(r.GetName())}, Routes: []*routev3.Route{{
		Match: &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{Prefix: "/"}},
		Action: &routev3.Route_Route{Route: &routev3.RouteAction{
			ClusterSpecifier: &routev3.RouteAction_WeightedClusters{WeightedClusters: split},
		}},
	}}}
}
