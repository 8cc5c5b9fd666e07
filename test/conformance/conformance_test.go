// Package conformance runs the Gateway API's own suite against the real server and real Envoy.
//
// It is a module of its own, to keep the suite's dependencies out of the product. All of it runs in
// a network namespace that it makes without root, because the suite dials ports 80 and 443, its echo
// server binds every interface, and the API server refuses loopback addresses in EndpointSlices.
package conformance

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gw "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/conformance"
	report "sigs.k8s.io/gateway-api/conformance/apis/v1"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"
)

// The outer process finds these while it can still reach the module cache's source, and passes them in.
const (
	echoEnv   = "CONFORMANCE_ECHO"
	moduleEnv = "CONFORMANCE_GATEWAY_API"
)

var logDir = flag.String("logs", "../../bin/conformance", "the folder for the report and each process's log")

func TestMain(m *testing.M) {
	if os.Getenv(echoEnv) != "" {
		m.Run()
		return
	}
	if err := runInNamespace(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runInNamespace() error {
	cmd := exec.Command(os.Args[0], os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = os.Environ(), os.Stdout, os.Stderr
	for name, args := range map[string][]string{
		echoEnv:   {"tool", "-n", "echo-basic"},
		moduleEnv: {"list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api"},
	} {
		find := exec.Command("go", args...)
		find.Stderr = os.Stderr
		path, err := find.Output()
		if err != nil {
			return fmt.Errorf("%s: %w", find, err)
		}
		cmd.Env = append(cmd.Env, name+"="+strings.TrimSpace(string(path)))
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot make a user and network namespace; check that 'unshare -Urn true' works: %w", err)
	}
	return cmd.Wait()
}

func TestConformance(t *testing.T) {
	c := startCluster(t)
	t.Setenv("KUBECONFIG", c.kubeconfig)
	options := conformance.DefaultOptions(t)
	node := startNode(t, options.Client)
	options.RestConfig.Wrap(node.serveLogs)
	c.start(t, "rollout-xds", product, "serve", "--kubeconfig", c.kubeconfig, "--xds-address", xdsAddress, "--insecure")

	class := &gw.GatewayClass{
		ObjectMeta: metav1.ObjectMeta{Name: options.GatewayClassName},
		Spec:       gw.GatewayClassSpec{ControllerName: "rollout-xds.io/gateway"},
	}
	require.NoError(t, options.Client.Create(t.Context(), class))
	// The suite picks its tests by the features that the class's status lists.
	await(t, "the class's status", func() error {
		return run(
			tool("kubectl"),
			"--kubeconfig",
			c.kubeconfig,
			"wait",
			"--for=condition=Accepted",
			"gatewayclass",
			class.Name,
		)
	})

	version, err := exec.Command(product, "version").Output()
	require.NoError(t, err)
	const home = "https://github.com/rollout-xds/rollout-xds"
	options.Implementation = report.Implementation{
		Organization: "rollout-xds", Project: "rollout-xds", URL: home, Contact: []string{home + "/issues"},
		Version: strings.TrimSpace(string(version)),
	}
	options.ConformanceProfiles = []suite.ConformanceProfileName{
		suite.GatewayHTTPConformanceProfileName,
		suite.GatewayGRPCConformanceProfileName,
		suite.GatewayTLSConformanceProfileName,
		suite.GatewayTCPConformanceProfileName,
	}
	options.ReportOutputPath = filepath.Join(*logDir, "report.yaml")
	options.CleanupBaseResources = false // The whole cluster goes.
	options.TimeoutConfig.MaxTimeToConsistency = time.Minute
	conformance.RunConformanceWithOptions(t, options)
}
