package input

import (
	"testing"
)

func TestVirtualServiceID(t *testing.T) {
	for reference, want := range map[string]string{
		"shop":                        "own/shop",
		"shop.prod":                   "prod/shop",
		"shop.test.prod":              "prod/shop.test",
		"shop.svc":                    "svc/shop",
		"shop.prod.svc":               "prod/shop",
		"shop.prod.svc.cluster.local": "prod/shop",
	} {
		if got := (IstioVirtualService{Name: reference}).ID("own").String(); got != want {
			t.Errorf("%s: got %s, want %s", reference, got, want)
		}
	}
}
