package xds

import (
	"maps"
	"slices"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
)

// FuzzRequest holds the in-place reader to the protobuf library's reading of the same bytes.
func FuzzRequest(f *testing.F) {
	seed, err := proto.Marshal(&discoveryv3.DeltaDiscoveryRequest{
		Node: &corev3.Node{Id: "p", Cluster: "g"}, TypeUrl: Table.URL(), ResponseNonce: "n",
		ResourceNamesSubscribe: []string{"a", "b"}, ResourceNamesUnsubscribe: []string{"c"},
		InitialResourceVersions: map[string]string{"a": "1f"}, ErrorDetail: &status.Status{Code: 3, Message: "no"},
	})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Add(seed[:len(seed)-1])
	f.Fuzz(func(t *testing.T, raw []byte) {
		req := &request{fields: &deltaFields}
		err := req.parse(raw)
		var want discoveryv3.DeltaDiscoveryRequest
		if proto.Unmarshal(raw, &want) != nil {
			return
		}
		if err != nil {
			t.Fatal(err)
		}
		versions := map[string]string{}
		for name, version := range req.versions() {
			versions[string(name)] = string(version)
		}
		same := func(got []byte, want string) bool { return string(got) == want }
		if !slices.EqualFunc(slices.Collect(req.subscribed()), want.GetResourceNamesSubscribe(), same) ||
			!slices.EqualFunc(slices.Collect(req.unsubscribed()), want.GetResourceNamesUnsubscribe(), same) ||
			!maps.Equal(versions, want.GetInitialResourceVersions()) || !same(req.nonce, want.GetResponseNonce()) ||
			req.nack != (want.GetErrorDetail() != nil) || req.knownType && req.typ.URL() != want.GetTypeUrl() {
			t.Fatalf("read %+v, want %v", req, &want)
		}
	})
}
