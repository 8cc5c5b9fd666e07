package conformance

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The namespace is ours alone, so addresses and ports can be fixed.
const (
	nodeIP     = "10.200.0.1"
	xdsAddress = nodeIP + ":18000"
	product    = "../../bin/rollout-xds"
)

var toolsDir = cmp.Or(os.Getenv("ROLLOUT_XDS_TOOLS"), "../../.tools")

func tool(name string) string {
	if path := os.Getenv("ENVOY_BIN"); name == "envoy" && path != "" {
		return path
	}
	if path, err := exec.LookPath(name); name == "envoy" && err == nil {
		return path
	}
	return filepath.Join(toolsDir, "bin", name)
}

// cluster is a Kubernetes control plane, and a bridge for pods to join.
type cluster struct{ dir, kubeconfig string }

func startCluster(t *testing.T) *cluster {
	require.NoError(t, os.RemoveAll(filepath.Join(*logDir, "report.yaml")))
	require.NoError(t, os.MkdirAll(*logDir, 0o755))
	require.NoError(
		t,
		run("sh", "-ec", "ip link set lo up; ip link add pods up type bridge; ip address add "+nodeIP+"/16 dev pods"),
	)

	c := &cluster{dir: t.TempDir()}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	require.NoError(t, err)
	keyFile := c.write(t, "accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})))
	token := rand.Text()
	c.kubeconfig = c.write(t, "kubeconfig", `
clusters: [{name: lab, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}]
users: [{name: admin, user: {token: `+token+`}}]
contexts: [{name: lab, context: {cluster: lab, user: admin}}]
current-context: lab
`)
	kubectl := func(args ...string) error {
		return run(tool("kubectl"), append(args, "--kubeconfig", c.kubeconfig, "--cache-dir", c.dir)...)
	}

	c.start(t, "etcd", tool("etcd"), "--data-dir", filepath.Join(c.dir, "etcd"), "--unsafe-no-fsync")
	c.start(
		t,
		"kube-apiserver",
		tool("kube-apiserver"),
		"--etcd-servers=http://127.0.0.1:2379",
		"--cert-dir",
		c.dir,
		"--advertise-address",
		nodeIP,
		"--service-cluster-ip-range=10.96.0.0/16",
		"--disable-admission-plugins=ServiceAccount",
		"--token-auth-file",
		c.write(t, "tokens", token+",admin,admin,system:masters\n"),
		"--service-account-issuer=lab",
		"--service-account-key-file",
		keyFile,
		"--service-account-signing-key-file",
		keyFile,
	)
	await(t, "the API server", func() error { return kubectl("get", "--raw", "/readyz") })

	// Retries are only in the experimental channel.
	crds, err := filepath.Glob(
		filepath.Join(os.Getenv(moduleEnv), "config/crd/experimental/gateway.networking.k8s.io_[^v]*.yaml"),
	)
	require.NoError(t, err)
	create := []string{"create", "-f", filepath.Join(toolsDir, "crds/argo")}
	for _, file := range crds {
		create = append(create, "-f", file)
	}
	require.NoError(t, kubectl(create...))
	await(t, "the CRDs", func() error { return kubectl("wait", "--for=condition=Established", "crd", "--all") })

	c.start(
		t,
		"kube-controller-manager",
		tool("kube-controller-manager"),
		"--kubeconfig",
		c.kubeconfig,
		"--leader-elect=false",
		"--secure-port=0",
		"--controllers=deployment,replicaset,endpointslice,namespace,garbagecollector",
	)
	return c
}

func (c *cluster) write(t *testing.T, name, text string) string {
	path := filepath.Join(c.dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// start runs a program until the test ends.
func (c *cluster) start(t *testing.T, name, path string, args ...string) {
	log, err := os.Create(filepath.Join(*logDir, name+".log"))
	require.NoError(t, err)
	defer log.Close()
	cmd := exec.Command(path, args...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, cmd.Start(), "run this through 'make conformance'")
	t.Cleanup(func() { stop(cmd) })
}

func stop(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

func run(path string, args ...string) error {
	cmd := exec.Command(path, args...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, out)
	}
	return nil
}

func await(t *testing.T, what string, try func() error) {
	t.Helper()
	deadline := time.Now().Add(3 * time.Minute)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v; the logs are in %s", what, err, *logDir)
		}
		time.Sleep(500 * time.Millisecond)
	}
}
