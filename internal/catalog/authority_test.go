package catalog

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/certs"
)

func TestBundlesAsPeopleSaveThem(t *testing.T) {
	first, err := certs.NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	second, err := certs.NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	a, b := string(first.Cert), string(second.Cert)
	clean := a + b
	for name, written := range map[string]string{
		"clean":                     clean,
		"from Windows":              "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"indented":                  strings.ReplaceAll(clean, "\n", "\n  "),
		"folded by YAML":            strings.ReplaceAll(clean, "\n", " "),
		"joined with no line break": strings.TrimSpace(a) + b,
		"with text between":         "# Root\n" + a + "subject=CN = b\n" + b,
		"with its key":              string(first.Key) + clean,
	} {
		if got, err := cleanBundle([]byte(written)); err != nil || string(got) != clean {
			t.Errorf("%s: got %q and the error %v", name, got, err)
		}
	}
	// No certificate may be passed over in silence.
	for written, want := range map[string]string{
		a + b[:100]:                             "cut short",
		a[:100] + b:                             "cut short",
		a + b[100:]:                             "cut short",
		a + strings.ReplaceAll(b, "\n", "\n# "): "certificate 2 is not base64",
		a + strings.ReplaceAll(b, " CERT", " TRUSTED CERT"):            "TRUSTED CERTIFICATE",
		"-----BEGIN CERTIFICATE-----\nYQ==\n-----END CERTIFICATE-----": "certificate 1 does not parse",
		base64.StdEncoding.EncodeToString(first.Cert):                  "no PEM certificate",
		string(first.Key): "no PEM certificate",
	} {
		if _, err := cleanBundle([]byte(written)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q, for:\n%s", err, want, written)
		}
	}
}
