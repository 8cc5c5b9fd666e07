package inspect

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func TestRenderLeavesOutPrivateKeys(t *testing.T) {
	reader := func(*rollout.Objects) rollout.Reading {
		server := traffic.TLSServer{Name: "*", Secrets: []input.ID{{Namespace: "default", Name: "tls"}}}
		return rollout.Reading{
			Gateways: []traffic.Gateway{
				{Name: "a/b", Listeners: []traffic.Listener{{Address: "0.0.0.0", Port: 443, TLS: []traffic.TLSServer{server}}}},
			},
		}
	}
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: tls}, stringData: {tls.crt: the-chain, tls.key: the-key}}"
	rendering, err := Load(
		[]string{"-"},
		strings.NewReader(secret),
		"",
		rollout.Options{Readers: []rollout.Reader{reader}},
	).Render(AsWritten)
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
