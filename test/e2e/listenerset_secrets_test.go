package e2e

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// oddSecret is a key pair that Go takes, and Envoy would not as it is written.
type oddSecret struct {
	chain, key string
	// problem is empty if it can be served all the same.
	problem string
}

func selfSigned(t *testing.T, key crypto.Signer, usage x509.KeyUsage, problem string) oddSecret {
	template := &x509.Certificate{DNSNames: []string{"odd.test"}, KeyUsage: usage, NotAfter: time.Now().Add(time.Hour)}
	der, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	return oddSecret{
		chain:   string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		key:     string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
		problem: problem,
	}
}

func oddSecrets(t *testing.T) map[string]oddSecret {
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	threePrimes, rsaErr := rsa.GenerateMultiPrimeKey(rand.Reader, 3, 2048) //nolint:staticcheck // It is meant to be bad.
	if err := errors.Join(keyErr, rsaErr); err != nil {
		t.Fatal(err)
	}
	good := selfSigned(t, key, 0, "")
	const notBase64 = "-----BEGIN CERTIFICATE-----\n!\n-----END CERTIFICATE-----\n"
	return map[string]oddSecret{
		"cut":     {good.chain + good.chain[:200], good.key, "cut short"},
		"garbled": {good.chain + notBase64, good.key, "is not PEM"},
		"header":  {strings.Replace(good.chain, "-----\n", "-----\nA: b\n\n", 1), good.key, ""},
		"label":   {good.chain, strings.ReplaceAll(good.key, "PRIVATE", "RSA PRIVATE"), ""},
		"usage":   selfSigned(t, key, x509.KeyUsageKeyEncipherment, "digitalSignature"),
		"primes":  selfSigned(t, threePrimes, 0, "3 primes"),
	}
}

// Envoy would keep a secret that it rejects, and reject the whole port for the next listener that names it.
func TestOneTeamsOddSecretHoldsUpNoOtherSet(t *testing.T) {
	t.Parallel()
	secrets := oddSecrets(t)
	overBothEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		f := startSharedRig(t, envoy)
		const secret = "{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {tls.crt: %q, tls.key: %q}}"
		const listener = "{name: l, port: 443, protocol: HTTPS, hostname: %s.test, tls: {certificateRefs: [{name: %s}]}}"
		for name, odd := range secrets {
			objects := []string{fmt.Sprintf(secret, name, odd.chain, odd.key)}
			for _, host := range []string{name + "1", name + "2"} {
				objects = append(objects,
					listenerSet(host, fmt.Sprintf(listener, host, name)), teamOnHTTPS(f.ca, "after-"+host))
				f.Write(name+".yaml", objects...)
				f.connect("after-" + host + ".test")
			}
			if odd.problem != "" {
				f.Replica.AwaitStatus(t, "", "Secret default/"+name, odd.problem)
				continue
			}
			host := name + "2.test"
			if got := (lab.Visitor{Addr: f.address(443), SNI: host}).Get(host); got.Status != http.StatusNotFound {
				t.Errorf("%s answers %d %s", host, got.Status, got.Body)
			}
		}
	})
}
