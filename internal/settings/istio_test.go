package settings

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestOnlyAGatewayWithCertificatesHasATrustDomain(t *testing.T) {
	file := mustParse(t, `
gateways:
  default: {istioCertificates: /etc/certs/}
  public: {istioTrustDomain: shop.example, istioCertificates: /certs}
  a/off: {istioTrustDomain: shop.example, istioCertificates: ""}
  a/unset: {}
`)
	want := map[string]string{"default": "cluster.local", "public": "shop.example"}
	if diff := cmp.Diff(want, file.TrustDomains()); diff != "" {
		t.Error(diff)
	}
	if got := file.Gateway("default").IstioCertificates; got != "/etc/certs" {
		t.Errorf("the folder is %q", got)
	}
	if got := (*File)(nil).TrustDomains(); len(got) > 0 {
		t.Errorf("with no file: %v", got)
	}
}

func TestABadIstioSettingIsRefused(t *testing.T) {
	for field, want := range map[string]string{
		"istioCertificates: certs":                 "not an absolute path",
		`istioCertificates: "/a\0b"`:               "not an absolute path",
		"istioCertificates: [/a]":                  "istioCertificates: expected",
		`istioTrustDomain: ""`:                     "not a trust domain",
		"istioTrustDomain: spiffe://cluster.local": "not a trust domain",
		"istioTrustDomain: Cluster.Local":          "not a trust domain",
	} {
		file, problems := parse(head + field)
		if file != nil || len(problems) != 1 || problems[0].Line != 3 || !strings.Contains(problems[0].String(), want) {
			t.Errorf("%s: got %v, want %q", field, problems, want)
		}
	}
}
