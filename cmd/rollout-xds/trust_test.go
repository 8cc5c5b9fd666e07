package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/certs"
)

func TestOnlyLoopbackMayBeUnguarded(t *testing.T) {
	const loopback = "127.0.0.1:1"
	files := certs.Files{Cert: "c", Key: "k", CA: "ca"}
	for _, c := range []struct {
		flags            trustFlags
		xds, admin, want string
	}{
		{trustFlags{}, "127.9.9.9:1", "[::1]:1", "<nil>"},
		{trustFlags{}, ":1", loopback, "--xds-address :1 is not loopback"},
		{trustFlags{}, "", loopback, "is not loopback"},
		{trustFlags{tokenFile: "t"}, "[::]:1", loopback, "--xds-address [::]:1 is not loopback"},
		{trustFlags{files: files}, "0.0.0.0:1", "0.0.0.0:2", "--admin-address 0.0.0.0:2 is not loopback"},
		{trustFlags{files: files, tokenFile: "t"}, ":1", ":2", "<nil>"},
		{trustFlags{insecure: true}, ":1", ":2", "<nil>"},
		{trustFlags{files: certs.Files{Cert: "c", Key: "k"}, insecure: true}, ":1", loopback, "go together"},
		{trustFlags{adminTLS: true}, loopback, loopback, "--admin-tls needs"},
	} {
		if got := fmt.Sprint(c.flags.check(c.xds, c.admin)); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
