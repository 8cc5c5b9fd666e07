package watch

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

func crd(group, kind, plural, version string) string {
	return fmt.Sprintf(
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[3]s.%[1]s},
spec: {group: %[1]s, scope: Namespaced, names: {kind: %[2]s, plural: %[3]s}, versions: [{name: %[4]s, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		group,
		kind,
		plural,
		version,
	)
}

func object(apiVersion, kind, name, rest string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}", apiVersion, kind, name, rest)
}

func service(name string, port int) string {
	return object("v1", "Service", name, fmt.Sprintf("spec: {ports: [{port: %d, name: p}]}", port))
}

func rights(verbs string, resources ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: resources, Verbs: strings.Fields(verbs)}
}

var required = rights("list watch", "rollouts", "replicasets", "pods", "services")

func configOf(t *testing.T, kubeconfig string) *rest.Config {
	cfg, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	must(t, err)
	return cfg
}

func (r *recorder) awaitSynced(want bool) {
	r.t.Helper()
	r.await(fmt.Sprint("synced ", want), func() bool { return r.synced == want })
}

func (r *recorder) awaitObject(ref string, want bool) {
	r.t.Helper()
	r.await(ref, func() bool { return (r.objects[ref] != nil) == want })
}

// batches returns the Batches since the last call. A busy machine may add changes of sync at any time.
func (r *recorder) batches() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer func() { r.history = nil }()
	return slices.DeleteFunc(r.history, func(line string) bool { return strings.HasPrefix(line, "synced") })
}

// The parts share one API server, and run in order.
func TestCluster(t *testing.T) {
	t.Parallel()
	c := lab.StartCluster(t, lab.ClusterOptions{Bare: true, NoArgoCRDs: true})
	reader := configOf(t, c.Account(t, lab.ReadAll))
	namespace := func(name string) string {
		c.Apply(t, "", object("v1", "Namespace", name, ""))
		return name
	}
	refusal := func(t *testing.T, cfg *rest.Config, want string) {
		t.Helper()
		err := Cluster(cfg, "", zap.NewNop())(t.Context(), &recorder{objects: map[string]input.Object{}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}

	t.Run("no Rollout CRD", func(t *testing.T) {
		refusal(t, c.Config, "no CRD for rollouts.argoproj.io; install Argo Rollouts first")
	})
	// With no schema, the API server lets a wrong type through.
	c.Apply(t, "", crd("argoproj.io", "Rollout", "rollouts", "v1alpha1"))
	c.Apply(t, namespace("bad"), object("argoproj.io/v1alpha1", "Rollout", "app", "spec: {}"))

	t.Run("no right to watch Pods", func(t *testing.T) {
		cfg := configOf(t, c.Account(t, rights("list watch", "rollouts", "replicasets", "services"), rights("list", "pods")))
		refusal(t, cfg, "grant get, list and watch on pods in a ClusterRole")
	})

	t.Run("changes", func(t *testing.T) {
		ns := namespace("changes")
		c.Apply(
			t,
			ns,
			object("v1", "Secret", "pair", "stringData: {tls.crt: a}"),
			object("v1", "Secret", "other", "stringData: {a: b}"),
		)
		r := start(t, Cluster(reader, ns, zap.NewNop()))
		r.awaitSynced(true)
		if got := r.batches(); len(got) != 1 || !strings.Contains(got[0], "+pair") || strings.Contains(got[0], "+other") ||
			strings.Contains(got[0], "+app") {
			t.Errorf("at the start: %q", got)
		}
		c.Apply(t, ns, service("a", 80))
		r.awaitObject("Service changes/a", true)
		c.Kubectl(t, "delete", "-n", ns, "service", "a")
		r.awaitObject("Service changes/a", false)
		c.Kubectl(t, "patch", "-n", ns, "secret", "pair", "-p", `{"data": null}`)
		r.awaitObject("Secret changes/pair", false)
		r.awaitNoProblem()
	})

	t.Run("an object that cannot be decoded", func(t *testing.T) {
		r := start(t, Cluster(reader, "bad", zap.NewNop()))
		r.awaitSynced(true)
		r.batches()
		c.Apply(t, "bad", object("argoproj.io/v1alpha1", "Rollout", "app", "spec: {strategy: 3}"))
		r.awaitProblem("ObjectUndecodable: Rollout bad/app: spec.strategy")
		if got := r.batches(); len(got) > 0 {
			t.Errorf("the last good form was not kept: %q", got)
		}
		c.Kubectl(t, "delete", "-n", "bad", "rollout", "app")
		r.awaitObject("Rollout bad/app", false)
		r.awaitNoProblem()
	})

	t.Run("a CRD that comes later, in an old version", func(t *testing.T) {
		r := start(
			t,
			Cluster(configOf(t, c.Account(t, required, rights("list watch", "virtualservices"))), "default", zap.NewNop()),
		)
		r.awaitSynced(true)
		c.Apply(t, "", crd("networking.istio.io", "VirtualService", "virtualservices", "v1alpha3"))
		c.Apply(t, "default", object("networking.istio.io/v1alpha3", "VirtualService", "late", "spec: {}"))
		r.awaitObject("VirtualService default/late", true)
		r.await("a warning for each kind that exists and is forbidden", func() bool {
			return len(r.problems) == 4 &&
				!slices.ContainsFunc(r.problems, func(p input.Problem) bool { return p.Severity != input.Warning })
		})
		r.awaitProblem("secrets may not be read")
	})

	t.Run("policies that may not be read fail closed", func(t *testing.T) {
		c.Apply(t, "", crd("security.istio.io", "AuthorizationPolicy", "authorizationpolicies", "v1"))
		r := start(t, Cluster(configOf(t, c.Account(t, required)), "", zap.NewNop()))
		r.awaitObject("AuthorizationPolicy ", true)
		r.awaitSynced(true)
		c.Kubectl(
			t,
			"create",
			"clusterrole",
			"policies",
			"--verb=list,watch",
			"--resource=authorizationpolicies.security.istio.io",
		)
		c.Kubectl(t, "create", "clusterrolebinding", "policies", "--clusterrole=policies", "--group=system:serviceaccounts")
		r.awaitObject("AuthorizationPolicy ", false)
	})

	t.Run("a silent network", func(t *testing.T) {
		ns := namespace("silent")
		c.Apply(t, ns, service("kept", 80), service("changed", 80), service("deleted", 80))
		server := strings.TrimPrefix(reader.Host, "https://")
		relay, cfg := lab.StartRelay(t, server), rest.CopyConfig(reader)
		cfg.Host, cfg.ServerName = "https://"+relay.Addr, strings.Split(server, ":")[0]
		r := start(t, Cluster(cfg, ns, zap.NewNop()))
		r.awaitSynced(true)
		r.batches()
		relay.Pause()
		r.awaitProblem("APIServerUnreachable")
		r.awaitSynced(false)
		c.Apply(t, ns, service("changed", 81), object("argoproj.io/v1alpha1", "Rollout", "new", "spec: {}"))
		c.Kubectl(t, "delete", "-n", ns, "service", "deleted")
		relay.Resume()
		r.awaitSynced(true)
		if got := r.batches(); !slices.Equal(got, []string{"+changed +new -deleted"}) {
			t.Errorf("on catching up: %q", got)
		}
		r.awaitNoProblem()
	})

	t.Run("a restart of the API server", func(t *testing.T) {
		r := start(t, Cluster(reader, "", zap.NewNop()))
		r.awaitSynced(true)
		r.batches()
		c.APIServer.Kill()
		r.awaitSynced(false)
		c.APIServer.Restart()
		r.awaitSynced(true)
		c.Apply(t, "default", service("after", 80))
		r.awaitObject("Service default/after", true)
		if got := r.batches(); !slices.Equal(got, []string{"+after"}) {
			t.Errorf("since the restart: %q", got)
		}
	})
}
