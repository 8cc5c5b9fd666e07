package xds

import (
	"fmt"
	"testing"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
)

// take reads a response that holds one resource of the type, and returns its nonce and the resource's text.
func (c client) take(t Type) (nonce, text string) {
	c.Helper()
	res, err := c.stream.Recv()
	if err != nil || res.GetTypeUrl() != t.URL() || len(res.GetResources()) != 1 {
		c.Fatalf("want one %s, got %v, %v", t, res, err)
	}
	_, text = unfake(res.GetResources()[0].GetResource().GetValue())
	return res.GetNonce(), text
}

func (c client) answer(t Type, nonce string, rejection *rpcstatus.Status) {
	c.send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: t.URL(), ResponseNonce: nonce, ErrorDetail: rejection})
}

func TestATableWaitsForTheAnswerToItsClustersSecret(t *testing.T) {
	r := startRig(t, Options{})
	secret := fake(Secret, "s", "files")
	secret.Reword = func(n uint64) []byte { return fake(Secret, "s", fmt.Sprint(n)).Bytes }
	cluster := fake(Cluster, "c", "")
	cluster.Secrets = []string{"s"}
	endpoints := fake(Endpoints, "c", "pod")
	endpoints.Secrets = cluster.Secrets
	r.Apply("g", Change{Mode: Served, Put: []Resource{secret, cluster, endpoints, fake(Table, "h", "c")}})
	c := r.dial("proxy", "g", "h")
	subscribe := func(t Type, names ...string) (nonce, text string) {
		c.send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: t.URL(), ResourceNamesSubscribe: names})
		return c.take(t)
	}
	nonce, _ := subscribe(Cluster)
	c.answer(Cluster, nonce, nil)
	nonce, _ = subscribe(Endpoints, "c")
	c.answer(Endpoints, nonce, nil)
	nonce, first := subscribe(Secret, "s")
	// Had the table been let go, it would come before this.
	nonceOfOther, _ := subscribe(Endpoints, "other")
	c.answer(Endpoints, nonceOfOther, nil)

	c.answer(Secret, nonce, &rpcstatus.Status{Message: "no such file"})
	c.ack(c.expect("c"))
	nonce, second := c.take(Secret)
	if second == first {
		t.Error("the secret was sent again in the same bytes")
	}
	if got := r.Wait(r.ctx, "g", []Key{endpoints.Key}); len(got[0].Rejected) != 1 {
		t.Errorf("the endpoints cannot be reached, yet: %+v", got)
	}
	if got := r.Wait(r.ctx, "g", []Key{{Table, "h"}}); !got[0].UpToDate() {
		t.Errorf("others that share the table are held: %+v", got)
	}
	c.answer(Secret, nonce, nil)
	r.until("the rejection to end", func(p []ProxyState) bool { return p[0].UpToDate() })
}
