package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
)

const clusterDomain = "cluster.local"

// DNS is CoreDNS for a cluster, with a stand-in for kube-proxy. Between them they lead a [Caller] from the name of a
// Service to a pod.
type DNS struct {
	cluster  *Cluster
	resolver *net.Resolver
	turn     atomic.Uint64

	mu      sync.Mutex
	proxies []proxyPod
}

// StartDNS starts CoreDNS. It has no cache, so a change of a Service shows as soon as it is watched.
func (c *Cluster) StartDNS(t T) *DNS {
	t.Helper()
	const port = "25353"
	ip := IP(t)
	toCoreDNS := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(ip, port))
	}
	d := &DNS{cluster: c, resolver: &net.Resolver{PreferGo: true, Dial: toCoreDNS}}
	corefile := fmt.Sprintf(`%s:%s {
	bind %s
	kubernetes {
		kubeconfig %s
	}
}`, clusterDomain, port, ip, c.Kubeconfig)
	StartProcess(t, Command{
		Name: "coredns",
		Path: Tool(t, "coredns"),
		Args: []string{"-conf", WriteFile(t, TempDir(t), "Corefile", corefile)},
		Ready: func() error {
			_, err := d.Caller("default").Resolve(context.Background(), "kubernetes")
			return err
		},
	})
	return d
}

// Caller is the network as a pod of one namespace sees it.
type Caller struct {
	dns       *DNS
	namespace string
}

// Caller returns the network of a pod in the namespace.
func (d *DNS) Caller(namespace string) Caller { return Caller{d, namespace} }

// Resolve looks a name up by the search path that the kubelet writes for a pod.
func (c Caller) Resolve(ctx context.Context, host string) (netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip, nil
	}
	for _, name := range c.candidates(host) {
		ips, err := c.dns.resolver.LookupNetIP(ctx, "ip4", name)
		if err == nil {
			return ips[0].Unmap(), nil
		}
		if failure, ok := errors.AsType[*net.DNSError](err); !ok || !failure.IsNotFound {
			return netip.Addr{}, err
		}
	}
	return netip.Addr{}, &net.DNSError{Name: host, Err: "no such host", IsNotFound: true}
}

// candidates all end in a dot, which keeps the machine's own search path out. With a pod's ndots:5, even a Service's
// full name is tried last.
func (c Caller) candidates(host string) []string {
	const zone = "." + clusterDomain + "."
	if strings.HasSuffix(host, ".") {
		return []string{host}
	}
	names := []string{host + "." + c.namespace + ".svc" + zone, host + ".svc" + zone, host + zone}
	if strings.HasSuffix(host+".", zone) {
		names = append(names, host+".")
	}
	return names
}

// Dial connects to HOST:PORT, where the host is a Service's name or a ClusterIP. It fits grpc.WithContextDialer, whose
// target must then be "passthrough:///HOST:PORT", or gRPC would resolve the name itself.
func (c Caller) Dial(ctx context.Context, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ip, err := c.Resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	service, err := netip.ParseAddrPort(net.JoinHostPort(ip.String(), port))
	if err != nil {
		return nil, err
	}
	endpoint, err := c.dns.chooseEndpoint(ctx, service)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", address, err)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", endpoint)
}

// DialContext is [Caller.Dial] for an http.Transport.
func (c Caller) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	return c.Dial(ctx, address)
}
