package xds

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

type rig struct {
	*testing.T
	*Server
	address string
	// ctx ends only if the test hangs.
	ctx context.Context
}

func startRig(t *testing.T, options Options) rig {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := NewServer(options)
	server.SetReady(true)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return rig{t, server, listener.Addr().String(), ctx}
}

func (r rig) putTable(name, text string) {
	r.Apply("g", Change{Mode: Served, Put: []Resource{fake(Table, name, text)}})
}

func (r rig) until(what string, done func([]ProxyState) bool) {
	r.Helper()
	for !done(r.Proxies()) {
		if r.ctx.Err() != nil {
			r.Fatalf("never saw %s: %+v", what, r.Proxies())
		}
		time.Sleep(time.Millisecond)
	}
}

// look is Wait with no time to wait.
func (r rig) look(table string) []ProxyState {
	ctx, cancel := context.WithCancel(r.ctx)
	cancel()
	return r.Wait(ctx, "g", []Key{{Table, table}})
}

type client struct {
	rig
	conn   *grpc.ClientConn
	stream discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesClient
}

// dial connects a delta proxy that asks for some tables.
func (r rig) dial(id, gateway string, tables ...string) client {
	r.Helper()
	conn, err := grpc.NewClient(
		r.address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(64<<10),
	)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { _ = conn.Close() })
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(r.ctx)
	if err != nil {
		r.Fatal(err)
	}
	c := client{r, conn, stream}
	c.send(
		&discoveryv3.DeltaDiscoveryRequest{Node: &corev3.Node{Id: id, Cluster: gateway}, ResourceNamesSubscribe: tables},
	)
	return c
}

func (c client) send(req *discoveryv3.DeltaDiscoveryRequest) {
	if req.TypeUrl == "" {
		req.TypeUrl = Table.URL()
	}
	// If the stream has ended, the next read says why.
	_ = c.stream.Send(req)
}

// expect reads a response that holds one table with this text, and returns its nonce.
func (c client) expect(text string) string {
	c.Helper()
	res, err := c.stream.Recv()
	if err != nil || len(res.GetResources()) != 1 {
		c.Fatalf("want one table, got %v, %v", res, err)
	}
	if _, got := unfake(res.GetResources()[0].GetResource().GetValue()); got != text {
		c.Fatalf("got the table %q, want %q", got, text)
	}
	return res.GetNonce()
}

func (c client) ack(nonce string) { c.send(&discoveryv3.DeltaDiscoveryRequest{ResponseNonce: nonce}) }

func (c client) expectEnd(code codes.Code, text string) {
	c.Helper()
	if _, err := c.stream.Recv(); status.Code(err) != code || !strings.Contains(err.Error(), text) {
		c.Fatalf("got %v, want %v with %q", err, code, text)
	}
}

func TestWaitEndsWithTheLastAckAndTakesALaterVersion(t *testing.T) {
	r := startRig(t, Options{})
	r.putTable("h", "v1")
	quick, slow := r.dial("quick", "g", "h"), r.dial("slow", "g", "h")
	quick.ack(quick.expect("v1"))
	first := slow.expect("v1")
	r.putTable("h", "v2")
	quick.ack(quick.expect("v2"))
	r.until("one proxy up to date", func(p []ProxyState) bool { return p[0].UpToDate() })
	if got := r.look("h"); got[1].UpToDate() || !slices.Equal(got[1].Pending, []string{"table h"}) {
		t.Fatalf("the slow proxy should be pending: %+v", got)
	}

	done := make(chan []ProxyState)
	go func() { done <- r.Wait(r.ctx, "g", []Key{{Table, "h"}}) }()
	r.putTable("h", "v3")
	quick.ack(quick.expect("v3"))
	slow.ack(first)
	slow.ack(slow.expect("v3")) // It skips v2.
	if got := <-done; len(got) != 2 || !got[0].UpToDate() || !got[1].UpToDate() {
		t.Fatalf("both should be up to date: %+v", got)
	}
}

func TestWaitDoesNotWaitTwiceForASilentProxy(t *testing.T) {
	r := startRig(t, Options{})
	r.putTable("h", "v1")
	c := r.dial("p", "g", "h")
	nonce := c.expect("v1")
	r.until("a wait run out", func([]ProxyState) bool {
		ctx, cancel := context.WithTimeout(r.ctx, 20*time.Millisecond)
		defer cancel()
		got := r.Wait(ctx, "g", []Key{{Table, "h"}})
		return ctx.Err() == nil && !got[0].UpToDate()
	})
	c.ack(nonce)
	r.until("the ACK", func(p []ProxyState) bool { return p[0].UpToDate() })
}

func TestARejectionIsReportedAndNotSentAgain(t *testing.T) {
	r := startRig(t, Options{})
	r.putTable("h", "bad")
	c := r.dial("p", "g", "h", "other")
	c.send(
		&discoveryv3.DeltaDiscoveryRequest{
			ResponseNonce: c.expect("bad"),
			ErrorDetail:   &rpcstatus.Status{Message: "no good"},
		},
	)
	if got := r.Wait(
		r.ctx,
		"g",
		[]Key{{Table, "h"}},
	); !slices.Equal(
		got[0].Rejected,
		[]Rejection{{"table h", "no good"}},
	) {
		t.Fatalf("got %+v", got)
	}
	r.putTable("other", "v1")
	c.ack(c.expect("v1"))
	if got := r.Wait(r.ctx, "g", []Key{{Table, "other"}}); !got[0].UpToDate() {
		t.Fatalf("one table's rejection holds another: %+v", got)
	}
}

func TestAProxyThatStopsReadingDelaysNoOther(t *testing.T) {
	r := startRig(t, Options{})
	big := strings.Repeat("x", 1<<20) // far more than the stalled stream's window
	r.putTable("h", big)
	stalled, live := r.dial("stalled", "g", "h"), r.dial("live", "g", "h")
	// The second response finds the window full, so the stream's sender blocks.
	stalled.send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: Cluster.URL()})
	live.ack(live.expect(big))
	for i := range 50 {
		r.putTable("h", fmt.Sprint("v", i))
		live.ack(live.expect(fmt.Sprint("v", i)))
	}
	r.until(
		"only the stalled proxy behind",
		func(p []ProxyState) bool { return len(p) == 2 && p[0].UpToDate() && p[1].Behind == 1 },
	)
}

func TestALostProxyIsListedForTheGraceTimeOrUntilItReturns(t *testing.T) {
	r := startRig(t, Options{Grace: time.Hour})
	r.putTable("h", "v1")
	c := r.dial("p", "g", "h")
	c.ack(c.expect("v1"))
	_ = c.conn.Close()
	r.until("the proxy lost", func(p []ProxyState) bool { return len(p) == 1 && !p[0].Connected })
	if got := r.Wait(r.ctx, "g", []Key{{Table, "h"}}); len(got) != 1 || got[0].UpToDate() {
		t.Fatalf("a lost proxy should hold a step: %+v", got)
	}
	c = r.dial("p", "g", "h")
	c.ack(c.expect("v1"))
	r.until("the proxy back, once", func(p []ProxyState) bool { return len(p) == 1 && p[0].UpToDate() })
}

func TestAnUnknownGatewayIsSilentAndThenForgotten(t *testing.T) {
	r := startRig(t, Options{Grace: time.Millisecond})
	typo, early := r.dial("a", "typo", "h"), r.dial("b", "g", "h")
	r.until(
		"both unserved",
		func(p []ProxyState) bool { return len(p) == 2 && p[0].Unserved != "" && p[1].Unserved != "" },
	)
	r.putTable("h", "v1")
	early.expect("v1")
	_ = typo.conn.Close()
	r.until("the gateway forgotten", func(p []ProxyState) bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return len(p) == 1 && r.gateways["typo"] == nil
	})
}

func TestAWithheldGatewaySendsNothingUntilItIsServedAgain(t *testing.T) {
	r := startRig(t, Options{})
	r.Apply("g", Change{Mode: Withheld, Put: []Resource{fake(Table, "h", "v1")}})
	c := r.dial("p", "g", "h")
	r.until(
		"the proxy waiting",
		func(p []ProxyState) bool { return len(p) == 1 && p[0].Unserved != "" && p[0].Behind == 1 },
	)
	r.putTable("h", "v2")
	c.expect("v2")
}

func TestRefusalsNameTheirCause(t *testing.T) {
	r := startRig(t, Options{})
	r.dial("", "g").expectEnd(codes.InvalidArgument, "node.id")
	r.dial(strings.Repeat("p", maxNodeBytes+1), "g").expectEnd(codes.InvalidArgument, "limit of 512 bytes")
	r.dial("p", "g", make([]string, maxNames+1)...).expectEnd(codes.Internal, "more than 200000 names")
	r.dial("p", "g", strings.Repeat("h", maxRequestBytes)).expectEnd(codes.ResourceExhausted, "33554432")
	r.SetReady(false)
	r.dial("p", "g").expectEnd(codes.Unavailable, "not in step")
}

func TestChurnDoesNotGrowTheIndex(t *testing.T) {
	g := newGateway("g")
	for i := range 1000 {
		g.apply(
			Change{
				Mode: Served,
				Put:  []Resource{fake(Cluster, fmt.Sprint("c", i), "")},
				Drop: []Key{{Cluster, fmt.Sprint("c", i-1)}},
			},
		)
	}
	if n := len(g.index[Cluster].slots); n > 20 {
		t.Fatalf("one live cluster takes %d slots", n)
	}
}
