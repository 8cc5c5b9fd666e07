package xds

import (
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	loadv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/keepalive"
)

// Limits on what a proxy may ask. docs/limits.md lists them.
const (
	maxRequestBytes = 32 << 20
	maxNames        = 200_000
	maxStreams      = 16
	maxHeaderBytes  = 16 << 10
	maxNodeBytes    = 512
	maxReason       = 1024
)

// Options configure a Server.
type Options struct {
	Log *zap.Logger
	// TLS must verify client certificates, which then name each proxy's gateway. Nil means plain text.
	TLS *tls.Config
	// Grace is how long a proxy that has lost its stream stays in the ledger.
	Grace time.Duration
	// Rebuild makes a cluster from its name. It is needed for a cluster that is gone but that a
	// reconnecting state-of-the-world proxy still routes to.
	Rebuild func(cluster string) (Resource, error)
	// PodsOf gives the first of the Lines that a cluster of this name has, or would have. It may be nil.
	PodsOf func(cluster string) string
	// Load receives load reports, from many goroutines. It may be nil.
	Load func([]Load)
	// Tries receives what proxies report of guarded routes, from many goroutines. It may be nil.
	Tries func([]Try)

	// linger is how long after a route's replacement a request may still be on its way to the old cluster.
	linger time.Duration
}

// Server is the ADS server. It is safe for concurrent use.
type Server struct {
	options Options
	grpc    *grpc.Server
	ready   atomic.Bool

	// reporters maps each node with a load stream to its *reporter.
	reporters sync.Map
	// needsFreshLoad is the last argument of PaceReports.
	needsFreshLoad atomic.Pointer[func(gateway string) bool]
	// triesBudget is in bytes.
	triesBudget *rate.Limiter

	// connections has each open *connection as a key.
	connections  sync.Map
	queue        connectionQueue
	resumeBudget *semaphore.Weighted

	mu       sync.Mutex // taken before a gateway's
	gateways map[string]*gateway
}

// NewServer returns a Server that refuses streams until SetReady.
func NewServer(options Options) *Server {
	if options.Log == nil {
		options.Log = zap.NewNop()
	}
	if options.Rebuild == nil {
		options.Rebuild = func(string) (Resource, error) { return Resource{}, errors.ErrUnsupported }
	}
	if options.linger == 0 {
		options.linger = time.Second
	}
	s := &Server{
		options:      options,
		grpc:         grpc.NewServer(grpcOptions(options.TLS)...),
		queue:        connectionQueue{places: semaphore.NewWeighted(readingPlaces)},
		resumeBudget: semaphore.NewWeighted(resumeBudgetBytes),
		triesBudget:  rate.NewLimiter(triesBytesPerSecond, maxTriesMessage),
		gateways:     map[string]*gateway{},
	}
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(s.grpc, ads{s})
	loadv3.RegisterLoadReportingServiceServer(s.grpc, loadReports{s})
	accesslogv3.RegisterAccessLogServiceServer(s.grpc, tryReports{s})
	return s
}

func grpcOptions(tlsConfig *tls.Config) []grpc.ServerOption {
	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(proto.Name)}),
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		// Each connection keeps this buffer, and most requests are short.
		grpc.ReadBufferSize(512),
		// With a dynamic window, gRPC would answer each ACK with a ping. This size takes a load report
		// in one piece, so that we do not buffer its first part while the proxy waits for a window update.
		grpc.StaticStreamWindowSize(128 << 10),
		grpc.StaticConnWindowSize(256 << 10),
		grpc.KeepaliveParams(keepalive.ServerParameters{
			Time:    30 * time.Second,
			Timeout: 30 * time.Second,
			// The age limit spreads proxies over replicas again after an upgrade, and checks their certificates anew.
			MaxConnectionAge:      2 * time.Hour,
			MaxConnectionAgeGrace: time.Second,
		}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	}
	if tlsConfig != nil {
		// TLS has a read buffer of its own.
		options = append(options, grpc.Creds(mutualTLS(tlsConfig)), grpc.ReadBufferSize(0))
	}
	return options
}

// Serve blocks until Stop.
func (s *Server) Serve(l net.Listener) error {
	if err := s.grpc.Serve(connectionListener{l, s}); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Stop closes every connection. Proxies keep their config and look for another replica.
func (s *Server) Stop() { s.grpc.Stop() }

// SetReady says whether new streams are taken. Open ones go on either way.
func (s *Server) SetReady(ready bool) {
	wasReady := s.ready.Swap(ready)
	if ready && !wasReady {
		s.restartGrace()
	}
}

// lockGateway returns the named gateway with its mutex held, making it if need be.
func (s *Server) lockGateway(name string) *gateway {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.gateways[name]
	if g == nil {
		g = newGateway(name)
		g.podsOf = s.options.PodsOf
		s.gateways[name] = g
	}
	g.mu.Lock()
	return g
}

// findGateway returns nil if there is none of this name.
func (s *Server) findGateway(name string) *gateway {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.gateways[name]
}

func (s *Server) allGateways() []*gateway {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.gateways))
}
