package inspect

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// A wrong yes would fail a user's CI, so each one is tried on sample paths.
func TestCoversNeverClaimsTooMuch(t *testing.T) {
	tests := []rollout.Text{{}, {Op: rollout.Regex, Value: "/a.*"}}
	for _, op := range []rollout.Op{rollout.Exact, rollout.Prefix, rollout.Segment} {
		for _, value := range []string{"/", "/a", "/A", "/ab", "/a/b"} {
			tests = append(tests, rollout.Text{Op: op, Value: value}, rollout.Text{Op: op, Value: value, IgnoreCase: true})
		}
	}
	covered := 0
	for _, wide := range tests {
		for _, narrow := range tests {
			if !covers(rollout.Match{Path: wide}, rollout.Match{Path: narrow}) {
				continue
			}
			covered++
			for _, path := range []string{"/", "/a", "/A", "/a/", "/ab", "/abc", "/a/b", "/A/B", "/a/bc", "/a/b/c", "/b"} {
				if passes(narrow, path) && !passes(wide, path) {
					t.Errorf("%+v does not cover %+v: %s", wide, narrow, path)
				}
			}
		}
	}
	if covered < 5*len(tests) {
		t.Errorf("only %d pairs are covered", covered)
	}
}

func TestRenderLeavesOutPrivateKeys(t *testing.T) {
	reader := func(*rollout.Objects) rollout.Reading {
		server := rollout.TLSServer{Name: "*", Secrets: []rollout.ID{{Namespace: "default", Name: "tls"}}}
		return rollout.Reading{Gateways: []rollout.Gateway{{Name: "a/b", Listeners: []rollout.Listener{{Address: "0.0.0.0", Port: 443, TLS: []rollout.TLSServer{server}}}}}}
	}
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: tls}, stringData: {tls.crt: the-chain, tls.key: the-key}}"
	rendering, err := Load([]string{"-"}, strings.NewReader(secret), "", rollout.Options{Readers: []rollout.Reader{reader}}).Render(AsWritten)
	if err != nil {
		t.Fatal(err)
	}
	text, _ := json.Marshal(rendering)
	holds := func(s string) bool {
		return strings.Contains(string(text), base64.StdEncoding.EncodeToString([]byte(s)))
	}
	if !holds("the-chain") || holds("the-key") {
		t.Errorf("want the chain and not the key in %s", text)
	}
}
