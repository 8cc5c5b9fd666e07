package xds

import (
	"context"
	"testing"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
)

func allLost(p []ProxyState) bool { return len(p) == 1 && !p[0].Connected }

func TestALostProxyKeepsOnlyWhatItAcknowledged(t *testing.T) {
	r := startRig(t, Options{Grace: time.Hour})
	r.putTable("h", "v1")
	c := r.dial("p", "g", "h")
	c.ack(c.expect("v1"))
	r.until("the ACK", func(p []ProxyState) bool { return p[0].UpToDate() })
	_ = c.conn.Close()
	r.until("the loss", allLost)

	r.putTable("other", "v1")
	if got := r.look("h")[0]; !got.Keeps || !got.Until.Equal(got.Since.Add(time.Hour)) {
		t.Errorf("with the table that it has: %+v", got)
	}
	if r.look("other")[0].Keeps {
		t.Error("it keeps a table that it never had")
	}
	if r.putTable("h", "v2"); r.look("h")[0].Keeps {
		t.Error("it keeps a version that came after it had gone")
	}
}

func TestProxiesThatWereLetGoGetTheirGraceAgain(t *testing.T) {
	r := startRig(t, Options{Grace: time.Hour})
	r.putTable("h", "v1")
	c := r.dial("p", "g", "h")
	c.expect("v1")
	runOut := func() {
		g := r.lockGateway("g")
		defer g.mu.Unlock()
		g.lost["p"].state.Until = time.Now()
	}
	r.SetReady(false)
	r.LetGo()
	c.expectEnd(codes.Unavailable, "")
	r.until("the loss", allLost)

	if runOut(); len(r.Proxies()) > 0 {
		t.Fatal("listed past the grace")
	}
	r.dial("stranger", "g").expectEnd(codes.Unavailable, "not in step")
	r.dial("p", "g").expectEnd(codes.Unavailable, "not in step")
	if got := r.Proxies(); !allLost(got) || got[0].ID != "p" {
		t.Fatalf("after it knocked: %+v", got)
	}
	runOut()
	if r.SetReady(true); !allLost(r.Proxies()) {
		t.Fatalf("once ready again: %+v", r.Proxies())
	}
}

func TestFollowOutlastsASilentAndARejectingProxy(t *testing.T) {
	r := startRig(t, Options{})
	keys := []Key{{Table, "h"}}
	ranOut := func() bool {
		ctx, cancel := context.WithTimeout(r.ctx, 20*time.Millisecond)
		defer cancel()
		return r.Follow(ctx, "g", keys) && ctx.Err() != nil
	}
	r.putTable("h", "v1")
	c := r.dial("p", "g", "h")
	nonce := c.expect("v1")
	for _, when := range []string{"a slow proxy", "one that is known to be silent"} {
		if !ranOut() {
			t.Errorf("%s was not waited for", when)
		}
	}
	c.send(&discoveryv3.DeltaDiscoveryRequest{ResponseNonce: nonce, ErrorDetail: &rpcstatus.Status{Message: "no"}})
	r.until("the rejection", func(p []ProxyState) bool { return len(p[0].Rejected) > 0 })
	if !ranOut() {
		t.Error("a rejecting proxy was not waited for")
	}
}
