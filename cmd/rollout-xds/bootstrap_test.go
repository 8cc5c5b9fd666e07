package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func runBootstrap(args string) (string, error) {
	var out strings.Builder
	cmd := bootstrapCommand()
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetOut(&out)
	cmd.SetArgs(append([]string{}, strings.Fields(args)...))
	err := cmd.Execute()
	return out.String(), err
}

func TestBootstrapFlags(t *testing.T) {
	for args, want := range map[string]string{
		"":                                  `"api_type": "DELTA_GRPC"`,
		"--sotw":                            `"api_type": "GRPC"`,
		"--memory-limit 1Gi":                `"max_heap_size_bytes": "1073741824"`,
		"--trim-stats":                      `"stats_matcher"`,
		"--gateway team/edge":               `"cluster": "team/edge"`,
		"--envoy-admin-address 127.0.0.1:0": `"port_value": 0`,
	} {
		if out, err := runBootstrap(args); err != nil || !strings.Contains(out, want) {
			t.Errorf("%q: %v, and no %s in:\n%s", args, err, want, out)
		}
	}
	for args, want := range map[string]string{
		"--xds-address server":               "is not HOST:PORT",
		"--memory-limit 512":                 "give a size",
		"--memory-limit 512m":                "give a size",
		"--memory-limit 1GB":                 "give a size",
		"--memory-limit=-1Gi":                "give a size",
		"--gateway=":                         "cannot be empty",
		"--envoy-admin-address localhost:80": "is not IP:PORT",
		"--stats-address 9902":               "is not IP:PORT",
		"--tls-cert a --tls-ca c":            "go together",
		"--tls-cert a --tls-key b":           "needs --tls-ca",
	} {
		if out, err := runBootstrap(
			args,
		); !errors.As(err, &usageError{}) || !strings.Contains(err.Error(), want) ||
			out != "" {
			t.Errorf("%q: got %v, want a usage error with %q", args, err, want)
		}
	}
}

func TestBootstrapWritesItsSecretFilesBesideItsOutput(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	if out, err := runBootstrap(
		"-o envoy.json --tls-cert tls/tls.crt --tls-key tls/tls.key --tls-ca tls/ca.crt",
	); err != nil ||
		out != "" {
		t.Fatalf("%v, and printed %q", err, out)
	}
	for name, refersTo := range map[string]string{"envoy.json": "envoy.xds-cert.json", "envoy.xds-cert.json": "tls/tls.key", "envoy.xds-ca.json": "tls/ca.crt"} {
		if data, err := os.ReadFile(name); !strings.Contains(string(data), filepath.Join(dir, refersTo)) {
			t.Errorf("%s lacks the full path of %s: %v", name, refersTo, err)
		}
	}
}
