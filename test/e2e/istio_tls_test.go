package e2e

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestAnIstioHTTPSServerTakesItsKeyFromTheGatewaysNamespace(t *testing.T) {
	t.Parallel()
	ca, err := certs.NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.Cert)
	secret := func(namespace, host string) string {
		pair, err := certs.IssueServer(ca, []string{host}, time.Now().Add(24*time.Hour))
		if err != nil {
			t.Fatal(err)
		}
		encode := base64.StdEncoding.EncodeToString
		return fmt.Sprintf(
			"apiVersion: v1\nkind: Secret\ntype: kubernetes.io/tls\nmetadata: {namespace: %s, name: shop}\ndata: {tls.crt: %s, tls.key: %s}\n",
			namespace,
			encode(pair.Cert),
			encode(pair.Key),
		)
	}
	_, ip, _ := startIstioGateway(t, map[string]string{
		"backends.yaml": istioBackends(t, "a"),
		"right.yaml":    secret("istio-system", "shop.test"),
		"wrong.yaml":    secret("default", "other.test"),
		"istio.yaml": strings.Replace(
			istioShop(" [{route: [{destination: {host: a}}]}]"),
			"{name: http, number: 80, protocol: HTTP}",
			"{name: https, number: 443, protocol: HTTPS}, tls: {mode: SIMPLE, credentialName: shop}",
			1,
		),
	})
	lab.Await(t, "an answer over HTTPS", func() error {
		conn, err := dialTLS(ip+":21443", "shop.test", roots)
		if err != nil {
			return err
		}
		defer conn.Close()
		return conn.get()
	})
}
